"""Multi-cluster feature selection (Cai, Zhang and He 2010)."""

from typing import ClassVar

import numpy as np

from ohdsi_rarefeat.core.errors import NotEstimableError
from ohdsi_rarefeat.numerics.gram import Gram
from ohdsi_rarefeat.numerics.lars import least_angle
from ohdsi_rarefeat.numerics.spectral import embedding, rows_in_large_components
from ohdsi_rarefeat.plugin.constraints import Constraints
from rarefeat_methods._constraints import COUNT
from rarefeat_methods.selectors._graph import MAX_RECORDS, GraphSelector
from rarefeat_methods.selectors._unsupervised import Codes


class MultiCluster(GraphSelector):
    """Keeps the columns with the largest coefficients in sparse regressions on the graph's first eigenvectors.

    >>> X = [[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 0, 1]]
    >>> MultiCluster(n_features=1, n_neighbors=1, n_clusters=1).fit(X).groups_
    [array([1])]
    """

    plain_name = "codes chosen by multi-cluster search"
    _parameter_constraints: ClassVar[Constraints] = GraphSelector._parameter_constraints | {"n_clusters": [COUNT]}

    def __init__(
        self,
        n_features: int = 100,
        *,
        n_clusters: int = 5,
        n_neighbors: int = 5,
        max_records: int | None = MAX_RECORDS,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(n_features, n_neighbors=n_neighbors, max_records=max_records, random_state=random_state)
        self.n_clusters = n_clusters

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        rng = np.random.default_rng(self.random_state)
        X, graph = self.linked_records(codes, rng)
        rows = rows_in_large_components(graph)
        if len(rows) <= self.n_clusters:
            raise NotEstimableError(
                f"Finding {self.n_clusters} clusters needs more than {self.n_clusters} linked records. "
                "Lower n_clusters, or widen the cohort."
            )
        X = X[rows]
        targets = embedding(graph[rows][:, rows], self.n_clusters, rng)
        gram = Gram(X)
        covariances = (targets - targets.mean(axis=0)).T @ X / len(rows)
        scores = np.abs([least_angle(gram, covariance, k) for covariance in covariances]).max(axis=0)
        return np.argsort(-scores, kind="stable")[: min(k, np.count_nonzero(scores))]
