"""Each group as an ATLAS concept set, and as a cohort of the days on which a person has one of its codes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.tables import DRUGS
from ohdsi_rarefeat.cohorts.atlas.export import every_day_with
from ohdsi_rarefeat.cohorts.atlas.groups import Json, none
from ohdsi_rarefeat.cohorts.atlas.records import KINDS, CriteriaWriter
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.exports.atlas_concepts import NO_CONCEPT, ItemConcepts, code_and_value
from ohdsi_rarefeat.exports.cohort_files import ExportedCohort, cohort_files
from ohdsi_rarefeat.exports.equivalents import TRANSLATION_NOTE
from ohdsi_rarefeat.exports.groups import Columns, Days, Group, GroupList
from ohdsi_rarefeat.features.atc import ATC
from ohdsi_rarefeat.features.coding import TABLES_OF_BLOCK
from ohdsi_rarefeat.features.covariates.history import TABLES_WITH_NUMBERS
from ohdsi_rarefeat.results.csv_files import to_csv

FIRST_COHORT_ID = 1001
"""The ids below it are left to a study's targets and outcomes."""
MAX_COHORTS = 2_000
_OBSERVATIONS = "observation"
_OUTSIDE_OBSERVATION = "ATLAS leaves out records that lie outside every observation period. rarefeat counts them."


@dataclass(frozen=True)
class _Placed:
    """What one group finds in one window."""

    listed: GroupList
    group: Group
    days: Days
    expression: Expression


def atlas_files(lists: Sequence[GroupList], cdm: Cdm | None) -> tuple[dict[str, bytes], list[str]]:
    """The concept sets and cohorts of all these groups, and the notes on them."""
    placed = [
        _Placed(listed, group, days, expression)
        for listed in lists
        for group in listed.groups
        for days, expression in listed.columns.by_window(group.expression)
    ]
    if len(placed) > MAX_COHORTS:
        raise InputError(f"That would be over {MAX_COHORTS:,} cohorts. Name a smaller selection with --only.")
    concepts = ItemConcepts([item for each in placed for item in each.expression.items], cdm)
    files = {}
    cohorts = []
    for cohort_id, each in enumerate(placed, FIRST_COHORT_ID):
        writer = _GroupWriter(each, concepts)
        cohorts.append(writer.cohort(cohort_id))
        files[f"concept_sets/{cohort_id}.json"] = json.dumps({"items": writer.own_items}, indent=2).encode()
    files |= cohort_files(cohorts) | {"groups.csv": to_csv(_listing(placed))}
    return files, [_OUTSIDE_OBSERVATION, TRANSLATION_NOTE, *(limit for cohort in cohorts for limit in cohort.limits)]


def _listing(placed: Sequence[_Placed]) -> pd.DataFrame:
    rows = [
        (cohort_id, each.listed.name, each.group.number, each.group.name, *each.days)
        for cohort_id, each in enumerate(placed, FIRST_COHORT_ID)
    ]
    return pd.DataFrame(rows, columns=["cohort_id", "source", "group_id", "group_name", "first_day", "last_day"])


class _GroupWriter:
    """Writes one cohort. Afterwards, `own_items` are those of the group's concept set."""

    def __init__(self, placed: _Placed, concepts: ItemConcepts) -> None:
        self.placed = placed
        self.concepts = concepts
        self.columns: Columns = placed.listed.columns
        self.settings = self.columns.settings
        self.name = f"{placed.listed.name} {placed.group.number}: {placed.group.name}"
        self.tables = list(dict.fromkeys(table for block in self.settings.blocks for table in TABLES_OF_BLOCK[block]))
        self.limits: list[str] = []
        self.writer = CriteriaWriter(concepts.vocabulary, self.limits)
        self.own_items: list[Json] = []

    def cohort(self, cohort_id: int) -> ExportedCohort:
        criteria = [self._in_visits(each) for each in self._criteria()]
        if not criteria:
            criteria = self.writer.by_standard(self.name, [], self.tables[:1])
        self.limits += self._limits()
        definition = every_day_with(criteria, self.writer.concept_sets)
        logic = f"Each day with a code of the group. rarefeat counts {self.placed.days} from the index date."
        return ExportedCohort.compiled(cohort_id, self.name[:255], logic, definition, self.limits)

    def _criteria(self) -> Iterator[Json]:
        items = self.placed.expression.items
        valued = [item for item in items if code_and_value(item)[1]]
        in_trees = [item for item in items if self.columns.follows_tree(item)]
        others = [item for item in items if item not in valued and item not in in_trees]
        yield from self._by_tree(Expression(tuple(in_trees)))
        yield from self._by_drug_class([item for item in in_trees if item.vocabulary == ATC])
        if any(not item.excluded for item in others):
            is_by_source = self.columns.study.codes == "source" and self.settings.blocks != ("atc",)
            yield from self._by_other_source(others) if is_by_source else self._by_standard(others, self.tables)
        # To exclude a value takes nobody out of a group, since its records also count as their concept alone.
        for item in Expression(tuple(valued)).included:
            yield from self._by_value(item)

    def _by_tree(self, expression: Expression) -> Iterator[Json]:
        excluded = {concept for item in expression.excluded for concept in self.concepts.in_tree(item)}
        included = (concept for item in expression.included for concept in self.concepts.in_tree(item))
        items = self.concepts.vocabulary.items(concept for concept in included if concept not in excluded)
        self.own_items += [item for item in items if item["concept"]["VOCABULARY_ID"] != ATC]
        yield from self.writer.by_source(self.name, items, self.tables)

    def _by_drug_class(self, classes: Sequence[Item]) -> Iterator[Json]:
        """A drug whose source is no ATC code lies under its classes in concept_ancestor."""
        reach_drugs = [item for item in classes if item.with_descendants or "atc" in self.settings.blocks]
        if any(not item.excluded for item in reach_drugs):
            self.limits.append(
                "ATLAS puts a drug into every ATC class above it. rarefeat keeps to the class that its source gives."
            )
            yield from self._by_standard(reach_drugs, [DRUGS])

    def _by_standard(self, items: Sequence[Item], tables: Sequence[str]) -> list[Json]:
        listed = self._set_items(items)
        self.own_items += listed
        return self.writer.by_standard(self.name, listed, tables)

    def _by_other_source(self, items: Sequence[Item]) -> Iterator[Json]:
        """A record is known by its standard concept only if it has no source concept, or one without a tree."""
        listed = self._set_items(items)
        self.own_items += listed
        without_source = self.writer.add_set("No source concept", self.concepts.vocabulary.items([NO_CONCEPT]))
        standard = self.writer.add_set(self.name, listed)
        for kind, column in map(KINDS.__getitem__, self.tables):
            yield {kind: {"CodesetId": standard, column: without_source}}
        branches = [item for item in items if item.with_descendants and not item.excluded]
        with_trees = (concept for item in branches for concept in self.concepts.tree_codes_mapped_under(item))
        mapped = [item | {"includeMapped": item["includeDescendants"]} for item in listed]
        sources = self.writer.add_set(
            f"{self.name} (other source codes)", mapped + self.concepts.vocabulary.items(with_trees, excluded=True)
        )
        yield from ({kind: {column: sources}} for kind, column in map(KINDS.__getitem__, self.tables))
        if _OBSERVATIONS in self.tables:
            yield from self._by_context(items)

    def _by_context(self, items: Sequence[Item]) -> Iterator[Json]:
        """A record of family history or the like is known by that concept, unless its ICD code says the same.

        A criterion cannot rule out source concepts, so it asks that the day has no record with such a code.
        """
        contexts = [item for item in items if self.concepts.is_context(item)]
        included = [item for item in contexts if not item.excluded]
        if not included:
            return
        filters: Json = {"CodesetId": self.writer.add_set(f"{self.name} (context)", self._set_items(contexts))}
        if agreeing := [concept for item in included for concept in self.concepts.tree_codes_mapped_under(item)]:
            codes = self.writer.add_set("Codes that say the context", self.concepts.vocabulary.items(agreeing))
            filters["CorrelatedCriteria"] = none([{"Observation": filters | {"ObservationSourceConcept": codes}}], 0, 0)
            self.limits.append(f"ATLAS passes over a record of {self.name} on a day whose ICD code says the same.")
        yield {"Observation": filters}

    def _by_value(self, item: Item) -> Iterator[Json]:
        value = self.concepts.vocabulary.concept(code_and_value(item)[1] or NO_CONCEPT)
        codeset = self.writer.add_set(item.name or item.code, self._set_items([item]))
        self.limits.append(f"A concept set cannot hold a value, so only the cohort of {self.name} has {item.code}.")
        for table in self.tables:
            if table in TABLES_WITH_NUMBERS:
                yield {KINDS[table][0]: {"CodesetId": codeset, "ValueAsConcept": [value]}}

    def _set_items(self, items: Sequence[Item]) -> list[Json]:
        return [
            listed
            for item in items
            for listed in self.concepts.vocabulary.items(
                self.concepts.of_code(item),
                descendants=item.vocabulary == ATC or (item.with_descendants and not code_and_value(item)[1]),
                excluded=item.excluded,
            )
        ]

    def _in_visits(self, criterion: Json) -> Json:
        if not self.settings.visits:
            return criterion
        kinds = [
            self.concepts.vocabulary.concept(each) for each in self.concepts.with_descendants(self.settings.visits)
        ]
        return {kind: filters | {"VisitType": kinds} for kind, filters in criterion.items()}

    def _is_known(self, item: Item) -> bool:
        return bool(self.concepts.in_tree(item) if self.columns.follows_tree(item) else self.concepts.of_code(item))

    def _limits(self) -> Iterator[str]:
        source = self.placed.listed.name
        if unknown := [str(item) for item in self.placed.expression.included if not self._is_known(item)]:
            yield f"The vocabulary lacks {first_few(unknown, 8)}, so {self.name} goes without."
        if self.columns.study.codes == "source":
            yield "ATLAS cannot read source values, so it misses the records that have a code but no source concept."
            yield "A concept set of source codes belongs in a criterion's source concept, as the cohorts have it."
        elif len(self.tables) > 1 and "diagnoses" in self.settings.blocks:
            yield f"Outside the condition table, {source} counts a diagnosis only with an ICD source. ATLAS counts all."
        if self.settings.except_visits:
            yield f"ATLAS cannot leave out kinds of visit, so the cohorts of {source} ignore `except_visits`."
        if self.settings.exclude:
            yield f"The cohorts of {source} keep the records of {', '.join(self.settings.exclude)}. rarefeat does not."
