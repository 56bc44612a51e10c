"""The site check's row for each concept set: what it names, what it matches, and what is amiss with its concepts."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.concept_details import concept_details
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.code_lists import is_unlisted_icd, patterns_of
from ohdsi_rarefeat.cohorts.concept_sets import TABLES_OF_DOMAIN, ResolvedSet, with_standard_concepts
from ohdsi_rarefeat.cohorts.leading_matches import leading_matches
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, code_tree, vocabulary_key
from ohdsi_rarefeat.core.codes.patterns import CodePattern
from ohdsi_rarefeat.study.check_table import Counts, Finding

if TYPE_CHECKING:
    from ohdsi_rarefeat.cohorts.atlas.contents import AtlasSet, Item

N_LISTED = 5
_DOMAIN_OF_TABLE = {
    "condition_occurrence": "Condition",
    "procedure_occurrence": "Procedure",
    "drug_exposure": "Drug",
    "observation": "Obs",  # as in Observation, and in a mixed domain such as Condition/Obs
    "measurement": "Meas",
    "visit_occurrence": "Visit",
}


class _Fault(NamedTuple):
    heading: str
    members: list[str]
    remedy: str


@dataclass(frozen=True)
class ConceptCheck:
    inventory: Inventory
    count: Counts
    loaded: Collection[str]
    """The vocabularies in the concept table."""

    def of_set(self, name: str, concept_set: ConceptSet, resolved: ResolvedSet, *, is_needed: bool) -> Finding:
        """For one of the study's own sets. Without rows, one that `is_needed` stops the run."""
        included = [*concept_set.concepts, *concept_set.exact_concepts]
        details = concept_details(self.inventory.cdm, {*concept_set.listed_concepts, *resolved.code_concepts})
        patterns = patterns_of(concept_set)
        names = [
            *_concept_names(details, included),
            *(_code_name(pattern, details) for pattern in patterns[: N_LISTED + 1]),
        ]
        faults = [
            *_absent_or_retired(details, concept_set.listed_concepts),
            _elsewhere(details, [*included, *sorted(resolved.code_concepts)], [concept_set.domain]),
            self._not_standard(details, included),
            self._unseen(resolved.unseen),
        ]
        finding = _finding(f"Concept set {name}", self._description(names, resolved), faults)
        if resolved.n_rows:
            return finding
        advice = (
            self._unread_vocabulary(patterns)
            or f"Add the concepts or codes that this site uses to concept_sets.{name}."
        )
        return finding._replace(
            status="problem" if is_needed else "warning", remedy=f"{finding.remedy} {advice}".strip()
        )

    def of_atlas_set(self, atlas_set: "AtlasSet") -> Finding:
        """For a set of an ATLAS cohort. Its rows are counted where only its standard concepts matter."""
        listed = [item.concept_id for item in atlas_set.items]
        included = [item.concept_id for item in atlas_set.items if not item.is_excluded]
        details = concept_details(self.inventory.cdm, listed)
        faults = [*_absent_or_retired(details, listed)]
        resolved = None
        if atlas_set.domains and not any(item.has_mapped for item in atlas_set.items):
            faults += [_elsewhere(details, included, atlas_set.domains), self._not_standard(details, included)]
            resolved = with_standard_concepts(self._ids(atlas_set.items), atlas_set.domains, self.inventory)
        text = self._description(_concept_names(details, included), resolved)
        finding = _finding(f"ATLAS set {atlas_set.name}", text, faults)
        if resolved and not resolved.n_rows:
            remedy = f"{finding.remedy} In ATLAS, add the concepts that this site uses.".strip()
            return finding._replace(status="warning", remedy=remedy)
        return finding

    def _ids(self, items: Sequence["Item"]) -> set[int]:
        pairs = vocabulary.descendants(self.inventory.cdm, (item.concept_id for item in items if item.has_descendants))

        def with_descendants(chosen: list["Item"]) -> set[int]:
            below = pairs.descendant[pairs.ancestor.isin([item.concept_id for item in chosen if item.has_descendants])]
            return {item.concept_id for item in chosen} | set(below.tolist())

        excluded = with_descendants([item for item in items if item.is_excluded])
        return with_descendants([item for item in items if not item.is_excluded]) - excluded

    def _description(self, names: list[str], resolved: ResolvedSet | None) -> list[str]:
        lines = [f"Names: {_some(names)}"] if names else []
        if resolved is None:
            return lines
        n_concepts = len(resolved.concept_ids)
        lines.insert(0, f"{n_concepts:,} concept{'s' * (n_concepts != 1)}, {self.count.rows(resolved.n_rows)}")
        if matches := leading_matches(self.inventory.cdm, resolved, self.count.gate.min_cell_count):
            labels = [_label(f"{each.vocabulary} {each.code}", each.name, each.vocabulary) for each in matches]
            lines.append(f"Leading matches: {_some(labels)}")
        return lines

    def _not_standard(self, details: pd.DataFrame, ids: Iterable[int]) -> _Fault:
        is_stated = self.inventory.cdm.catalog.has("concept", "standard_concept")
        found = details[(details.standard_concept == "") & (details.invalid_reason == "") & is_stated]
        remedy = "A concept that is not standard has no descendants: use the one that it maps to."
        return _Fault("Not standard", _concept_names(found, ids), remedy)

    def _unseen(self, unseen: Iterable[CodePattern]) -> _Fault:
        """Where a whole vocabulary is missing, the row on vocabularies says so."""
        loaded = set(map(vocabulary_key, self.loaded))
        codes = [str(each) for each in unseen if is_unlisted_icd(each) or vocabulary_key(each.vocabulary) in loaded]
        return _Fault("Unknown codes", codes, "Correct the unknown codes, unless other sites use them.")

    def _unread_vocabulary(self, patterns: Iterable[CodePattern]) -> str | None:
        diagnoses = [each for each in patterns if each.vocabulary in ICD_DIAGNOSES]
        read = self.inventory.diagnosis_vocabularies
        if diagnoses and not any(each.applies_to(name) for each in diagnoses for name in read):
            wanted = diagnoses[0].vocabulary
            return f"Source values are read only as {' and '.join(read)}: name {wanted} in source_vocabularies."
        return None


def _absent_or_retired(details: pd.DataFrame, ids: Sequence[int]) -> Iterator[_Fault]:
    absent = [str(concept) for concept in dict.fromkeys(ids) if concept not in details.index]
    yield _Fault("Not in the vocabulary", absent, "Check the absent ids in Athena, or load a newer vocabulary.")
    retired = _concept_names(details[details.invalid_reason != ""], ids)
    yield _Fault("Retired", retired, "A retired concept has no descendants: add the one that replaced it in Athena.")


def _elsewhere(details: pd.DataFrame, ids: Iterable[int], domains: Iterable[str]) -> _Fault:
    """The concepts whose rows the vocabulary sends to a table in which the set does not look."""
    searched = [_DOMAIN_OF_TABLE.get(table, "") for domain in domains for table in TABLES_OF_DOMAIN[domain]]
    found = details[(details.domain_id != "") & ~details.domain_id.str.contains("|".join(searched))]
    names = [
        f"{_concept_names(found, [concept])[0]} [{found.domain_id[concept]}]"
        for concept in dict.fromkeys(ids)
        if concept in found.index
    ]
    return _Fault(
        "In another domain", names, "Rows of another domain lie in another table: change the domain, or the concept."
    )


def _finding(item: str, lines: list[str], faults: Iterable[_Fault]) -> Finding:
    faults = [fault for fault in faults if fault.members]
    text = "\n".join([*lines, *(f"{fault.heading}: {_some(fault.members)}" for fault in faults)])
    return Finding(item, "warning" if faults else "ok", text, " ".join(fault.remedy for fault in faults))


def _concept_names(details: pd.DataFrame, ids: Iterable[int]) -> list[str]:
    """Of those among the ids that `details` has."""
    known = (concept for concept in dict.fromkeys(ids) if concept in details.index)
    return [_label(str(concept), details.concept_name[concept], details.vocabulary_id[concept]) for concept in known]


def _code_name(pattern: CodePattern, details: pd.DataFrame) -> str:
    if pattern.last:
        return str(pattern)
    own = details.concept_name[(details.vocabulary_id == pattern.vocabulary) & (details.concept_code == pattern.code)]
    name = own.iloc[0] if len(own) else code_tree(pattern.vocabulary).name(pattern.code)
    return _label(str(pattern), name, pattern.vocabulary)


def _label(code: str, name: str, vocabulary_id: str) -> str:
    """People send the check on, so it leaves out the names that need a licence."""
    return code if vocabulary_id in vocabulary.LICENSED or code.endswith(name) else f"{code} ({name})"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:N_LISTED]) + (" and more" if len(names) > N_LISTED else "")
