"""Writes the ATLAS criteria that find the records of a study's concept sets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ohdsi_rarefeat.cdm.contexts import CONTEXTS
from ohdsi_rarefeat.cdm.tables import CONDITIONS, DRUGS, PROCEDURES, VISITS
from ohdsi_rarefeat.cohorts.atlas.concept_sets import Vocabulary
from ohdsi_rarefeat.cohorts.atlas.groups import Json, none
from ohdsi_rarefeat.cohorts.concept_sets import TABLES_OF_DOMAIN
from ohdsi_rarefeat.cohorts.events import EventSources
from ohdsi_rarefeat.cohorts.settings import DEATH

# By table, ATLAS's name for its records and for their source concept.
KINDS = {
    CONDITIONS: ("ConditionOccurrence", "ConditionSourceConcept"),
    PROCEDURES: ("ProcedureOccurrence", "ProcedureSourceConcept"),
    DRUGS: ("DrugExposure", "DrugSourceConcept"),
    "observation": ("Observation", "ObservationSourceConcept"),
    "measurement": ("Measurement", "MeasurementSourceConcept"),
    VISITS: ("VisitOccurrence", "VisitSourceConcept"),
}
_CONTEXT_LIMIT = (
    "Like the study, ATLAS passes over a disease's code on a record of family history, past history, suspicion or "
    "exclusion. It does so only in the observation table, and there for the code's whole day."
)


class CriteriaWriter:
    """Collects one definition's `concept_sets`, and in `limits` the ways in which they differ from the study's."""

    def __init__(self, vocabulary: Vocabulary, limits: list[str]) -> None:
        self.vocabulary = vocabulary
        self.limits = limits
        self.concept_sets: list[Json] = []

    def add_set(self, name: str, items: list[Json]) -> int:
        """The id of a concept set with these items. Sets with the same items are written once."""
        for each in self.concept_sets:
            if items and each["expression"]["items"] == items:
                return int(each["id"])
        self.concept_sets.append({"id": len(self.concept_sets), "name": name[:255], "expression": {"items": items}})
        return len(self.concept_sets) - 1

    def by_standard(self, name: str, items: list[Json], tables: Sequence[str]) -> list[Json]:
        """Criteria for the records whose standard concept is among the items."""
        codeset = self.add_set(name, items)
        return [{KINDS[table][0]: {"CodesetId": codeset}} for table in tables]

    def by_source(self, label: str, items: list[Json], tables: Sequence[str]) -> Iterator[Json]:
        """Criteria for the records whose source concept is among the items."""
        if not items:
            return
        name = f"{label} (source codes)"
        codeset = self.add_set(name, items)
        for kind, column in (KINDS[table] for table in tables):
            filters: Json = {column: codeset}
            if kind == "Observation":  # the domain of history and the other contexts
                filters["CorrelatedCriteria"] = none(list(self._contradictions(name, items)), 0, 0)
                self.limits.append(_CONTEXT_LIMIT)
            yield {kind: filters}

    def _contradictions(self, name: str, items: list[Json]) -> Iterator[Json]:
        """Criteria for the observations that carry one of these codes in a context that the code does not mean.

        A criterion cannot rule out standard concepts, so the caller asks that the day has no such observation.
        """
        by_contexts = defaultdict(list)
        for item in items:
            code = [item["concept"][key] for key in ("VOCABULARY_ID", "CONCEPT_CODE", "CONCEPT_NAME")]
            concepts = tuple(
                each for context in CONTEXTS if not context.is_meant_by(*code) for each in context.concepts
            )
            by_contexts[concepts].append(item)
        for concepts, alike in by_contexts.items():
            contexts = self.add_set("Not the disease itself", self.vocabulary.items(concepts, descendants=True))
            yield {"Observation": {"CodesetId": contexts, "ObservationSourceConcept": self.add_set(name, alike)}}


class RecordWriter(CriteriaWriter):
    """Writes the criteria of a study's concept sets, by their names."""

    def __init__(self, sources: EventSources, vocabulary: Vocabulary, limits: list[str]) -> None:
        super().__init__(vocabulary, limits)
        self.sources = sources
        self._criteria: dict[str, list[Json]] = {DEATH: [{"Death": {}}]}

    def criteria(self, event: str) -> list[Json]:
        """Criteria of which a record of the event meets at least one."""
        if event not in self._criteria:
            concept_set = self.sources.sets[event]
            label = self.sources.label(event)
            tables = TABLES_OF_DOMAIN[concept_set.domain]
            standard = self.vocabulary.standard_items(concept_set)
            source = self.vocabulary.source_items(concept_set)
            self._criteria[event] = [*self.by_standard(label, standard, tables), *self.by_source(label, source, tables)]
            self.limits += self._code_limits(event, is_empty=not (standard or source))
        return self._criteria[event]

    def _code_limits(self, event: str, *, is_empty: bool) -> Iterator[str]:
        concept_set = self.sources.sets[event]
        label = self.sources.label(event)
        if any(concept_set.codes.values()):
            if not self.vocabulary.has_database:
                yield f"Only the standard concepts of {label} are included: no database resolved its codes (--cdm)."
            elif unknown := self.vocabulary.unknown_codes(concept_set):
                yield f"These codes of {label} are left out, since the vocabulary lacks them: {', '.join(unknown)}."
            yield f"ATLAS cannot read source values, so it misses records of {label} that have no concept."
        if excluded := ", ".join(map(str, self.vocabulary.excluded_codes(concept_set))):
            yield f"ATLAS keeps the records of {excluded} in {label} where their standard concept matches."
        if is_empty:
            yield f"No concept is left for {label}, so ATLAS finds no record of it."
