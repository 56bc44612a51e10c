"""A study's concept sets, written the way ATLAS writes them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ohdsi_rarefeat.cdm.concept_details import DETAILS, concept_details
from ohdsi_rarefeat.cdm.contexts import BARE_CONTEXTS
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cohorts.code_lists import covered, matched, patterns_of, read_codes
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.cohorts.steps import GENDER_CONCEPTS
from ohdsi_rarefeat.core.codes import has_tree
from ohdsi_rarefeat.core.codes.patterns import CodePattern

_STANDING = {"S": "Standard", "C": "Classification", "N": "Non-Standard"}


class Vocabulary:
    """The concepts that some concept sets can name. Without a database it knows none."""

    def __init__(self, sets: Mapping[str, ConceptSet], cdm: Cdm | None) -> None:
        ids = {concept for each in sets.values() for concept in each.listed_concepts}
        # Whole vocabularies are read, so that the export holds the sub-codes that only other sites use.
        names = {name for each in read_codes(sets).values() for pattern in each for name in pattern.vocabularies}
        self.concepts = concept_details(cdm, ids.union(BARE_CONTEXTS, GENDER_CONCEPTS.values()), names)
        self.has_database = cdm is not None
        self._rows = self.concepts.to_dict("index")

    def learn(self, concepts: pd.DataFrame) -> None:
        """Add rows like those of `concept_details`."""
        new = concepts[~concepts.index.isin(self.concepts.index)]
        self.concepts = pd.concat([self.concepts, new])
        self._rows |= new.to_dict("index")

    def standard_items(self, concept_set: ConceptSet) -> list[dict[str, Any]]:
        """What a row's standard concept is compared with. Some codes, such as CPT4's, are standard concepts."""
        patterns = patterns_of(concept_set)
        under = self._under(patterns)
        is_named = under.concept_code.isin({pattern.code for pattern in patterns if not pattern.last})
        drug_ranges = [pattern for pattern in patterns if pattern.last and pattern.vocabulary == "ATC"]
        coded = [*under.index[is_named], *self._under(drug_ranges).index]
        return [
            *self.items([*concept_set.concepts, *coded], descendants=True),
            *self.items(concept_set.exact_concepts),
            *self.items(concept_set.excluded_concepts, descendants=True, excluded=True),
            *self.items(concept_set.excluded_exact_concepts, excluded=True),
        ]

    def source_items(self, concept_set: ConceptSet) -> list[dict[str, Any]]:
        """The codes and each of their sub-codes, since concept_ancestor does not hold ICD's."""
        excluded = self._under(self.excluded_codes(concept_set)).index
        return self.items(self._under(patterns_of(concept_set)).index.difference(excluded, sort=False))

    def excluded_codes(self, concept_set: ConceptSet) -> list[CodePattern]:
        """The ICD and ATC codes among the excluded concepts."""
        excluded = self.concepts[self.concepts.index.isin(concept_set.excluded_concepts)]
        keys = zip(excluded.vocabulary_id, excluded.concept_code, strict=True)
        return [CodePattern(name, code) for name, code in keys if has_tree(name)]

    def unknown_codes(self, concept_set: ConceptSet) -> list[str]:
        patterns = patterns_of(concept_set)
        known = matched(patterns, self.concepts.vocabulary_id, self.concepts.concept_code)
        return sorted(str(pattern) for pattern in patterns if pattern not in known)

    def _under(self, patterns: Sequence[CodePattern]) -> pd.DataFrame:
        found = self.concepts[covered(patterns, self.concepts.vocabulary_id, self.concepts.concept_code)]
        return found.sort_values(["vocabulary_id", "concept_code"], kind="stable")

    def items(self, ids: Iterable[int], *, descendants: bool = False, excluded: bool = False) -> list[dict[str, Any]]:
        flags = {"isExcluded": excluded, "includeDescendants": descendants, "includeMapped": False}
        return [{"concept": self.concept(int(each)), **flags} for each in dict.fromkeys(ids)]

    def concept(self, concept_id: int) -> dict[str, Any]:
        unknown = dict.fromkeys(DETAILS, "") | {"concept_name": f"Concept {concept_id}", "standard_concept": "S"}
        row = self._rows.get(concept_id, unknown)
        standing = row["standard_concept"] or "N"
        return {
            "CONCEPT_ID": concept_id,
            **{name.upper(): row[name] for name in DETAILS},
            "STANDARD_CONCEPT": standing,
            "STANDARD_CONCEPT_CAPTION": _STANDING.get(standing, "Unknown"),
            "INVALID_REASON": row["invalid_reason"] or "V",
            "INVALID_REASON_CAPTION": "Invalid" if row["invalid_reason"] else "Valid",
        }
