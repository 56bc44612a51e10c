"""Simulated code matrices with known risk groups, by default at the size of the first paper's training set.

Prevalences fall off as 1 / rank. Latent conditions make clusters of codes occur together; most carry no risk.
The codes also sit in a made-up vocabulary of chapters, blocks and categories. The truth is one of:

- "cooccurrence": eight clusters of 4 to 30 rare codes, scattered over the vocabulary;
- "hierarchy": eight categories of rare codes that do not tend to occur together;
- "both": eight categories whose codes do;
- "single": sixteen unrelated codes.

Half of the groups act through the number of their codes and half through having any, which favours no method.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import from_pairs, group_matrix

TRUTHS = ("cooccurrence", "hierarchy", "both", "single")
GROUP_SIZES = (4, 6, 8, 12, 15, 20, 25, 30)
CASE_RATE = 0.05
CODE_SIGNAL = 0.72  # the codes' standard deviation in log-odds
CODES_PER_CLUSTER = 100  # one harmless cluster for so many codes

Pairs = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Planted:
    train: Dataset
    test: Dataset
    groups: list[np.ndarray]
    true_log_odds: np.ndarray
    """Of the test rows."""


def planted(
    seed: int,
    truth: str = "cooccurrence",
    n_train: int = 4793,
    n_test: int = 20_000,
    n_codes: int = 18_000,
    codes_per_row: float = 40,
    signal: float = 1,
) -> Planted:
    """One simulated study. `signal` scales the codes' effects."""
    rng, n_rows = np.random.default_rng([seed, TRUTHS.index(truth)]), n_train + n_test
    categories = _categories(rng, n_codes)
    groups = _risk_groups(rng, truth, categories)
    is_planted = np.isin(np.arange(n_codes), np.concatenate(groups))
    pairs = [_background(rng, n_rows, is_planted, 0.85 * codes_per_row)]
    pairs += _harmless_clusters(rng, n_rows, categories, is_planted, 0.15 * codes_per_row)
    for group in groups:
        pairs += _planted_codes(rng, n_rows, group, together=truth in ("cooccurrence", "both"))
    X = from_pairs(*map(np.concatenate, zip(*pairs, strict=True)), (n_rows, n_codes))
    covariates, baseline = _covariates(rng, n_rows)
    log_odds = baseline + signal * CODE_SIGNAL * _code_effects(X, groups)
    log_odds += brentq(lambda shift: expit(log_odds + shift).mean() - CASE_RATE, -20, 20)
    rows = pd.DataFrame({"person_id": np.arange(n_rows), "outcome": (rng.random(n_rows) < expit(log_odds)) * 1})
    data = Dataset(X, rows, covariates, _vocabulary(categories))
    return Planted(data.take_rows(slice(n_train)), data.take_rows(slice(n_train, None)), groups, log_odds[n_train:])


def _categories(rng: np.random.Generator, n_codes: int) -> list[np.ndarray]:
    """Runs of neighbouring codes. Some always have the sizes of the risk groups."""
    ends = np.cumsum(np.concatenate([GROUP_SIZES, np.minimum(1 + rng.geometric(1 / 8, n_codes), 40)]))
    sizes = np.diff(ends[ends < n_codes], prepend=0, append=n_codes)
    return np.split(np.arange(n_codes), np.cumsum(rng.permutation(sizes))[:-1])


def _vocabulary(categories: list[np.ndarray]) -> Hierarchy:
    """Ten categories to a block and ten blocks to a chapter."""
    levels = [np.repeat(np.arange(len(categories)), [len(category) for category in categories])]
    levels += [np.arange(len(categories)) // 10, np.arange(-(-len(categories) // 10)) // 10]
    sizes = [*map(len, levels), levels[-1].max() + 1]
    parents = np.concatenate([level + start for level, start in zip(levels, np.cumsum(sizes), strict=False)])
    kinds = ("code", "category", "block", "chapter")
    names = [f"{kind} {i}" for kind, size in zip(kinds, sizes, strict=True) for i in range(size)]
    nodes = pd.DataFrame({"vocabulary": "Simulated", "code": names, "name": names})
    return Hierarchy(nodes, from_pairs(np.arange(len(parents)), parents, (len(names), len(names))), sizes[0])


def _risk_groups(rng: np.random.Generator, truth: str, categories: list[np.ndarray]) -> list[np.ndarray]:
    if truth in ("hierarchy", "both"):
        sizes = np.array([len(category) for category in categories])
        return [categories[rng.choice(np.flatnonzero(sizes == size))] for size in GROUP_SIZES]
    ends = np.cumsum([1] * 16 if truth == "single" else GROUP_SIZES)
    return np.split(rng.choice(categories[-1][-1] + 1, ends[-1], replace=False), ends[:-1])


def _background(rng: np.random.Generator, n_rows: int, is_planted: np.ndarray, codes_per_row: float) -> Pairs:
    """Independent codes, of which some rows have many more than others."""
    popularity = ~is_planted / (rng.permutation(len(is_planted)) + 15)
    rows = np.repeat(np.arange(n_rows), rng.poisson(codes_per_row * rng.gamma(4, 1 / 4, n_rows)))
    return rows, rng.choice(len(popularity), len(rows), p=popularity / popularity.sum())


def _cluster(rng: np.random.Generator, n_rows: int, codes: np.ndarray, prevalence: float) -> Pairs:
    """A latent condition that shows as a few of its codes."""
    carriers = rng.choice(n_rows, rng.binomial(n_rows, prevalence), replace=False)
    chance = 0.8 / np.sqrt(len(codes)) * rng.uniform(0.5, 1.5, len(codes))
    carrier, member = np.nonzero(rng.random((len(carriers), len(codes))) < chance)
    return carriers[carrier], codes[member]


def _harmless_clusters(
    rng: np.random.Generator, n_rows: int, categories: list[np.ndarray], is_planted: np.ndarray, codes_per_row: float
) -> list[Pairs]:
    """Comorbidity without risk. Half of the clusters are categories and half are scattered."""
    n_clusters, free = len(is_planted) // CODES_PER_CLUSTER, np.flatnonzero(~is_planted)
    clusters = [rng.choice(free, rng.integers(4, 31), replace=False) for _ in range(n_clusters // 2)]
    clusters += [categories[i][~is_planted[categories[i]]] for i in rng.choice(len(categories), n_clusters // 2)]
    clusters = [codes for codes in clusters if len(codes)]
    prevalence = rng.lognormal(0, 0.8, len(clusters))
    prevalence *= codes_per_row / (prevalence @ [0.8 * np.sqrt(len(codes)) for codes in clusters])
    return [_cluster(rng, n_rows, codes, min(p, 0.5)) for codes, p in zip(clusters, prevalence, strict=True)]


def _planted_codes(rng: np.random.Generator, n_rows: int, codes: np.ndarray, together: bool) -> list[Pairs]:
    """Between 2% and 5% of the rows get the group. Even a cluster's codes sometimes occur alone."""
    prevalence = rng.uniform(0.02, 0.05) * (0.5 if len(codes) == 1 else 1)
    n_alone = rng.binomial(n_rows, prevalence * (0.2 if together else 1))
    alone = rng.integers(n_rows, size=n_alone), rng.choice(codes, n_alone)
    return [alone, _cluster(rng, n_rows, codes, prevalence)] if together else [alone]


def _code_effects(X: sparse.csr_array, groups: list[np.ndarray]) -> np.ndarray:
    """Equal shares of a unit variance, all raising the risk."""
    exposure = (X @ group_matrix(groups, X.shape[1])).toarray().astype(float)
    exposure[:, ::2] = exposure[:, ::2] > 0
    total = (exposure / exposure.std(axis=0)).sum(axis=1)
    return total / total.std()


def _covariates(rng: np.random.Generator, n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Nine columns like the paper's, and their part of the log-odds."""
    age, race = (rng.uniform(50, 90, n_rows) - 65) / 20, rng.random(n_rows)
    female, conditions = rng.random(n_rows) < 0.55, rng.binomial(5, expit(age - 1))
    columns = {"age": age, "age_2": age**2, "age_3": age**3, "female": female, "white": race < 0.75}
    columns |= {"black": race > 0.88, "hispanic": rng.random(n_rows) < 0.08, "chads2": (conditions + (age > 0.5)) / 6}
    columns["cha2ds2_vasc"] = (conditions + (age > 0) + (age > 0.5) + female + (rng.random(n_rows) < 0.2)) / 9
    return pd.DataFrame(columns).astype(float), 1.25 * age - 0.2 * age**2 + 0.2 * female
