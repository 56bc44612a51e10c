"""What the unsupervised selectors share: which columns can be chosen, and the promise of K distinct ones."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import ClassVar

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.matrices import column_counts, first_equal_column
from ohdsi_rarefeat.numerics.gram import commonest_first
from ohdsi_rarefeat.plugin import Selector, TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints, Interval
from rarefeat_methods._constraints import COUNT, SEED

NON_NEGATIVE = Interval(Real, 0, None, closed="left")
MIN_CANDIDATES = 200
MAX_CANDIDATES = 20_000  # for methods that hold a dense candidates-by-candidates matrix: 3.2 GB each


@dataclass(frozen=True, eq=False)
class Codes:
    """The columns that some records hold and others lack."""

    X: sparse.csr_array
    depth: np.ndarray | None

    @cached_property
    def commonest(self) -> np.ndarray:
        return commonest_first(column_counts(self.X))

    @cached_property
    def distinct(self) -> np.ndarray:
        """The columns that differ from each other, commonest first. Of equal ones the most general is kept."""
        depth = np.zeros(self.X.shape[1]) if self.depth is None else self.depth
        order = np.lexsort((depth, -column_counts(self.X)))
        return order[np.sort(np.unique(first_equal_column(self.X)[order], return_index=True)[1])]

    def candidates(self, k: int, per_feature: int | None) -> np.ndarray:
        return self.distinct[: n_candidates(k, per_feature)]


class UnsupervisedSelector(Selector):
    """Implement `choose`. Values count only as present or absent."""

    supervised = False
    most_rows = 500_000
    keeps_duplicates = True  # a parent that equals its only child is still a column to reconstruct, at its own depth
    _parameter_constraints: ClassVar[Constraints] = {"n_features": [COUNT], "random_state": SEED}

    def __init__(self, n_features: int = 100, *, random_state: int | None = 0) -> None:
        self.n_features = n_features
        self.random_state = random_state

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        """At most `k` distinct columns of `codes.X`, best first. `k` is at least 1 and at most their number."""
        raise NotImplementedError

    def select(self, data: TrainingData) -> np.ndarray:
        self.notes_: list[str] = []
        self.converged_ = True
        counts = column_counts(data.binary)
        varying = np.flatnonzero((counts > 0) & (counts < data.X.shape[0]))
        k = min(self.n_features, len(varying))
        if k < self.n_features:
            self.notes_.append(f"Only {k} of the {self.n_features} features exist: no other column varies.")
        if k == 0:
            return varying
        codes = Codes(data.binary[:, varying], None if data.hierarchy is None else data.hierarchy.depth[varying])
        with threadpool_limits(1, user_api="blas"):
            return varying[self._filled(self.choose(codes, k), codes, k)]

    def column_weights(self, codes: Codes, by_depth: bool) -> np.ndarray:
        """How much each column's reconstruction counts: 1 / (1 + depth), or 1."""
        if by_depth and codes.depth is not None:
            return 1 / (1 + codes.depth)
        if by_depth:
            self.notes_.append("There is no hierarchy, so every column has the same weight.")
        return np.ones(codes.X.shape[1])

    def _filled(self, chosen: np.ndarray, codes: Codes, k: int) -> np.ndarray:
        if len(chosen) == k:
            return chosen
        self.notes_.append(
            f"The method tells only {len(chosen)} features apart. The other {k - len(chosen)} are the commonest left."
        )
        return np.concatenate([chosen, codes.commonest[~np.isin(codes.commonest, chosen)]])[:k]


def n_candidates(k: int, per_feature: int | None) -> int | None:
    """How many of the commonest columns compete for `k` places. None is all of them."""
    return None if per_feature is None else max(k * per_feature, MIN_CANDIDATES)


def require_room(n_columns: int, parameter: str) -> None:
    """Refuse a dense columns-by-columns matrix that would not fit in a workstation's memory."""
    if n_columns > MAX_CANDIDATES:
        raise InputError(
            f"Comparing {n_columns:,} columns with each other needs over {16 * n_columns**2 / 1e9:.0f} GB. "
            f"The limit is {MAX_CANDIDATES:,} columns: lower {parameter}."
        )
