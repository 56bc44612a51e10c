"""What a graph over the records says about the codes. Graphs are symmetric, binary and without isolated rows."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh

from ohdsi_rarefeat.core.matrices import column_counts

EDGES_AT_ONCE = 50_000
MIN_COMPONENT_SHARE = 0.01  # of the records; a smaller connected component does not count as a cluster
TOLERANCE = 1e-5


def laplacian_scores(X: sparse.csr_array, graph: sparse.csr_array) -> np.ndarray:
    """He, Cai and Niyogi's score of each binary column: low where neighbours agree, infinite if it is constant.

    >>> path = sparse.csr_array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> laplacian_scores(sparse.csr_array([[1, 0], [1, 1], [0, 0]]), path).round(2).tolist()
    [1.33, 2.0]
    """
    degrees = np.diff(graph.indptr).astype(np.float64)
    mass = degrees @ X
    left, right = sparse.triu(graph, format="coo").coords
    cut = mass.copy()
    for start in range(0, len(left), EDGES_AT_ONCE):
        edges = slice(start, start + EDGES_AT_ONCE)
        cut -= 2 * column_counts(X[left[edges]] * X[right[edges]])
    spread = mass * (degrees.sum() - mass) / degrees.sum()
    return np.divide(cut, spread, out=np.full(len(cut), np.inf), where=spread > 0)


def rows_in_large_components(graph: sparse.csr_array) -> np.ndarray:
    """Leaves out the graph's tiny connected components, since each would use up an eigenvector."""
    part = connected_components(graph, directed=False)[1]
    sizes = np.bincount(part)
    return np.flatnonzero(sizes[part] >= min(MIN_COMPONENT_SHARE * len(part), sizes.max()))


def embedding(graph: sparse.csr_array, n: int, rng: np.random.Generator) -> np.ndarray:
    """Rows by `n`: the solutions of L y = lambda D y with the lowest lambda after the constant one, with y' D y = 1.

    Where the graph falls apart, lambda = 0 repeats. Its vectors then set each part against all smaller ones.
    """
    part = connected_components(graph, directed=False)[1]
    root = np.sqrt(np.diff(graph.indptr))
    largest = np.argsort(-np.bincount(part), kind="stable")[: n + 1]
    spanning = np.column_stack([np.ones(len(part)), part[:, None] == largest[:-1]])
    vectors = np.linalg.qr(root[:, None] * spanning)[0]
    if missing := n + 1 - len(largest):
        scale = sparse.diags_array(1 / root)
        vectors = np.column_stack([vectors, _next_eigenvectors(scale @ graph @ scale, vectors, missing, rng)])
    return vectors[:, 1:] / root[:, None]


def _next_eigenvectors(matrix: sparse.csr_array, known: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """The top `n` after `known`, whose eigenvalue of 1 is moved below all others."""
    rest = LinearOperator(matrix.shape, lambda v: matrix @ v - known @ (3 * (v @ known)), dtype=np.float64)
    n_lanczos = min(len(known), max(4 * n, 24))
    return eigsh(rest, n, which="LA", ncv=n_lanczos, tol=TOLERANCE, rng=rng)[1][:, ::-1]
