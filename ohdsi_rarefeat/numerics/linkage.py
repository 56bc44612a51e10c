"""Average linkage of codes by how often they occur together, in memory proportional to the matrix.

The distance between codes j and k is 1 - n_jk / sqrt(n_j n_k). Clusters are merged along a chain of nearest
neighbours. A cluster's similarities are summed from the rows that hold its codes when they are needed, and only
the sums that were costly are kept, in a ring of fixed size.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.numerics.jit import kernel

RING_ENTRIES_PER_VALUE = 8


@dataclass(frozen=True, eq=False)
class Dendrogram:
    """Nodes 0 to `n_leaves` - 1 are the codes. Node `n_leaves` + i joins the two earlier nodes `children[i]`."""

    n_leaves: int
    children: np.ndarray
    heights: np.ndarray

    def members(self) -> sparse.csc_array:
        """Leaves by nodes: a 1 where the leaf is that node or lies under it."""
        starts, leaves = _leaves_under(self.n_leaves, self.children)
        shape = (self.n_leaves, len(starts) - 1)
        return sparse.csc_array((np.ones(len(leaves), np.float32), leaves, starts), shape=shape)


def cooccurrence_forest(X: ArrayLike | sparse.sparray, max_leaves: int) -> Dendrogram:
    """The nodes with at most `max_leaves` leaves of the average-linkage tree over the columns of `X`.

    Clusters that never share a row are not merged. A cluster is named after its lowest column; among pairs that
    are equally close to single precision, the one with the lowest names merges first. So the order of the rows
    does not matter.

    >>> cooccurrence_forest([[1, 1, 0], [1, 0, 0], [0, 0, 1]], max_leaves=50).children.tolist()
    [[0, 1]]
    """
    rows = presence(X)
    n_leaves = rows.shape[1]
    children, similarity, size = _merge_all(_Codes.of(rows), _Ring.of(rows))
    kept = size <= max_leaves
    number = np.concatenate([np.arange(n_leaves), n_leaves + np.cumsum(kept) - 1])
    return Dendrogram(n_leaves, number[children[kept]], 1 - similarity[kept])


class _Codes(NamedTuple):
    """The matrix by row and by column. Unsigned indices spare numba a test for negative ones."""

    row_starts: np.ndarray
    codes: np.ndarray
    code_starts: np.ndarray
    rows: np.ndarray
    scale: np.ndarray

    @staticmethod
    def of(by_row: sparse.csr_array) -> "_Codes":
        by_code = by_row.tocsc()
        indices = (by_row.indptr, by_row.indices, by_code.indptr, by_code.indices)
        scale = 1 / np.sqrt(np.maximum(np.diff(by_code.indptr), 1))
        return _Codes._make([*(index.astype(np.uint32) for index in indices), scale])


class _Ring(NamedTuple):
    """Lists of (cluster name, summed similarity). A ring buffer: new lists overwrite the oldest."""

    names: np.ndarray
    sums: np.ndarray
    start: np.ndarray
    length: np.ndarray
    head: np.ndarray

    @staticmethod
    def of(X: sparse.csr_array) -> "_Ring":
        size = RING_ENTRIES_PER_VALUE * X.nnz + X.shape[1] + 1
        n_nodes = 2 * X.shape[1]
        never = np.full(n_nodes, -2 * size, np.int64)
        return _Ring(np.empty(size, np.uint32), np.empty(size), never, np.zeros_like(never), np.zeros(1, np.int64))


@kernel
def _merge_all(codes: _Codes, ring: _Ring) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every merge's two nodes, mean similarity and size."""
    n = len(codes.scale)
    name_of = np.empty(n, np.uint32)  # each leaf's cluster
    node_of, next_leaf, last_leaf = np.arange(n), np.arange(n), np.arange(n)
    children, similarity, merged_size = np.empty((n, 2), np.int64), np.empty(n), np.empty(n)
    size, sums = np.empty(n), np.empty(n)  # by cluster
    near, stack = np.empty(n + 1, np.uint32), np.arange(n + 1)  # working space
    chain, links = np.arange(n + 1), np.empty(n + 1)
    for leaf in range(n):
        name_of[leaf], size[leaf], sums[leaf] = leaf, 1.0, 0.0
    n_merges = 0
    for first in range(n):
        depth = 0
        chain[0] = first
        while name_of[first] == first:
            top, below = chain[depth], chain[max(depth - 1, 0)]
            n_near = _sum_similarities(codes, ring, node_of[top], children, name_of, sums, near, stack)
            best, link = _nearest(top, near[:n_near], sums, size)
            if best < 0:
                break
            if not _contains(chain[:depth], best):  # only rounding can point further down the chain than `below`
                depth += 1
                chain[depth], links[depth] = best, link
                continue
            low, high = min(top, below), max(top, below)
            size[low] += size[high]
            children[n_merges, 0], children[n_merges, 1] = node_of[low], node_of[high]
            similarity[n_merges] = links[depth]
            merged_size[n_merges] = size[low]
            node_of[low] = n + n_merges
            _rename(high, low, name_of, next_leaf, last_leaf)
            n_merges = n_merges + 1
            depth = max(depth - 2, 0)
    return children[:n_merges], similarity[:n_merges], merged_size[:n_merges]


@kernel
def _contains(chain: np.ndarray, name: int) -> bool:
    at = len(chain) - 1
    while at >= 0 and chain[at] != name:
        at -= 1
    return at >= 0


@kernel
def _rename(old: int, new: int, name_of: np.ndarray, next_leaf: np.ndarray, last_leaf: np.ndarray) -> None:
    """Append one cluster's linked list of leaves to another's."""
    next_leaf[last_leaf[new]], last_leaf[new] = old, last_leaf[old]
    leaf = old
    name_of[old] = new
    while leaf != last_leaf[old]:
        leaf = next_leaf[leaf]
        name_of[leaf] = new


@kernel
def _sum_similarities(
    codes: _Codes,
    ring: _Ring,
    root: int,
    children: np.ndarray,
    name_of: np.ndarray,
    sums: np.ndarray,
    near: np.ndarray,
    stack: np.ndarray,
) -> int:
    """Add the node's summed similarity with each cluster to `sums`. List and count those clusters in `near`."""
    row_starts, row_codes, code_starts, rows, scale = codes
    ring_names, ring_sums, start, length, head = ring
    n_near = np.uint64(0)
    work = 0
    stack[0] = root
    n_stacked = 1
    while n_stacked:
        n_stacked -= 1
        node = stack[n_stacked]
        if start[node] >= head[0] - len(ring_names):
            at = start[node] % len(ring_names)
            work += length[node]
            for i in range(np.uint64(at), np.uint64(at + length[node])):
                name = name_of[ring_names[i]]
                near[n_near] = name
                n_near += np.uint64(sums[name] == 0)
                sums[name] += ring_sums[i]
        elif node < len(scale):
            own = scale[node]
            for k in range(code_starts[node], code_starts[node + 1]):
                begin, end = row_starts[rows[k]], row_starts[rows[k] + 1]
                work += np.int64(end - begin)  # type: ignore[assignment]
                for i in range(begin, end):
                    name = name_of[row_codes[i]]
                    near[n_near] = name
                    n_near += np.uint64(sums[name] == 0)
                    sums[name] += own * scale[row_codes[i]]
        else:
            stack[n_stacked], stack[n_stacked + 1] = children[node - len(scale), 0], children[node - len(scale), 1]
            n_stacked += 2
    count = np.int64(n_near)
    if work > 2 * count:
        _remember(ring, root, near[:count], sums)
    return count  # type: ignore[return-value]


@kernel
def _remember(ring: _Ring, node: int, near: np.ndarray, sums: np.ndarray) -> None:
    names, kept, start, length, head = ring
    at = head[0] % len(names)
    if at + len(near) > len(names):  # a list never wraps round
        head[0] += len(names) - at
        at = 0
    start[node], length[node] = head[0], len(near)
    head[0] += len(near)
    for i in range(len(near)):
        names[at + i], kept[at + i] = near[i], sums[near[i]]


@kernel
def _nearest(own: int, near: np.ndarray, sums: np.ndarray, size: np.ndarray) -> tuple[int, float]:
    """The closest other cluster, or -1, and its mean similarity. Clears `sums`."""
    best = -1
    best_link = floor = sums[own] = 0.0
    for name in near:
        total, sums[name] = sums[name], 0.0
        if total > floor * size[name]:
            link = total / (size[name] * size[own])
            if np.float32(link) > np.float32(best_link) or (np.float32(link) == np.float32(best_link) and name < best):
                best = np.int64(name)  # type: ignore[assignment]
                best_link, floor = link, link * size[own] * (1 - 1e-6)
    return best, best_link


@kernel
def _leaves_under(n_leaves: int, children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.empty(n_leaves + len(children) + 1, np.int32)
    for leaf in range(n_leaves + 1):
        starts[leaf] = leaf
    for i in range(len(children)):
        a, b = children[i, 0], children[i, 1]
        starts[n_leaves + i + 1] = starts[n_leaves + i] + starts[a + 1] - starts[a] + starts[b + 1] - starts[b]
    leaves = np.empty(starts[-1], np.int32)
    for leaf in range(n_leaves):
        leaves[leaf] = leaf
    at = n_leaves
    for i in range(2 * len(children)):
        child = children[i // 2, i % 2]
        for k in range(starts[child], starts[child + 1]):
            leaves[at] = leaves[k]
            at += 1
    return starts, leaves
