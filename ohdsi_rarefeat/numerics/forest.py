"""An honest regression forest for a binary outcome, by the rules of R's grf (Athey, Tibshirani and Wager 2019)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import pdtr

from ohdsi_rarefeat.core.parallel import run_tasks
from ohdsi_rarefeat.numerics import forest_kernels as kernels
from ohdsi_rarefeat.numerics.forest_kernels import MAX_LEVELS, LevelMatrix, Nodes, Rules, Workspace

IMPORTANCE_DEPTH = 4
TREES_PER_TASK = 100
ROWS_PER_TASK = 8192
DENSE_SHARE = 1 / 64  # a column this common is held as a byte for every row
Grove = tuple[Nodes, np.ndarray]
"""A batch of trees, with the positions of their roots."""


@dataclass(frozen=True, eq=False)
class HonestForest:
    cuts: np.ndarray
    """Where columns may be split, sorted, as column + value * 1j: NumPy then searches all columns in one call."""
    groves: list[Grove]
    split_counts: np.ndarray
    """Depths by columns."""
    prevalence: float

    def risk(self, X: ArrayLike | sparse.sparray, n_jobs: int | None = None) -> np.ndarray:
        """The mean over trees of the share of cases in each row's leaf.

        grf's weighted prediction is this with its odds multiplied by the case weight, so the ranking is the same.
        The prevalence counts as one more tree, which keeps every risk off 0 and 1.
        """
        X = sparse.csr_array(X)
        blocks = [X[start : start + ROWS_PER_TASK] for start in range(0, X.shape[0], ROWS_PER_TASK)]
        totals = run_tasks(_leaf_totals, self, blocks, n_jobs=n_jobs, label="Scoring with the forest")
        return (np.concatenate(totals) + self.prevalence) / (sum(len(roots) - 1 for _, roots in self.groves) + 1)


def grow_forest(
    X: ArrayLike | sparse.sparray,
    y: np.ndarray,
    person: np.ndarray,
    n_trees: int,
    seed: int | np.random.SeedSequence,
    *,
    max_depth: int | None = None,
    n_jobs: int | None = None,
) -> HonestForest:
    """Grow trees with cases weighted by 1 / prevalence. `person` numbers each row's person from 0; at least 4.

    >>> x = np.arange(200.0).reshape(-1, 1)
    >>> grow_forest(x, x[:, 0] >= 150, np.arange(200), n_trees=100, seed=0).risk([[20], [190]]).round(1).tolist()
    [0.0, 1.0]
    """
    X = sparse.csc_array(X)
    prevalence = float(np.mean(y))
    cuts = _cuts(X)
    tally = 1 + (np.asarray(y, dtype=np.int64) << 32)
    rules = Rules(tally, person.astype(np.uint32), 1 / prevalence, _candidate_counts(X.shape[1]), max_depth or len(y))
    sizes = np.diff(np.arange(0, n_trees, TREES_PER_TASK), append=n_trees)
    tasks = list(zip(sizes, np.random.default_rng(seed).integers(2**64, size=len(sizes), dtype=np.uint64), strict=True))
    grown = run_tasks(_grow_grove, (_level_matrix(X, cuts), rules), tasks, n_jobs=n_jobs, label="Growing the forest")
    groves, split_counts = zip(*grown, strict=True)
    return HonestForest(cuts, list(groves), sum(split_counts[1:], split_counts[0]).toarray(), prevalence)


def importance(split_counts: np.ndarray) -> np.ndarray:
    """Each column's share of the splits at each depth, averaged over depths with weights 1 / depth squared.

    >>> importance(np.array([[1, 0], [0, 2]])).tolist()
    [0.8, 0.2]
    """
    shares = split_counts / np.maximum(split_counts.sum(axis=1, keepdims=True), 1)
    return np.average(shares, axis=0, weights=1 / np.arange(1, len(shares) + 1) ** 2)


def _candidate_counts(n_columns: int) -> np.ndarray:
    """Evenly spaced quantiles of grf's Poisson number of candidate columns."""
    mean = min(math.ceil(math.sqrt(n_columns) + 20), n_columns)
    quantiles = np.searchsorted(pdtr(np.arange(n_columns), mean), (np.arange(4096) + 0.5) / 4096)
    return np.minimum(np.maximum(quantiles, 1), n_columns)


def _cuts(X: sparse.csc_array) -> np.ndarray:
    """Every value of a column but its highest, or quantiles where there are too many."""
    is_binary = np.ones(X.shape[1], dtype=bool)
    is_binary[X.tocoo().col[X.data != 1]] = False
    cuts = [np.flatnonzero(is_binary) + 0j]
    for column in np.flatnonzero(~is_binary):
        stored = X.data[X.indptr[column] : X.indptr[column + 1]].astype(np.float64)
        values = np.append(stored, np.zeros(int(len(stored) < X.shape[0])))
        distinct = np.unique(values)
        if len(distinct) > MAX_LEVELS:
            distinct = distinct[np.linspace(0, len(distinct) - 1, MAX_LEVELS).round().astype(int)]
        cuts.append(column + 1j * distinct[:-1])
    return np.sort(np.concatenate(cuts))


def _level_matrix(X: sparse.csc_array, cuts: np.ndarray) -> LevelMatrix:
    n_rows, n_columns = X.shape
    starts = np.searchsorted(cuts.real, np.arange(n_columns + 1))
    zero_level = (np.searchsorted(cuts, np.arange(n_columns) + 0j) - starts[:-1]).astype(np.uint8)
    column = np.repeat(np.arange(n_columns), np.diff(X.indptr))
    levels = (np.searchsorted(cuts, column + 1j * X.data.astype(np.float64)) - starts[column]).astype(np.uint8)
    is_dense = np.diff(X.indptr) >= DENSE_SHARE * n_rows
    place = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
    common = is_dense[column]
    dense = np.repeat(zero_level[is_dense, None], n_rows, axis=1)
    dense[place[column[common]], X.indices[common]] = levels[common]
    rare = sparse.csc_array((levels[~common], (X.indices[~common], column[~common])), shape=X.shape)
    return LevelMatrix(np.diff(starts) + 1, zero_level, place, dense, *_arrays(rare.tocsr()), *_arrays(rare))


def _arrays(matrix: sparse.csr_array | sparse.csc_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unsigned indices spare the kernels a check for negative ones."""
    return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data


def _workspace(matrix: LevelMatrix, rules: Rules, seed: np.uint64) -> Workspace:
    n_rows = len(rules.person)
    n_persons = int(rules.person.max()) + 1
    n_columns = len(matrix.place)
    return Workspace(
        random=np.array([seed], dtype=np.uint64),
        persons=np.arange(n_persons, dtype=np.uint32),
        role=np.empty(n_persons, dtype=np.uint8),
        columns=np.arange(n_columns, dtype=np.uint32),
        slot=np.full(n_columns, -1, dtype=np.int16),
        histograms=np.zeros((rules.n_candidates.max(), matrix.n_levels.max(initial=1)), dtype=np.int64),
        growing=np.empty(n_rows, dtype=np.uint32),
        estimating=np.empty(n_rows, dtype=np.uint32),
        spare=np.empty(n_rows, dtype=np.uint32),
        tallies=np.empty(n_rows, dtype=np.int64),
        tally_in_node=np.zeros(n_rows, dtype=np.int64),
        stack=np.empty((n_rows, 6), dtype=np.int64),
    )


def _grow_grove(shared: tuple[LevelMatrix, Rules], task: tuple[int, np.uint64]) -> tuple[Grove, sparse.csr_array]:
    (matrix, rules), (n_trees, seed) = shared, task
    room = n_trees * len(rules.person)  # each leaf holds a growing row and an estimation row
    nodes = Nodes(np.empty(room, dtype=np.int32), np.empty(room, dtype=np.float32), np.empty(room, dtype=np.int32))
    roots = np.zeros(n_trees + 1, dtype=np.int64)
    splits = np.zeros((IMPORTANCE_DEPTH, len(matrix.place)), np.int64)
    kernels.grow(matrix, rules, _workspace(matrix, rules, seed), nodes, roots, splits)
    return (Nodes(*(part[: roots[-1]].copy() for part in nodes)), roots), sparse.csr_array(splits)


def _leaf_totals(forest: HonestForest, X: sparse.csr_array) -> np.ndarray:
    matrix = _level_matrix(X.tocsc(), forest.cuts)
    totals = np.zeros(X.shape[0])
    rows = np.arange(X.shape[0], dtype=np.uint32)
    for nodes, roots in forest.groves:
        kernels.add_leaf_values(matrix, nodes, roots, rows, np.empty_like(rows), totals)
    return totals
