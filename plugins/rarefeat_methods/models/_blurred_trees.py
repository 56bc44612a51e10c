"""Boosted trees whose numbers come from blurred counts. `ohdsi_rarefeat.plugin.blurring` explains the noise.

A leaf's value is a ratio of sums over its cases and its non-cases, which can be solved for both counts. So the splits
are kept, and every leaf is worked out again, tree after tree, as if it held slightly different numbers of each.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit, logit

from ohdsi_rarefeat.plugin.blurring import CellNoise
from rarefeat_methods.models._boosted_trees import Tree, leaves_by_tree, nodes
from rarefeat_methods.models._boosting import SLOPE_RANGE, Rows, Trainer

STEPS_PER_LOG_ODDS = 50  # before the learning rate; later trees make up for what rounding leaves out
STEPS_PER_SPREAD = 16
FEW_PATTERNS = 64  # every combination of six flags
LOWEST = float(np.finfo(np.float32).min)


def coarse(covariates: np.ndarray) -> np.ndarray:
    """Each covariate rounded down to a grid, so that no threshold is one person's exact measurement.

    The steps are powers of two. A value is therefore under a point of the grid exactly when its rounded value is,
    and rows to score need no rounding.

    >>> coarse(np.array([[20.3], [25.7], [41.37]])).ravel().tolist()
    [20.0, 25.5, 41.0]
    """
    steps = np.ones(covariates.shape[1])
    for column, values in enumerate(covariates.T):
        deviations = np.abs(values - np.median(values))
        if deviations.any():
            steps[column] = 2.0 ** math.floor(math.log2(np.median(deviations[deviations > 0]) / STEPS_PER_SPREAD))
    return np.floor(covariates.astype(np.float32) / steps) * steps


def capped(X: sparse.csr_array, person: np.ndarray, min_persons: int) -> sparse.csr_array:
    """Each feature cut off at the highest value that `min_persons` reach, so that no threshold is an outlier's count.

    >>> capped(sparse.csr_array([[1], [2], [9], [9]]), np.array([0, 1, 2, 2]), 2).data.tolist()
    [1, 2, 2, 2]
    """
    if (X.data == 1).all():
        return X
    entries = pd.DataFrame({"column": X.indices, "person": np.repeat(person, np.diff(X.indptr)), "value": X.data})
    highest_first = entries.sort_values("value", ascending=False).drop_duplicates(["column", "person"])
    caps = highest_first.groupby("column").head(min_persons).groupby("column").value.min()
    return sparse.csr_array((np.minimum(X.data, caps[X.indices].to_numpy()), X.indices, X.indptr), X.shape)


def for_choosing_splits(rows: Rows, noise: CellNoise) -> Rows:
    """The rows, with the cases blurred in each pattern of inputs if there are few patterns.

    Anyone could else grow trees for each guess at a small count, and see which gives the published order of splits.
    With many patterns there is too much to guess, and noise in them all would cost accuracy.
    """
    if rows.patterns.shape[0] > FEW_PATTERNS:
        return rows
    sizes = np.bincount(rows.pattern)
    cases = np.bincount(rows.pattern, rows.y)
    keys = np.bincount(rows.pattern, noise.person_keys[rows.person])
    common = sizes >= noise.min_cell_count
    cases[common] = np.maximum(noise.blurred_cases(cases[common], sizes[common], keys[common]), 0)
    return replace(rows, y=(cases / sizes)[rows.pattern])


def hide_extremes(trees: Sequence[Tree], design: sparse.csr_array) -> None:
    """Reword, in place, each split that only asks whether a feature is present.

    XGBoost makes the threshold of such a split from the feature's largest or smallest value in `design`. That shows
    the value, and would send a value far over the cap the way of a 0.
    """
    smallest = np.full(design.shape[1], np.inf, dtype=np.float32)
    largest = -smallest
    np.minimum.at(smallest, design.indices, design.data)
    np.maximum.at(largest, design.indices, design.data)
    for split in (node for tree in trees for node in nodes(tree) if "value" not in node):
        column = split["input"]
        threshold = np.float32(split["threshold"])
        if threshold > largest[column]:
            split.update(left=split["right"], right=split["left"])
        if not smallest[column] < threshold <= largest[column]:
            split.update(threshold=0.0 if smallest[column] > 0 else LOWEST, zero_goes_left=True)


def blur_leaves(trees: Sequence[Tree], rows: Rows, trainer: Trainer, penalty: float, noise: CellNoise) -> None:
    """Replace, in place, the values and covers of trees that were grown on `rows` with the L2 `penalty`."""
    counts = np.array([np.bincount(rows.pattern, rows.y), np.bincount(rows.pattern, 1 - rows.y)])
    keys = np.bincount(rows.pattern, noise.person_keys[rows.person])
    weights = trainer.class_weights(rows)
    pattern_weights = weights @ counts
    pattern_rows = counts.sum(axis=0)
    margin = np.full(len(keys), math.log(trainer.case_odds))
    for tree, leaf in zip(trees, leaves_by_tree(trees, rows.patterns), strict=True):
        in_order = nodes(tree)
        risk = expit(margin)
        by_pattern = [*counts, keys, pattern_rows * risk, pattern_weights * risk, pattern_weights * risk * (1 - risk)]
        cases, non_cases, leaf_keys, risks, expected, curvature = (
            np.bincount(leaf, each, len(in_order)) for each in by_pattern
        )
        # The rows that the noise adds or removes have their leaf's mean risk.
        added = _Cells.of(in_order, np.column_stack([cases, non_cases]), leaf_keys).added_rows(noise) * weights
        mean_risk = risks / np.maximum(cases + non_cases, 1)
        excess = weights[0] * cases + added[:, 0] - expected - added.sum(axis=1) * mean_risk
        curvature = np.maximum(curvature + added.sum(axis=1) * mean_risk * (1 - mean_risk), 1e-6)
        steps = np.round(STEPS_PER_LOG_ODDS * excess / (curvature + penalty))
        values = np.round(steps * trainer.settings["learning_rate"] / STEPS_PER_LOG_ODDS, 10) + 0.0
        _fill_in(in_order, values, curvature)
        margin += values[leaf]


@dataclass(frozen=True, eq=False)
class _Cells:
    """The nodes of one tree, in the order of `nodes`."""

    counts: np.ndarray
    """Nodes by (cases, non-cases)."""
    keys: np.ndarray
    splits: list[int]
    """The nodes that are no leaves. The children of the n-th are the nodes 2n + 1 and 2n + 2."""

    @classmethod
    def of(cls, in_order: list[Tree], leaf_counts: np.ndarray, leaf_keys: np.ndarray) -> "_Cells":
        splits = [at for at, node in enumerate(in_order) if "value" not in node]
        sums = np.column_stack([leaf_counts, leaf_keys])
        for n, parent in reversed(list(enumerate(splits))):
            sums[parent] = sums[2 * n + 1] + sums[2 * n + 2]
        return cls(sums[:, :2], sums[:, 2], splits)

    def added_rows(self, noise: CellNoise) -> np.ndarray:
        """The noise in `counts`. The smaller side of a split has its own, and the larger gets the rest of the parent's.

        If both sides had their own, the parent less one side would be a second estimate of the other.
        """
        cases, non_cases = self.counts.T
        blurred_cases = noise.blurred_cases(cases, cases + non_cases, self.keys)
        blurred = np.maximum(np.column_stack([blurred_cases, non_cases + noise.added_non_cases(self.keys)]), 0)
        for n, parent in enumerate(self.splits):
            smaller, larger = sorted((2 * n + 1, 2 * n + 2), key=lambda at: (self.counts[at].sum(), self.keys[at]))
            blurred[smaller] = np.minimum(blurred[smaller], blurred[parent])
            blurred[larger] = blurred[parent] - blurred[smaller]
        return blurred - self.counts


def _fill_in(in_order: list[Tree], values: np.ndarray, covers: np.ndarray) -> None:
    for at, node in reversed(list(enumerate(in_order))):
        if "value" in node:
            node.update(value=float(values[at]), cover=float(covers[at]))
        else:
            node["cover"] = node["left"]["cover"] + node["right"]["cover"]


def blurred_slope(slope: float, log_odds: np.ndarray, scores: np.ndarray, added_cases: float) -> float:
    """The calibration slope, had there been `added_cases` more cases at the most extreme of the `scores`.

    The true slope would stretch a blurred leaf back to its true risk. `log_odds` are the calibrated `scores`.
    """
    curvature = expit(log_odds) * expit(-log_odds)
    deviations = scores - np.average(scores, weights=curvature)
    information = max(curvature @ deviations**2, 1e-12)
    return round(float(np.clip(slope + added_cases * np.abs(deviations).max() / information, *SLOPE_RANGE)), 2)


def offset_for(scores: np.ndarray, n_cases: float) -> float:
    """What to add to log-odds so that they expect `n_cases`."""
    n_cases = float(np.clip(n_cases, 0.5, len(scores) - 0.5))
    overall = logit(n_cases / len(scores))
    bracket = (overall - scores.max() - 1, overall - scores.min() + 1)
    return round(brentq(lambda offset: expit(scores + offset).sum() - n_cases, *bracket), 2)


def threshold_for(scores: np.ndarray, share: float) -> float:
    """A threshold between two of the model's own scores that flags about `share` of them.

    >>> threshold_for(np.array([1.0, 1, 2, 3]), 0.55)
    1.5
    """
    levels, counts = np.unique(scores, return_counts=True)
    flagged = 1 - (np.cumsum(counts) - counts) / len(scores)
    lowest_flagged = int(np.abs(flagged - share).argmin())
    return float(levels[max(lowest_flagged - 1, 0)] + levels[lowest_flagged]) / 2
