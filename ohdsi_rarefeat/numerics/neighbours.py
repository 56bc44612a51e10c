"""Exact nearest neighbours among sparse binary rows, in memory that grows only with their number."""

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.matrices import from_pairs
from ohdsi_rarefeat.numerics.gram import Structure, structure
from ohdsi_rarefeat.numerics.jit import inner_kernel, kernel

TILE = 4096  # rows whose distances to one query fit in the fastest cache
STRETCH = 128  # rows of a tile that one vectorised comparison can rule out
COMMON = 32  # a code in this many of a tile's rows is quicker to subtract as a whole vector
MAX_ROW_SIZE = np.iinfo(np.int16).max // 2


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
    # Narrower integers put twice as many distances into each instruction.
    kind = np.int8 if sizes.max() < np.iinfo(np.int8).max else np.int16
    far = np.iinfo(kind).max
    found = np.zeros((n_rows, k), dtype=np.int64)
    distances = np.full((n_rows, k), far, dtype=kind)
    for first in range(0, n_rows, TILE):
        tile = X[first : first + TILE].tocsc()
        common = np.diff(tile.indptr) >= COMMON
        vectors = np.zeros((common.sum() + 1, TILE), dtype=kind)  # the last stays 0
        tile_sizes = np.full(TILE, far, dtype=kind)
        vectors[:-1, : tile.shape[0]] = 2 * tile[:, common].T.astype(kind).toarray()
        tile_sizes[: tile.shape[0]] = sizes[first : first + TILE]
        slots = np.where(common, np.cumsum(common) - 1, -1)
        _search_tile(queries, structure(tile), slots, vectors, tile_sizes, first, far, found, distances)
    return found


def neighbour_graph(X: sparse.csr_array, k: int) -> sparse.csr_array:
    """Rows by rows, sparse: a 1 where either row is among the other's `k` nearest."""
    rows = np.repeat(np.arange(X.shape[0]), k)
    others = nearest_neighbours(X, k).ravel()
    return from_pairs(np.append(rows, others), np.append(others, rows), (X.shape[0], X.shape[0]))


@kernel
def _search_tile(
    queries: Structure,
    tile: Structure,
    slots: np.ndarray,
    vectors: np.ndarray,
    sizes: np.ndarray,
    first: int,
    far: int,
    found: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Update every row's neighbours from one tile. Distances omit the query's own size, which changes no order."""
    row_starts, row_columns = queries
    tile_starts, tile_rows = tile
    apart = np.empty_like(sizes)
    common = np.empty(len(vectors) + 4, dtype=np.int64)
    for query in range(len(found)):
        if distances[query, -1] == np.int64(row_starts[query]) - np.int64(row_starts[query + 1]):
            continue  # its neighbours all equal it
        for i in range(TILE):
            apart[i] = sizes[i]
        n_common = 0
        for entry in range(row_starts[query], row_starts[query + 1]):
            column = row_columns[entry]
            if slots[column] >= 0:
                common[n_common] = slots[column]
                n_common += 1
            else:
                for other in range(tile_starts[column], tile_starts[column + 1]):
                    apart[tile_rows[other]] -= 2
        _subtract(apart, vectors, common, n_common)
        if first <= query < first + TILE:
            apart[query - first] = far
        _keep_nearest(apart, first, found[query], distances[query])


@inner_kernel
def _subtract(apart: np.ndarray, vectors: np.ndarray, chosen: np.ndarray, n_chosen: int) -> None:
    """Take the `chosen` vectors from `apart`, four in each pass over it. The vector of zeros fills up the last four."""
    for spare in range(n_chosen, n_chosen + 4):
        chosen[spare] = len(vectors) - 1
    for at in range(0, n_chosen, 4):
        a, b, c, d = vectors[chosen[at]], vectors[chosen[at + 1]], vectors[chosen[at + 2]], vectors[chosen[at + 3]]
        for i in range(TILE):
            apart[i] -= a[i] + b[i] + c[i] + d[i]


@inner_kernel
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
