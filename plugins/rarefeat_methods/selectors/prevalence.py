"""The commonest codes."""

import numpy as np

from rarefeat_methods.selectors._unsupervised import Codes, UnsupervisedSelector


class Prevalence(UnsupervisedSelector):
    """Keeps the `n_features` commonest columns: the baseline that other methods must beat.

    >>> Prevalence(n_features=2).fit([[1, 0, 1], [0, 0, 1], [0, 0, 0]]).groups_
    [array([2]), array([0])]
    """

    plain_name = "the commonest codes"
    is_baseline = True

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        return codes.commonest[:k]
