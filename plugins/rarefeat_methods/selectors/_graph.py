"""What the selectors that build a neighbour graph over the records share."""

from typing import ClassVar

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.numerics.neighbours import neighbour_graph
from ohdsi_rarefeat.plugin.constraints import Constraints
from rarefeat_methods._constraints import COUNT
from rarefeat_methods.selectors._unsupervised import Codes, UnsupervisedSelector

MAX_RECORDS = 100_000
MAX_EDGES = 100_000_000
BYTES_PER_EDGE = 80


class GraphSelector(UnsupervisedSelector):
    """Links each record to its `n_neighbors` nearest. The search is exact, within a sample of `max_records`."""

    _parameter_constraints: ClassVar[Constraints] = UnsupervisedSelector._parameter_constraints | {
        "n_neighbors": [COUNT],
        "max_records": [COUNT, None],
    }

    def __init__(
        self,
        n_features: int = 100,
        *,
        n_neighbors: int = 5,
        max_records: int | None = MAX_RECORDS,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(n_features, random_state=random_state)
        self.n_neighbors = n_neighbors
        self.max_records = max_records

    def linked_records(self, codes: Codes, rng: np.random.Generator) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The records that take part, and their graph."""
        X = codes.X
        if self.max_records is not None and X.shape[0] > self.max_records:
            X = X[np.sort(rng.choice(X.shape[0], self.max_records, replace=False))]
            self.notes_.append("The neighbour graph links a random sample of max_records records.")
        if (n_edges := X.shape[0] * min(self.n_neighbors, X.shape[0])) > MAX_EDGES:
            raise InputError(
                f"The neighbour graph needs about {n_edges * BYTES_PER_EDGE / 1e9:.0f} GB. "
                f"The limit is {MAX_EDGES:,} links: lower n_neighbors or max_records."
            )
        return X, neighbour_graph(X, self.n_neighbors)
