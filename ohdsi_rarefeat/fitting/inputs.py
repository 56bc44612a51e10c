"""A shareable model's inputs, described by vocabulary so that any site can build them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.expressions import Expression, Resolver
from ohdsi_rarefeat.core.matrices import group_matrix, presence
from ohdsi_rarefeat.plugin.base import Aggregator


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """Training and scoring both go through this, so the model that leaves is the one that was validated."""

    parts: list[Expression]
    """Each is one included item of a group, with that group's exclusions. To an aggregator it is one code."""
    groups: list[list[int]]
    """Positions in `parts`."""
    aggregator: Aggregator | None
    """Without one, a feature is the presence of a group."""

    @classmethod
    def of(cls, expressions: Iterable[Expression], aggregator: Aggregator | None) -> ModelInputs:
        positions: dict[Expression, int] = {}
        groups = []
        for expression in expressions:
            parts = (
                Expression((item, *expression.excluded) if item.with_descendants else (item,))
                for item in expression.included
            )
            groups.append([positions.setdefault(part, len(positions)) for part in parts])
        return cls(list(positions), groups, aggregator)

    @cached_property
    def sources(self) -> list[np.ndarray]:
        """The parts behind each feature."""
        groups = [np.array(group) for group in self.groups]
        return self.aggregator.sources(groups) if self.aggregator and groups else groups

    def expression_of(self, parts: Iterable[int]) -> Expression:
        items = dict.fromkeys(item for at in parts for item in self.parts[at].items)
        return Expression(tuple(sorted(items, key=lambda item: item.excluded)))

    def code_matrix(self, data: Dataset) -> sparse.csr_array:
        """Rows by parts: how many of a part's codes each row has."""
        return (data.X @ Resolver(data.hierarchy).matrix(self.parts)).sorted_indices()

    def features(self, X: sparse.csr_array) -> sparse.csr_array:
        """What the model sees, from a `code_matrix`."""
        if self.aggregator is None or not self.groups:
            return presence(X @ group_matrix(self.groups, X.shape[1]))
        return sparse.csr_array(self.aggregator.aggregate(X, [np.array(group) for group in self.groups]))
