"""Principal feature analysis (Lu et al. 2007)."""

from typing import Any, ClassVar

import numpy as np
from scipy import linalg, sparse
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from ohdsi_rarefeat.numerics.gram import Gram
from rarefeat_methods.selectors._unsupervised import COUNT, Codes, UnsupervisedSelector, require_room

ROWS_PER_COLUMN = 4
MIN_COLUMNS, MAX_COLUMNS = 1000, 10_000


class PrincipalFeatures(UnsupervisedSelector):
    """Clusters the columns by their loadings on the principal components, and keeps one from each cluster."""

    _parameter_constraints: ClassVar[dict[str, Any]] = UnsupervisedSelector._parameter_constraints | {
        "n_components": [COUNT, None],
        "max_columns": [COUNT, None],
    }

    def __init__(
        self,
        n_features: int = 100,
        *,
        n_components: int | None = None,
        max_columns: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(n_features, random_state=random_state)
        self.n_components = n_components
        self.max_columns = max_columns

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        limit = self.max_columns or np.clip(codes.X.shape[0] // ROWS_PER_COLUMN, MIN_COLUMNS, MAX_COLUMNS)
        columns = np.sort(codes.commonest[: max(limit, k)])
        require_room(len(columns), "n_features or max_columns")
        loadings = principal_axes(codes.X[:, columns], self.n_components or max(1, len(columns) // 2))
        with threadpool_limits(1, user_api="openmp"):
            clusters = KMeans(k, n_init=1, random_state=self.random_state).fit(loadings)
        distances = np.linalg.norm(loadings - clusters.cluster_centers_[clusters.labels_], axis=1)
        nearest = np.argsort(distances, kind="stable")
        return columns[nearest[np.unique(clusters.labels_[nearest], return_index=True)[1]]]


def principal_axes(X: sparse.csr_array, n: int) -> np.ndarray:
    """Columns by `n`: the leading eigenvectors of the correlation matrix."""
    gram, width = Gram(X), X.shape[1]
    correlation, scale = np.empty((width, width), dtype=np.float32), gram.variance**-0.5
    for block in np.array_split(np.arange(width), 1 + width // 256):
        correlation[block] = gram.rows(block) * scale * scale[block, None]
    vectors = linalg.eigh(correlation.T, overwrite_a=True, check_finite=False, driver="evd")[1]
    return np.ascontiguousarray(vectors[:, -n:])
