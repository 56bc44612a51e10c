"""Groups, with what it takes to find their records in a database."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

from ohdsi_rarefeat.core.codes import code_tree, compact, has_tree
from ohdsi_rarefeat.core.codes.icd import Icd, ends
from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.features.atc import ATC
from ohdsi_rarefeat.features.covariate_settings import Window
from ohdsi_rarefeat.features.settings import DatasetSettings

ALL_TIME = -99_999
"""Stands for a window's open start. FeatureExtraction and PatientLevelPrediction use the same number."""


class Days(NamedTuple):
    """A window, in days from the index date."""

    first: int
    last: int

    @classmethod
    def of(cls, window: Window) -> Days:
        first, last = window
        return cls(ALL_TIME if first is None else first, last)

    def __str__(self) -> str:
        return f"up to day {self.last}" if self.first == ALL_TIME else f"days {self.first} to {self.last}"


@dataclass(frozen=True)
class Group:
    number: int
    name: str
    parts: tuple[Expression, ...]
    """As in a `ModelInputs`: each is one included item, with its exclusions and its equivalents."""

    @property
    def expression(self) -> Expression:
        return Expression(tuple(dict.fromkeys(item for part in self.parts for item in part.items)))


@dataclass(frozen=True)
class Columns:
    """How one data set of a study makes columns of a database's records."""

    study: Study
    dataset: str
    selects_ancestors: bool

    @property
    def settings(self) -> DatasetSettings:
        return self.study.datasets[self.dataset]

    @property
    def has_ancestors(self) -> bool:
        """If so, a code's column is set by every code under it too."""
        return self.selects_ancestors or self.settings.with_ancestors

    @property
    def windows(self) -> dict[str, Days]:
        """By the name that items give them. A data set of records gets the length of one record."""
        if self.settings.record_days:
            return {"": Days(-self.settings.record_days, -1)}
        pairs = zip(self.settings.spans, self.settings.windows, strict=True)
        return {f"days {span}": Days.of(window) for span, window in pairs}

    def follows_tree(self, item: Item) -> bool:
        """Whether the codes under an item are known by their spelling, and not from concept_ancestor."""
        return item.vocabulary == ATC or (self.study.codes == "source" and has_tree(item.vocabulary))

    def by_window(self, expression: Expression) -> Iterator[tuple[Days, Expression]]:
        """For each window in which an expression includes anything, the items that say which codes it finds there."""
        for name, days in self.windows.items():
            here = Expression(tuple(item for item in expression.items if item.window in ("", name)))
            if self.has_ancestors:
                # An excluded code still sets the column of the included node above it.
                here = Expression(tuple(replace(item, with_descendants=True) for item in here.included))
            if here.included:
                yield days, here


@dataclass(frozen=True)
class GroupList:
    """The groups of one selection or model."""

    name: str
    columns: Columns
    groups: tuple[Group, ...]


def code_ranges(item: Item) -> list[tuple[str, str]]:
    """The codes that an ICD or ATC node has under it, as ranges without dots. A range holds its last code's sub-codes.

    >>> code_ranges(Item("ICD10CM", "G47.3")), code_ranges(Item("ICD10", "VII"))
    ([('G473', 'G473')], [('H00', 'H59')])
    """
    tree = code_tree(item.vocabulary)
    if not isinstance(tree, Icd) or item.code not in tree.headings:
        return [(compact(item.code), compact(item.code))]
    # A chapter is not always one stretch of the alphabet: ICD-10-CM has D3A before D37.
    runs = groupby(_categories(tree), key=lambda category: item.code in _above(tree, category))
    stretches = [list(run) for is_under, run in runs if is_under]
    return [(stretch[0], stretch[-1]) for stretch in stretches]


def categories_of(item: Item) -> list[str]:
    """The categories that an ICD item lies in, or that lie under it."""
    tree = code_tree(item.vocabulary)
    assert isinstance(tree, Icd)
    if item.code not in tree.headings:
        return [tree.category_of(compact(item.code))]
    return [category for category in _categories(tree) if item.code in _above(tree, category)]


@cache
def _categories(tree: Icd) -> list[str]:
    listed = {tree.category_of(compact(code)) for code in tree.listed()}
    edges = {end for heading in tree.headings for end in ends(heading) if tree.is_well_formed(end)}
    return sorted(listed | edges)


@cache
def _above(tree: Icd, code: str) -> tuple[str, ...]:
    parent = tree.parent_of_category(code)
    return (parent, *_above(tree, parent)) if parent else ()
