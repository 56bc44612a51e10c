"""A shareable model's inputs, described by vocabulary so that any site can build them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.expressions import Expression, Item, Resolver
from ohdsi_rarefeat.core.matrices import binary_product, group_matrix, presence
from ohdsi_rarefeat.fitting.home import Home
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
    home: Home | None = None
    """How the site that fitted the model was coded. None while it is being fitted, when nothing is foreign to it."""

    @classmethod
    def of(cls, expressions: Iterable[Expression], aggregator: Aggregator | None) -> ModelInputs:
        positions: dict[Expression, int] = {}
        groups = []
        for expression in expressions:
            parts = (
                replace(expression, items=(item, *_exclusions_of(item, expression))) for item in expression.included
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
        """Rows by parts: how many of a part's codes, or of their equivalents in other vocabularies, each row has."""
        resolver = Resolver(data.hierarchy)
        direct = resolver.matrix(self.parts)
        X = data.X @ direct
        if self.home and (translation := self.home.translation(self.parts, resolver, direct)).nnz:
            X = self._with_lone_codes_once(X, _recorded_codes(data) @ translation)
        X.sort_indices()
        return X

    def untranslated_matrix(self, data: Dataset) -> sparse.csr_array:
        """What `code_matrix` would be if no code were translated."""
        resolver = Resolver(data.hierarchy)
        return data.X @ group_matrix([resolver.named_columns(part) for part in self.parts], data.X.shape[1])

    def _with_lone_codes_once(self, direct: sparse.csr_array, translated: sparse.csr_array) -> sparse.csr_array:
        """A row has a lone code or lacks it, however many of its equivalents it has."""
        is_lone = np.array([not part.items[0].with_descendants for part in self.parts])
        most = presence(translated * is_lone[None, :]).maximum(direct) + translated * ~is_lone[None, :]
        most.eliminate_zeros()
        return sparse.csr_array(most)

    def features(self, X: sparse.csr_array) -> sparse.csr_array:
        """What the model sees, from a `code_matrix`."""
        if self.aggregator is None or not self.groups:
            return binary_product(X, group_matrix(self.groups, X.shape[1]))
        return sparse.csr_array(self.aggregator.aggregate(X, [np.array(group) for group in self.groups]))


def _exclusions_of(item: Item, expression: Expression) -> list[Item]:
    """Nothing can be taken from a lone code, though it can from its equivalents."""
    return expression.excluded if item.with_descendants or expression.equivalents_outside is not None else []


def _recorded_codes(data: Dataset) -> sparse.csr_array:
    """The matrix without any ancestors that were added to it. Translated, "Heart disease" would be a diagnosis."""
    hierarchy = data.hierarchy
    if not hierarchy.is_expanded:
        return data.X
    above = presence(hierarchy.membership[:, : hierarchy.n_columns] - sparse.eye_array(hierarchy.n_columns))
    return presence(data.X - data.X * presence(data.X @ above))
