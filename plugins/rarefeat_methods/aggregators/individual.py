"""No aggregation."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import MatrixLike
from ohdsi_rarefeat.plugin import Aggregator


class Individual(Aggregator):
    """One feature per selected code, once however many groups hold it."""

    plain_name = "each code apart"

    def aggregate(self, X: MatrixLike, groups: Sequence[np.ndarray]) -> sparse.csr_array:
        return sparse.csr_array(X, dtype=np.float32)[:, _members(groups)]

    def sources(self, groups: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(_members(groups).reshape(-1, 1))


def _members(groups: Sequence[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate(groups)) if len(groups) else np.empty(0, dtype=np.int64)
