"""Principal feature analysis (Lu et al. 2007)."""

from typing import ClassVar

import numpy as np
from scipy import linalg, sparse
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from ohdsi_rarefeat.core.matrices import first_equal_column
from ohdsi_rarefeat.numerics.gram import Gram
from ohdsi_rarefeat.plugin.constraints import Constraints
from rarefeat_methods._constraints import COUNT
from rarefeat_methods.selectors._unsupervised import Codes, UnsupervisedSelector, require_room

NO_VARIANCE = 1e-5  # of the largest eigenvalue: rounding error in single precision
ROWS_PER_COLUMN = 4
MIN_COLUMNS = 1000
MAX_COLUMNS = 5000


class PrincipalFeatures(UnsupervisedSelector):
    """Clusters the columns by their loadings on the principal components, and keeps one from each cluster.

    Here the first three columns go together, and so do the last three:

    >>> X = [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [1] * 6, [0] * 6, [1, 0, 0, 0, 0, 1]]
    >>> sorted(int(j) // 3 for (j,) in PrincipalFeatures(n_features=2, n_components=2).fit(X).groups_)
    [0, 1]

    Parameters
    ----------
    n_components : None is half the number of columns that take part.
    max_columns : how many of the commonest columns take part. None is one for every four rows, from 1,000 to 5,000.
    """

    plain_name = "codes chosen by principal features"
    _parameter_constraints: ClassVar[Constraints] = UnsupervisedSelector._parameter_constraints | {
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

    def working_bytes(self, n_rows: int, n_columns: int) -> int:
        """The correlations, the eigenvectors and LAPACK's two work arrays, in single precision."""
        return 16 * min(n_columns, self._most_columns(n_rows)) ** 2

    def _most_columns(self, n_rows: int) -> int:
        return self.max_columns or int(np.clip(n_rows // ROWS_PER_COLUMN, MIN_COLUMNS, MAX_COLUMNS))

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        columns = np.sort(codes.commonest[: max(self._most_columns(codes.X.shape[0]), k)])
        require_room(len(columns), "n_features or max_columns")
        n_components = self.n_components or max(1, len(columns) // 2)
        # Equal columns have equal loadings. Counting them once, with a weight, is exact and shrinks a cubic cost.
        first, copies = np.unique(first_equal_column(codes.X[:, columns]), return_counts=True)
        # In single precision, scikit-learn would convert them anew for each centre that it draws.
        loadings = principal_axes(codes.X[:, columns[first]], copies, n_components).astype(np.float64)
        with threadpool_limits(1, user_api="openmp"):
            clusters = KMeans(min(k, len(first)), n_init=1, random_state=self.random_state)
            labels = clusters.fit_predict(loadings, sample_weight=copies)
        nearest = np.argsort(np.linalg.norm(loadings - clusters.cluster_centers_[labels], axis=1), kind="stable")
        return columns[first[nearest[np.unique(labels[nearest], return_index=True)[1]]]]


def principal_axes(X: sparse.csr_array, copies: np.ndarray, n: int) -> np.ndarray:
    """Each column's entries in the top `n` eigenvectors of the correlation matrix, were it there `copies` times.

    Components without variance are left out: their directions are arbitrary.
    """
    gram = Gram(X)
    width = X.shape[1]
    correlation = np.empty((width, width), dtype=np.float32)
    scale = np.sqrt(copies / gram.variance)
    for block in np.array_split(np.arange(width), 1 + width // 256):
        correlation[block] = gram.rows(block) * scale * scale[block, None]
    values, vectors = linalg.eigh(correlation.T, overwrite_a=True, check_finite=False, driver="evd")
    n = min(n, int(np.count_nonzero(values > NO_VARIANCE * values[-1])))
    return np.divide(vectors[:, -n:], np.sqrt(copies, dtype=np.float32)[:, None], order="C")
