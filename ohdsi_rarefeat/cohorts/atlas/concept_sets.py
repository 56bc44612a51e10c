"""A study's concept sets, written the way ATLAS writes them."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ohdsi_rarefeat.cdm.database import Cdm, layout
from ohdsi_rarefeat.cdm.dialect import any_of
from ohdsi_rarefeat.cdm.tables import VOCABULARY_TABLES, Column
from ohdsi_rarefeat.cohorts.concept_sets import has_code, spelled_codes
from ohdsi_rarefeat.cohorts.settings import ConceptSet

_DETAILS = ("domain_id", "standard_concept", "invalid_reason")
_COLUMNS = VOCABULARY_TABLES["concept"] | {name: Column(name, "text", required=False) for name in _DETAILS}
_TEXTS = [name for name, column in _COLUMNS.items() if column.kind == "text"]
_STANDING = {"S": "Standard", "C": "Classification", "N": "Non-Standard"}


class Vocabulary:
    """The concepts that some concept sets can name. Without a database it knows none."""

    def __init__(self, sets: Mapping[str, ConceptSet], cdm: Cdm | None) -> None:
        columns = layout(concept_id=int, **dict.fromkeys(_TEXTS, str))
        found = cdm.frame(_query(sets.values(), cdm), columns) if cdm else columns.empty_table().to_pandas()
        found = found.dropna(subset="concept_id").fillna(dict.fromkeys(_TEXTS, "")).sort_values(columns.names)
        self.concepts = found.drop_duplicates("concept_id").set_index("concept_id")
        self._as_spellings = pd.DataFrame(
            {
                "source_vocabulary": self.concepts.vocabulary_id,
                "source_code": self.concepts.concept_code,
                "source_value": "",
            }
        )

    def standard_items(self, concept_set: ConceptSet) -> list[dict[str, Any]]:
        """What a row's standard concept is compared with. Some codes, such as CPT4's, are standard concepts."""
        keys = pd.MultiIndex.from_arrays([self.concepts.vocabulary_id.str.upper(), self.concepts.concept_code])
        coded = self.concepts.index[keys.isin(spelled_codes(concept_set))]
        return [
            *self._items([*concept_set.concepts, *coded], descendants=True),
            *self._items(concept_set.exact_concepts),
            *self._items(concept_set.excluded_concepts, descendants=True, excluded=True),
        ]

    def source_items(self, concept_set: ConceptSet) -> list[dict[str, Any]]:
        """The codes and each of their sub-codes, since concept_ancestor does not hold ICD's."""
        return self._items(self._under_codes(concept_set).index)

    def unknown_codes(self, concept_set: ConceptSet) -> list[str]:
        found, codes = self._under_codes(concept_set), sorted(spelled_codes(concept_set))
        return [f"{name} {code}" for name, code in codes if not has_code(found, name, {code}).any()]

    def _under_codes(self, concept_set: ConceptSet) -> pd.DataFrame:
        codes, spellings = spelled_codes(concept_set), self._as_spellings
        matches = pd.Series(False, spellings.index)
        for name in {name for name, _ in codes}:
            matches |= has_code(spellings, name, {code for of, code in codes if of == name})
        return spellings[matches].sort_values(["source_vocabulary", "source_code"], kind="stable")

    def _items(self, ids: Iterable[int], *, descendants: bool = False, excluded: bool = False) -> list[dict[str, Any]]:
        flags = {"isExcluded": excluded, "includeDescendants": descendants, "includeMapped": False}
        return [{"concept": self._concept(int(each)), **flags} for each in dict.fromkeys(ids)]

    def _concept(self, concept_id: int) -> dict[str, Any]:
        unknown = dict.fromkeys(_TEXTS, "") | {"concept_name": f"Concept {concept_id}", "standard_concept": "S"}
        row = self.concepts.loc[concept_id].to_dict() if concept_id in self.concepts.index else unknown
        standing = row["standard_concept"] or "N"
        return {
            "CONCEPT_ID": concept_id,
            **{name.upper(): row[name] for name in _TEXTS},
            "STANDARD_CONCEPT": standing,
            "STANDARD_CONCEPT_CAPTION": _STANDING.get(standing, "Unknown"),
            "INVALID_REASON": row["invalid_reason"] or "V",
            "INVALID_REASON_CAPTION": "Invalid" if row["invalid_reason"] else "Valid",
        }


def _query(sets: Iterable[ConceptSet], cdm: Cdm) -> str:
    """Whole vocabularies are read, so that the export holds the sub-codes that only other sites use."""
    catalog, sets = cdm.catalog, list(sets)
    ids = {concept for each in sets for concept in (*each.concepts, *each.exact_concepts, *each.excluded_concepts)}
    vocabularies = {name.upper() for each in sets for name in each.codes}
    test = any_of(
        [catalog.dialect.among("concept_id", ids), catalog.dialect.among("UPPER(vocabulary_id)", vocabularies)]
    )
    rows = catalog.view("concept", _COLUMNS)
    return catalog.sql("concept_details", columns=", ".join(_TEXTS), rows=rows, test=test)
