"""Vectors for sets of codes, such that sets which keep the same company get like vectors."""

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from ohdsi_rarefeat.core.matrices import column_counts, from_pairs
from ohdsi_rarefeat.numerics.gram import commonest_first, count_together

N_DIMENSIONS = 64
N_CONTEXTS = 1000
PRIOR_COUNT = 0.5  # added to a pair's observed and expected counts, so that one chance meeting says little
RARITY_EXPONENT = 0.3  # a set's vector is divided by its count to this power, or chapters would drown their codes
MIN_CLUSTER_SIZE = 5
_BLOCK_ROWS = 256


def embed_sets(rows: sparse.csr_array, members: sparse.csc_array, rng: np.random.Generator) -> np.ndarray:
    """Factorise the positive pointwise mutual information between each set and the commonest sets.

    Parameters
    ----------
    rows : csr_array of shape (n_rows, n_sets)
        A value where a row has any code of a set.
    members : csc_array of shape (n_codes, n_sets)
        Each set's codes. Two sets that share a code meet by construction, so their pair is left out.
    rng : Generator
        Seeds the randomised SVD.

    Returns
    -------
    ndarray of shape (n_sets, n_dimensions)
        It has at most `N_DIMENSIONS` columns, and none if no two sets meet more often than by chance.
    """
    counts = column_counts(rows)
    contexts = commonest_first(counts)[:N_CONTEXTS]
    together = count_together(rows, rows[:, contexts])
    together[(members.T @ members[:, contexts]).nonzero()] = 0
    information = _positive_information(together)
    if not information.any():
        return np.empty((len(counts), 0), np.float32)
    seed = int(rng.integers(2**31))
    directions, strengths, _ = randomized_svd(information, N_DIMENSIONS, n_iter=2, random_state=seed)
    rarity = np.maximum(counts, 1) ** -RARITY_EXPONENT
    return (directions * np.sqrt(strengths) * rarity[:, None]).astype(np.float32)


def _positive_information(together: np.ndarray) -> np.ndarray:
    """It overwrites `together` a few rows at a time, since fresh memory would cost more than the arithmetic."""
    shares = together.sum(axis=0) / max(together.sum(), 1)
    for observed in np.array_split(together, len(together) // _BLOCK_ROWS + 1):
        expected = np.outer(observed.sum(axis=1), shares)
        ratio = (observed + PRIOR_COUNT) / (expected + PRIOR_COUNT)
        np.log(np.maximum(ratio, 1), out=observed)
    return together


def embed_rows(values: sparse.sparray, vectors: np.ndarray) -> np.ndarray:
    """The direction of each row's summed vectors, at length 1. A row without any stays at 0.

    >>> embed_rows(sparse.csr_array([[1, 1], [0, 0]]), np.array([[3.0, 0], [0, 4]])).tolist()
    [[0.6, 0.8], [0.0, 0.0]]
    """
    sums = values @ vectors
    lengths = np.linalg.norm(sums, axis=1, keepdims=True)
    return np.divide(sums, lengths, out=np.zeros_like(sums), where=lengths > 1e-6)


def cluster_vectors(vectors: np.ndarray, n_clusters: int, rng: np.random.Generator) -> sparse.csr_array:
    """Vectors by their k-means clusters of like direction. A vector of length 0 is in none.

    With too few distinct vectors for clusters of `MIN_CLUSTER_SIZE` on average, there are no clusters: they would
    hold whatever there is, alike or not.
    """
    lengths = np.linalg.norm(vectors, axis=1)
    placed = np.flatnonzero(lengths > 1e-6)
    directions = vectors[placed] / lengths[placed, None]
    if len(np.unique(directions.round(3), axis=0)) < MIN_CLUSTER_SIZE * n_clusters:
        return sparse.csr_array((len(vectors), 0), dtype=np.float32)
    labels = KMeans(n_clusters, n_init=1, random_state=int(rng.integers(2**31))).fit_predict(directions)
    return from_pairs(placed, labels, (len(vectors), n_clusters))
