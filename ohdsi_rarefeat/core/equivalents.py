"""Finds the columns of a site that stand for an expression's codes in other vocabularies.

The translation runs from the site to the expression: each column is read as the codes that it could be in the
expression's vocabulary, and is covered if those probably lie in the expression. So a node covers the equivalents of all
its descendants, an exclusion holds, and a broad concept that many unrelated codes map to is covered by none of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, ICD_VOCABULARIES, Key
from ohdsi_rarefeat.core.codes.equivalence import Meaning, likeliest, lineage, meanings, translated
from ohdsi_rarefeat.core.hierarchy import Hierarchy, with_blanks

if TYPE_CHECKING:
    from ohdsi_rarefeat.core.expressions import Item

LEAST_CHANCE = 0.3
"""A code is covered if it lies under an item with at least this chance. So it can stand for up to three codes."""


class MeaningIndex:
    """Some codes, read in one ICD vocabulary and looked up by that vocabulary's nodes.

    Parameters
    ----------
    vocabulary : str
    readings : iterable of sequences of Meaning
        What each code means in `vocabulary`.
    """

    def __init__(self, vocabulary: str, readings: Iterable[Sequence[Meaning]]) -> None:
        self.vocabulary = vocabulary
        self._position_of_meaning: list[int] = []
        # An entry is one code of one meaning: the meaning's number, and the code's chance.
        self._entries: list[tuple[int, float]] = []
        self._entries_under: defaultdict[str, list[int]] = defaultdict(list)
        for position, reading in enumerate(readings):
            for meaning in reading:
                self._add(position, meaning)

    def _add(self, position: int, meaning: Meaning) -> None:
        for code, chance in meaning.items():
            for node in lineage(self.vocabulary, code):
                self._entries_under[node].append(len(self._entries))
            self._entries.append((len(self._position_of_meaning), chance))
        self._position_of_meaning.append(position)

    def covered(self, item: Item, exclusions: Iterable[Item] = ()) -> set[int]:
        """The positions of the codes that probably lie under an item and under none of the exclusions.

        Even a lone code takes in its sub-codes, since a site that writes I50.2 where I50.22 exists cuts codes short.
        Only "I50 and below, except I50" must mean the bare category, and takes nothing away.
        """
        entries = set(self._entries_under.get(item.code, ()))
        excluded: set[int] = set()
        for each in exclusions:
            if each.with_descendants or each.code != item.code or not item.with_descendants:
                excluded |= entries.intersection(self._entries_under.get(each.code, ()))
        against = self._chances(excluded)
        return {
            self._position_of_meaning[meaning]
            for meaning, chance in self._chances(entries - excluded).items()
            if chance >= LEAST_CHANCE and chance > against.get(meaning, 0)
        }

    def _chances(self, entries: set[int]) -> dict[int, float]:
        """By meaning, the chance that it is one of these entries."""
        chances: defaultdict[int, float] = defaultdict(float)
        for entry in sorted(entries):
            meaning, chance = self._entries[entry]
            chances[meaning] += chance
        return chances


class ColumnNode(NamedTuple):
    """A column's node. What data from no database lacks is blank."""

    vocabulary: str
    code: str
    name: str
    window: str
    block: str
    concept_id: int


def columns_of(hierarchy: Hierarchy) -> list[ColumnNode]:
    nodes = with_blanks(hierarchy.nodes.iloc[: hierarchy.n_columns])
    return list(map(ColumnNode, *(nodes[name].tolist() for name in ColumnNode._fields)))


class Equivalents:
    """The columns of one hierarchy, as the items of other vocabularies see them."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy = hierarchy
        self.columns = columns_of(hierarchy)
        self._crosswalk = hierarchy.crosswalk
        self._indexes: dict[str, MeaningIndex] = {}
        self._vocabularies = {column.vocabulary for column in self.columns}

    def covered(self, item: Item, exclusions: Sequence[Item] = ()) -> set[int]:
        """The columns that stand for an item, and are of another vocabulary than it.

        An exclusion of any vocabulary takes its own equivalents away. Those that it names are left to the caller.
        """
        if self._vocabularies <= {item.vocabulary}:
            return set()
        in_tree = [each for each in exclusions if _share_tree_and_window(each, item)]
        if item.vocabulary in ICD_VOCABULARIES:
            found = self._index(item.vocabulary).covered(item, in_tree)
        else:
            found = self._by_concept(item)
        found = {at for at in found if _may_translate(self.columns[at], item)}
        return found.difference(*(self.covered(each) for each in exclusions if found and each not in in_tree))

    def _index(self, vocabulary: str) -> MeaningIndex:
        if vocabulary not in self._indexes:
            readings = (self._reading(at, vocabulary) for at in range(len(self.columns)))
            self._indexes[vocabulary] = MeaningIndex(vocabulary, readings)
        return self._indexes[vocabulary]

    def _reading(self, at: int, target: str) -> Sequence[Meaning]:
        """What a column means in an ICD vocabulary."""
        column = self.columns[at]
        if column.vocabulary == target:
            return ()
        if column.vocabulary in ICD_DIAGNOSES:
            return meanings(column.vocabulary, column.code, target)
        names = self._concepts[at]
        return [each for concept in names for each in self._concept_meanings(concept, names[concept], target)]

    def _concept_meanings(self, concept: int, name: str, target: str) -> list[Meaning]:
        """Through the codes of `target` that map to a concept, or else through those of another ICD vocabulary."""
        codes = self._crosswalk.icd_codes.get(concept, {})
        if target in codes:
            return [likeliest(name, target, codes[target])]
        icd10_first = sorted(set(codes) & set(ICD_DIAGNOSES), key=lambda each: (each == "ICD9CM", each))
        for other in icd10_first:
            if found := translated(likeliest(name, other, codes[other]), other, target):
                return found
        return []

    def _by_concept(self, item: Item) -> set[int]:
        """For an item outside ICD: the columns that map to it, to a descendant if those count, or to its concepts."""
        under, exactly = self._columns_by_key
        # In a matrix with ancestors, a lone concept's column is set by everything under it.
        by_key = under if item.with_descendants or self.hierarchy.is_expanded else exactly
        found = set(by_key.get((item.vocabulary, item.code), ()))
        if item.standard_concepts:
            found |= set.intersection(*(self._columns_by_concept.get(each, set()) for each in item.standard_concepts))
        return found

    @cached_property
    def _concepts(self) -> list[dict[int, str]]:
        """Each column's standard concepts, with their names. A column that maps to none may be one itself."""
        mapped: list[dict[int, str]] = [{} for _ in self.hierarchy.nodes.index]
        mappings = self.hierarchy.mappings
        rows = zip(mappings.node.tolist(), mappings.concept_id.tolist(), mappings.name.tolist(), strict=True)
        for node, concept, name in rows:
            mapped[node][concept] = name
        return [own or {column.concept_id: column.name} for column, own in zip(self.columns, mapped, strict=False)]

    @cached_property
    def _columns_by_concept(self) -> dict[int, set[int]]:
        columns = defaultdict(set)
        for at, concepts in enumerate(self._concepts):
            for concept in concepts:
                columns[concept].add(at)
        return columns

    @cached_property
    def _columns_by_key(self) -> tuple[dict[Key, list[int]], dict[Key, list[int]]]:
        """By standard concept: the columns that map to it or under it, and those that map to the concept itself."""
        under: defaultdict[Key, list[int]] = defaultdict(list)
        exactly: defaultdict[Key, list[int]] = defaultdict(list)
        for concept, columns in self._columns_by_concept.items():
            keys = self._crosswalk.lineages.get(concept, ())
            for key in keys:
                under[key] += columns
            for key in keys[:1]:
                exactly[key] += columns
        return under, exactly


def _share_tree_and_window(exclusion: Item, item: Item) -> bool:
    shares_tree = item.vocabulary in ICD_VOCABULARIES and exclusion.vocabulary == item.vocabulary
    return shares_tree and exclusion.window in ("", item.window)


def _may_translate(column: ColumnNode, item: Item) -> bool:
    in_window = not item.window or column.window in ("", item.window)
    return in_window and column.vocabulary != item.vocabulary
