"""Group sums."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import MatrixLike, group_matrix
from ohdsi_rarefeat.plugin import Aggregator


class Sum(Aggregator):
    """One feature per group: how many of its codes a row has."""

    plain_name = "codes counted"

    def aggregate(self, X: MatrixLike, groups: Sequence[np.ndarray]) -> sparse.csr_array:
        X = sparse.csr_array(X, dtype=np.float32)
        return (X @ group_matrix(groups, X.shape[1])).sorted_indices()
