"""Covariances between the columns of a sparse binary matrix."""

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import column_counts
from ohdsi_rarefeat.numerics.jit import kernel

Structure = tuple[np.ndarray, np.ndarray]
DENSE_ROWS = 8192  # at once: they fit the processor's cache, and their counts fit 16 bits


def commonest_first(counts: np.ndarray) -> np.ndarray:
    """Columns by falling count, and by index where counts tie.

    >>> commonest_first(np.array([1, 3, 1])).tolist()
    [1, 0, 2]
    """
    return np.argsort(-counts, kind="stable")


def smoothed_prevalence(counts: np.ndarray, n_rows: int) -> np.ndarray:
    """Jeffreys' estimate, which is never 0 or 1, so that a code unseen in training has a finite loss."""
    return (counts + 0.5) / (n_rows + 1)


class Gram:
    """The covariance matrix of a binary matrix's columns, computed a few rows at a time.

    >>> Gram(sparse.csr_array([[1, 0], [0, 1]])).rows(np.array([0])).tolist()
    [[0.25, -0.25]]
    """

    def __init__(self, X: sparse.csr_array) -> None:
        self.n_rows = X.shape[0]
        self.mean = column_counts(X) / self.n_rows
        self.variance = self.mean * (1 - self.mean)
        self._by_row, self._by_column = structure(X), structure(X.tocsc())

    def rows(self, columns: np.ndarray) -> np.ndarray:
        """The covariance of each of `columns` with every column."""
        out = np.zeros((len(columns), len(self.mean)))
        _covariances(self._by_row, self._by_column, columns.astype(np.int64), self.mean, out)
        return out


def sum_together(left: sparse.sparray, right: sparse.sparray, weights: np.ndarray | None = None) -> np.ndarray:
    """Columns of `left` by columns of `right`: the summed weights of the rows that have both, or their number.

    Both matrices are binary. It is fastest for a CSC and a CSR matrix. Numbers of rows come as float32.

    >>> sum_together(sparse.csc_array([[1], [1]]), sparse.csr_array([[1, 0], [1, 1]])).tolist()
    [[2.0, 1.0]]
    """
    weights = np.ones(left.shape[0], np.float32) if weights is None else weights
    sums = np.zeros((left.shape[1], right.shape[1]), weights.dtype)
    _add_together(structure(left.tocsc()), structure(right.tocsr()), weights, sums)
    return sums


def count_together(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """`sum_together` without weights, for a `right` of few and common columns, whose rows are quicker to add whole.

    >>> count_together(sparse.csr_array([[1], [1]]), sparse.csr_array([[1, 0], [1, 1]])).tolist()
    [[2.0, 1.0]]
    """
    counts = np.zeros((left.shape[1], right.shape[1]), np.float32)
    for start in range(0, left.shape[0], DENSE_ROWS):
        rows = slice(start, start + DENSE_ROWS)
        block = right[rows]
        marks = sparse.csr_array((np.ones(block.nnz, np.uint8), block.indices, block.indptr), block.shape)
        _add_whole_rows(structure(left[rows].tocsc()), marks.toarray(), counts)
    return counts


def structure(X: sparse.sparray) -> Structure:
    """A compressed matrix's pointers and indices, as kernels take them."""
    # One pair of types means one compilation, and unsigned indices spare numba its test for negative ones.
    return X.indptr.astype(np.uint64), X.indices.astype(np.uint32)


@kernel
def _add_together(by_column: Structure, by_row: Structure, weights: np.ndarray, sums: np.ndarray) -> None:
    column_starts, column_rows = by_column
    row_starts, row_columns = by_row
    for column in range(len(sums)):
        together = sums[column]
        for entry in range(column_starts[column], column_starts[column + 1]):
            row = column_rows[entry]
            weight = weights[row]
            for other in range(row_starts[row], row_starts[row + 1]):
                together[row_columns[other]] += weight


@kernel
def _add_whole_rows(by_column: Structure, dense: np.ndarray, counts: np.ndarray) -> None:
    column_starts, column_rows = by_column
    together = np.zeros(dense.shape[1], np.uint16)
    for column in range(len(counts)):
        for entry in range(column_starts[column], column_starts[column + 1]):
            row = dense[column_rows[entry]]
            for other in range(len(row)):
                together[other] += row[other]
        for other in range(len(together)):
            counts[column, other] += together[other]
            together[other] = 0


@kernel
def _covariances(rows: Structure, by_column: Structure, columns: np.ndarray, mean: np.ndarray, out: np.ndarray) -> None:
    row_starts, row_columns = rows
    column_starts, column_rows = by_column
    n_rows = len(row_starts) - 1
    for slot, column in enumerate(columns):
        together = out[slot]
        for entry in range(column_starts[column], column_starts[column + 1]):
            row = column_rows[entry]
            for other in range(row_starts[row], row_starts[row + 1]):
                together[row_columns[other]] += 1
        for j in range(len(mean)):
            together[j] = together[j] / n_rows - mean[column] * mean[j]
