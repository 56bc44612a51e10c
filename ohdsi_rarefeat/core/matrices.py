"""Small operations on sparse matrices that several layers share."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

BLOCK_ROWS = 50_000
BLOCK_ENTRIES = 2**20

MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
"""Rows by columns: an array, nested lists, a DataFrame or any sparse matrix."""
Picks: TypeAlias = np.ndarray | list[int] | list[bool] | slice
"""Some rows or columns: their positions, or a mask."""


def presence(X: MatrixLike) -> sparse.csr_array:
    """A float32 CSR copy of `X` with a 1 wherever `X` is not 0.

    >>> presence([[0, 2], [3, 0]]).toarray().tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    out = sparse.csr_array(X, dtype=np.float32, copy=True)
    out.sum_duplicates()
    out.eliminate_zeros()
    out.data[:] = 1
    return out


def from_pairs(rows: ArrayLike, columns: ArrayLike, shape: tuple[int, int]) -> sparse.csr_array:
    """The binary matrix with a 1 at each (row, column), however often a pair is repeated."""
    index = (np.asarray(rows, dtype=np.int32), np.asarray(columns, dtype=np.int32))
    out = sparse.csr_array((np.ones(len(index[0]), dtype=np.float32), index), shape=shape)
    out.data[:] = 1
    return out


def binary_product(left: sparse.csr_array, right: sparse.sparray) -> sparse.csr_array:
    """The `presence` of the product of two matrices with no negative entry, without a second copy of it.

    >>> binary_product(presence([[1, 1]]), presence([[1, 0], [1, 0]])).toarray().tolist()
    [[1.0, 0.0]]
    """
    out = (left @ right).astype(np.float32, copy=False)
    out.data[:] = 1
    out.sort_indices()
    return out


def column_counts(X: sparse.csr_array) -> np.ndarray:
    """How many rows hold each column.

    >>> column_counts(presence([[1, 0, 0], [1, 1, 0]])).tolist()
    [2, 1, 0]
    """
    counts = np.zeros(X.shape[1], dtype=np.int64)
    for start in range(0, len(X.indices), BLOCK_ENTRIES):  # NumPy copies what it counts, at twice the size
        counts += np.bincount(X.indices[start : start + BLOCK_ENTRIES], minlength=X.shape[1])
    return counts


def group_matrix(groups: Sequence[np.ndarray | Sequence[int]], n_columns: int) -> sparse.csr_array:
    """A columns-by-groups matrix that marks each group's members.

    >>> group_matrix([[0, 2], [1]], 3).toarray().tolist()
    [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]]
    """
    members = np.concatenate(groups) if len(groups) else np.empty(0)
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return from_pairs(members, owners, (n_columns, len(groups)))


def first_equal_column(X: sparse.sparray) -> np.ndarray:
    """For each column of a binary matrix, the first column that equals it; -1 for an empty one.

    >>> first_equal_column(presence([[1, 0, 1, 1], [0, 0, 0, 1]])).tolist()
    [0, -1, 0, 3]
    """
    columns = sparse.csc_array(X)
    if not columns.has_sorted_indices:
        columns = columns.sorted_indices()
    seen: dict[bytes, int] = {b"": -1}
    # Slicing a memory view is quicker than slicing an array.
    rows = np.ascontiguousarray(columns.indices).view(np.uint8).data
    bounds = (columns.indptr.astype(np.int64) * columns.indices.itemsize).tolist()
    keys = (rows[start:stop].tobytes() for start, stop in pairwise(bounds))
    return np.array([seen.setdefault(key, j) for j, key in enumerate(keys)], dtype=np.int64)


def lies_within(inner: sparse.csc_array, outer: sparse.csc_array) -> sparse.csr_array:
    """Inner sets by outer sets: a 1 where the outer set has every member of the inner one."""
    shared = (inner.T @ outer).tocoo()
    is_whole = shared.data == np.diff(inner.indptr)[shared.row]
    return from_pairs(shared.row[is_whole], shared.col[is_whole], shared.shape)


def widest(sets: sparse.csc_array) -> sparse.csc_array:
    """Those of some distinct sets that lie within no other."""
    return sets[:, np.flatnonzero(np.diff(lies_within(sets, sets).indptr) == 1)]


def row_blocks(X: sparse.csr_array) -> Iterator[sparse.csr_array]:
    """The matrix in slices, so that a product with it takes little memory."""
    if X.shape[0] <= BLOCK_ROWS:
        return iter([X] if X.shape[0] else [])  # a slice would be a copy
    return (X[start : start + BLOCK_ROWS] for start in range(0, X.shape[0], BLOCK_ROWS))
