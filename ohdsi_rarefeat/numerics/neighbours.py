"""Exact nearest neighbours among sparse binary rows, in memory that grows only with their number."""

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.matrices import from_pairs
from ohdsi_rarefeat.numerics.gram import Structure, structure
from ohdsi_rarefeat.numerics.jit import kernel

TILE = 2048  # rows whose distances to one query fit in the fastest cache
STRETCH = 128  # rows of a tile that one vectorised comparison can rule out
COMMON = 32  # a code in this many of a tile's rows is quicker to subtract as a whole vector
FAR = np.iinfo(np.int16).max
MAX_ROW_SIZE = FAR // 2


def nearest_neighbours(X: sparse.csr_array, k: int) -> np.ndarray:
    """For each row of a binary matrix, the `k` other rows that differ from it in the fewest columns.

    They come nearest first, and the earlier row wins a tie.

    >>> nearest_neighbours(sparse.csr_array([[1, 1, 0], [0, 0, 1], [1, 0, 0]]), 1).tolist()
    [[2], [2], [0]]
    """
    n_rows = X.shape[0]
    sizes = np.diff(X.indptr)
    if n_rows <= k:
        raise NotEstimableError(
            f"Finding {k} neighbours needs more than {k} records. Lower n_neighbors, or widen the cohort."
        )
    if sizes.max() > MAX_ROW_SIZE:
        raise InputError(f"The neighbour search takes at most {MAX_ROW_SIZE:,} codes per record. Use fewer columns.")
    queries = structure(X)
    found, distances = np.zeros((n_rows, k), dtype=np.int64), np.full((n_rows, k), FAR, dtype=np.int16)
    for first in range(0, n_rows, TILE):
        tile = X[first : first + TILE].tocsc()
        common = np.diff(tile.indptr) >= COMMON
        vectors = np.zeros((common.sum(), TILE), dtype=np.int16)
        tile_sizes = np.full(TILE, FAR, dtype=np.int16)
        vectors[:, : tile.shape[0]] = 2 * tile[:, common].T.astype(np.int16).toarray()
        tile_sizes[: tile.shape[0]] = sizes[first : first + TILE]
        slots = np.where(common, np.cumsum(common) - 1, -1)
        _search_tile(
            queries, structure(tile), slots, vectors, tile_sizes, np.empty_like(tile_sizes), first, found, distances
        )
    return found


def neighbour_graph(X: sparse.csr_array, k: int) -> sparse.csr_array:
    """Rows by rows, sparse: a 1 where either row is among the other's `k` nearest."""
    rows, others = np.repeat(np.arange(X.shape[0]), k), nearest_neighbours(X, k).ravel()
    return from_pairs(np.append(rows, others), np.append(others, rows), (X.shape[0], X.shape[0]))


@kernel
def _search_tile(
    queries: Structure,
    tile: Structure,
    slots: np.ndarray,
    vectors: np.ndarray,
    sizes: np.ndarray,
    apart: np.ndarray,
    first: int,
    found: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Update every row's neighbours from one tile. Distances omit the query's own size, which changes no order."""
    row_starts, row_columns = queries
    tile_starts, tile_rows = tile
    for query in range(len(found)):
        for i in range(TILE):
            apart[i] = sizes[i]
        for entry in range(row_starts[query], row_starts[query + 1]):
            column = row_columns[entry]
            if slots[column] >= 0:
                vector = vectors[slots[column]]
                for i in range(TILE):
                    apart[i] -= vector[i]
            else:
                for other in range(tile_starts[column], tile_starts[column + 1]):
                    apart[tile_rows[other]] -= 2
        if first <= query < first + TILE:
            apart[query - first] = FAR
        _keep_nearest(apart, first, found[query], distances[query])


@kernel(inline="always")
def _keep_nearest(apart: np.ndarray, first: int, found: np.ndarray, distances: np.ndarray) -> None:
    for stretch in range(TILE // STRETCH):
        limit = distances[-1]
        nearer = False
        for i in range(STRETCH):
            nearer |= apart[np.uint64(stretch * STRETCH + i)] < limit
        if not nearer:
            continue
        for i in range(stretch * STRETCH, (stretch + 1) * STRETCH):
            if apart[i] < distances[-1]:
                place = len(found) - 1
                while place and distances[place - 1] > apart[i]:
                    found[place], distances[place] = found[place - 1], distances[place - 1]
                    place -= 1
                found[place], distances[place] = first + i, apart[i]
