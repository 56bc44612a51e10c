"""Groups that were chosen beforehand."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Expression, Resolver
from ohdsi_rarefeat.plugin import Selector, TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints
from ohdsi_rarefeat.plugin.offers import UNLISTED_GROUPS


class FixedGroups(Selector):
    """The groups that it is given, such as a network's consensus. It learns nothing.

    A group also covers the equivalents of its codes in the data's other vocabularies, such as ICD-10 or standard
    concepts for a group of ICD-9 codes. In an ICD vocabulary in which it lists codes, it covers just those.
    A group with none of its codes in the data is left out.

    Parameters
    ----------
    groups : lists of items by group name. An item is "VOCABULARY:CODE", which stands for its column in every window,
        or "VOCABULARY:CODE (WINDOW)". Add " and below" for its descendants, and put "except " before it to exclude it.
        Without a hierarchy, give column numbers.
    """

    plain_name = "groups fixed beforehand"
    supervised = False
    keeps_duplicates = True  # so that a group is the same at every site
    groups_are_given = True
    _parameter_constraints: ClassVar[Constraints] = {"groups": [dict, None]}

    def __init__(self, groups: dict[str, list[str | int]] | None = None) -> None:
        self.groups = groups

    def check_parameters(self) -> None:
        super().check_parameters()
        for name, items in (self.groups or {}).items():
            if not (isinstance(items, list | tuple) and all(isinstance(item, str | int) for item in items)):
                raise InputError(f"The group {name!r} must be a list of codes, as in ['ICD10CM:G47.50'].")
            _expression(items)

    def select(self, data: TrainingData) -> list[np.ndarray]:
        given = self.groups or {}
        resolver = None if data.hierarchy is None else Resolver(data.hierarchy)
        found = {name: _columns(items, resolver, data.X.shape[1]) for name, items in given.items()}
        self.group_names_ = [name for name, columns in found.items() if len(columns)]
        self.group_expressions_ = [
            _expression(given[name]) if all(isinstance(item, str) for item in given[name]) else None
            for name in self.group_names_
        ]
        self.notes_ = [] if given else ["It was given no groups. List them under its parameter `groups`."]
        if len(self.group_names_) < len(given):
            # The same words as for groups that a few persons have, so that the two cannot be told apart.
            self.notes_.append(UNLISTED_GROUPS)
        return [found[name] for name in self.group_names_]


def _expression(items: Sequence[str | int]) -> Expression:
    return Expression.parse(item for item in items if isinstance(item, str)).with_equivalents()


def _columns(items: Sequence[str | int], resolver: Resolver | None, n_columns: int) -> np.ndarray:
    numbered = np.array([item for item in items if isinstance(item, int) and 0 <= item < n_columns], dtype=np.int64)
    return np.union1d(numbered, resolver.columns(_expression(items))) if resolver else np.unique(numbered)
