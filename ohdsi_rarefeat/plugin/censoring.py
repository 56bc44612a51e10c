"""Turns censored follow-up into plain 0/1 outcomes, so that any method estimates the risk at the horizon.

Rows that were censored before the horizon are left out. The others are repeated in proportion to their censoring
weights, and so stand in for them.
"""

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import column_counts, presence
from ohdsi_rarefeat.core.outcomes import TimeToEvent
from ohdsi_rarefeat.numerics.gram import commonest_first
from ohdsi_rarefeat.stats import censoring_weights

N_COMMON_CODES = 30


def weights_of(follow_up: TimeToEvent, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
    """Censoring weights that allow for the covariates, and for illness: the number of codes, and the commonest."""
    X = presence(X)
    commonest = commonest_first(column_counts(X))[:N_COMMON_CODES]
    n_codes = np.diff(X.indptr)
    return censoring_weights(follow_up, np.column_stack([covariates, np.log1p(n_codes), X[:, commonest].toarray()]))


def repeated_rows(weights: np.ndarray, is_case: np.ndarray) -> np.ndarray:
    """Sorted row numbers, each as often as its weight rounded up or down.

    What rounding takes from one row goes to the next in weight, so cases and non-cases each keep their total weight.

    >>> repeated_rows(np.array([1.5, 0, 1.5, 1]), np.zeros(4, dtype=bool)).tolist()
    [0, 0, 2, 3]
    """
    copies = np.zeros(len(weights), dtype=np.int64)
    for side in (is_case, ~is_case):
        rows = np.flatnonzero(side)
        rows = rows[np.argsort(weights[rows], kind="stable")]
        copies[rows] = np.diff(np.floor(np.cumsum(weights[rows]) + 0.5), prepend=0)
    return np.repeat(np.arange(len(weights)), copies)
