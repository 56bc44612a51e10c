"""The Laplacian score."""

import numpy as np

from ohdsi_rarefeat.numerics.spectral import laplacian_scores
from rarefeat_methods.selectors._graph import GraphSelector
from rarefeat_methods.selectors._unsupervised import Codes


class LaplacianScore(GraphSelector):
    """Keeps the columns on which neighbouring records agree most, for their variance.

    Here the last two columns split the records in two, and the first is noise:

    >>> X = [[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 0, 1]]
    >>> LaplacianScore(n_features=2, n_neighbors=1).fit(X).groups_
    [array([1]), array([2])]
    """

    plain_name = "codes chosen by Laplacian score"

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        scores = laplacian_scores(*self.linked_records(codes, np.random.default_rng(self.random_state)))
        best = codes.commonest[np.argsort(scores[codes.commonest], kind="stable")[:k]]
        return best[np.isfinite(scores[best])]
