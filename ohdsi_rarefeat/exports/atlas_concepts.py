"""The concepts behind a group's items, which ATLAS needs by their ids."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import pandas as pd

from ohdsi_rarefeat.cdm.concept_details import DETAILS, concept_details, concepts_where
from ohdsi_rarefeat.cdm.contexts import BARE_CONTEXTS
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.tables import RELATIONSHIPS
from ohdsi_rarefeat.cdm.vocabulary import concepts_by_code, descendants
from ohdsi_rarefeat.cohorts.atlas.concept_sets import Vocabulary
from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, ICD_PROCEDURES, compact, has_tree
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.exports.groups import code_ranges
from ohdsi_rarefeat.features.atc import ATC
from ohdsi_rarefeat.features.coding import UNNAMED

NO_CONCEPT = 0


class ItemConcepts:
    """Looks items up in a database's vocabulary. Without a database it knows the ids that the items bring."""

    def __init__(self, items: Sequence[Item], cdm: Cdm | None) -> None:
        self.cdm = cdm
        self.vocabulary = Vocabulary({}, cdm)
        found = _looked_up(items, cdm) if cdm else _as_stated(items)
        self.vocabulary.learn(found)
        self._codes = {
            name: rows.concept_code.map(compact) if has_tree(str(name)) else rows.concept_code
            for name, rows in found.sort_values("concept_code", kind="stable").groupby("vocabulary_id")
        }
        self._ids: dict[tuple[str, str], list[int]] = {}
        for name, codes in self._codes.items():
            for concept, code in zip(codes.index.tolist(), codes.tolist(), strict=True):
                self._ids.setdefault((str(name), code), []).append(concept)

    def of_code(self, item: Item) -> list[int]:
        """The concept of an item's own code, if the vocabulary has it."""
        code, _ = code_and_value(item)
        if item.vocabulary == UNNAMED and code.isdecimal():
            return [int(code)]
        found = self._ids.get((item.vocabulary, compact(code) if has_tree(item.vocabulary) else code), [])
        if not found:
            self._require_database(item)
        return found

    def in_tree(self, item: Item) -> list[int]:
        """The concepts of an ICD or ATC item. A branch lists each of its codes, since concept_ancestor does not."""
        if not item.with_descendants:
            return self.of_code(item)
        self._require_database(item)
        codes = self._codes_of(item)
        inside = [(codes >= first) & (codes.str[: len(last)] <= last) for first, last in code_ranges(item)]
        return [concept for mask in inside for concept in codes.index[mask].tolist()]

    def tree_codes_mapped_under(self, item: Item) -> list[int]:
        """The ICD and ATC concepts that map to a standard concept or to its descendants."""
        cdm = self._require_database(item)
        dialect = cdm.catalog.dialect
        table = "concept_relationship"
        test = cdm.catalog.sql(
            "maps_under",
            vocabulary_test=dialect.among("vocabulary_id", (*ICD_DIAGNOSES, *ICD_PROCEDURES, ATC)),
            relationships=cdm.catalog.including(RELATIONSHIPS).view(table, RELATIONSHIPS[table]),
            ancestor_test=dialect.among("a.ancestor_concept_id", self.of_code(item)),
        )
        found = concepts_where(cdm, test)
        self.vocabulary.learn(found)
        return found.index.tolist()

    def with_descendants(self, concepts: Sequence[int]) -> list[int]:
        """Without a database, the concepts alone."""
        return [*concepts, *(descendants(self.cdm, concepts).descendant.tolist() if self.cdm else ())]

    def is_context(self, item: Item) -> bool:
        """Whether an item stands for a past, suspected, family or ruled-out disease."""
        return not self._contexts.isdisjoint(self.of_code(item))

    @cached_property
    def _contexts(self) -> set[int]:
        return set(self.with_descendants(list(BARE_CONTEXTS)))

    def _codes_of(self, item: Item) -> pd.Series:
        return self._codes.get(item.vocabulary, pd.Series(dtype="str"))

    def _require_database(self, item: Item) -> Cdm:
        if self.cdm is None:
            raise InputError(
                f"ATLAS needs the concept ids of {item}, which only a vocabulary can give. "
                "Pass --cdm. Nothing but its vocabulary is read."
            )
        return self.cdm


def code_and_value(item: Item) -> tuple[str, int | None]:
    """An item's code, and its value concept if it stands for a concept together with a value.

    >>> code_and_value(Item("SNOMED", "416940007=316139")), code_and_value(Item("ICD10", "I50"))
    (('416940007', 316139), ('I50', None))
    """
    code, sign, value = item.code.rpartition("=")
    return (code, int(value)) if sign and value.isdecimal() else (item.code, None)


def _looked_up(items: Sequence[Item], cdm: Cdm) -> pd.DataFrame:
    trees = {item.vocabulary for item in items if has_tree(item.vocabulary)}
    others = [code_and_value(item) for item in items if not has_tree(item.vocabulary)]
    ids = concepts_by_code(cdm, [code for code, _ in others]).concept_id.tolist()
    return concept_details(cdm, [NO_CONCEPT, *ids, *(value for _, value in others if value)], trees)


def _as_stated(items: Iterable[Item]) -> pd.DataFrame:
    rows = {
        item.concept_id: {"concept_name": item.name, "vocabulary_id": item.vocabulary, "concept_code": item.code}
        for item in items
        if item.concept_id
    }
    return pd.DataFrame.from_dict(rows, orient="index").reindex(columns=DETAILS, fill_value="").astype("str")
