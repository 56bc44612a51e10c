"""Group unions."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import MatrixLike, binary_product, group_matrix, presence
from ohdsi_rarefeat.plugin import Aggregator


class Union(Aggregator):
    """One feature per group: whether a row has any of its codes."""

    plain_name = "any code counts"

    def aggregate(self, X: MatrixLike, groups: Sequence[np.ndarray]) -> sparse.csr_array:
        X = presence(X)
        return binary_product(X, group_matrix(groups, X.shape[1]))
