"""The tables and columns that a study reads, and the names under which the queries know them."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple


class CdmColumn(NamedTuple):
    """A column that the queries read."""

    name: str
    kind: Literal["id", "number", "date", "text"]
    required: bool = True


def _events(prefix: str, date: str, *, has_value: bool = False) -> dict[str, CdmColumn]:
    columns = {
        "person_id": CdmColumn("person_id", "id"),
        "event_date": CdmColumn(date, "date"),
        "concept_id": CdmColumn(f"{prefix}_concept_id", "id"),
        "source_concept_id": CdmColumn(f"{prefix}_source_concept_id", "id", required=False),
        "source_value": CdmColumn(f"{prefix}_source_value", "text", required=False),
        "visit_occurrence_id": CdmColumn("visit_occurrence_id", "id", required=False),
    }
    if has_value:
        columns["value_concept_id"] = CdmColumn("value_as_concept_id", "id", required=False)
    return columns


def _named(*columns: CdmColumn) -> dict[str, CdmColumn]:
    return {column.name: column for column in columns}


CONDITIONS = "condition_occurrence"
PROCEDURES = "procedure_occurrence"
DRUGS = "drug_exposure"
VISITS = "visit_occurrence"
EVENT_TABLES = {
    CONDITIONS: _events("condition", "condition_start_date"),
    "observation": _events("observation", "observation_date", has_value=True),
    PROCEDURES: _events("procedure", "procedure_date"),
    "measurement": _events("measurement", "measurement_date", has_value=True),
    DRUGS: _events("drug", "drug_exposure_start_date"),
}
# The vocabulary routes about one ICD code in seven out of the condition table.
DIAGNOSIS_TABLES = (CONDITIONS, "observation", PROCEDURES, "measurement")

VOCABULARY_TABLES = {
    "concept": _named(
        CdmColumn("concept_id", "id"),
        CdmColumn("concept_name", "text"),
        CdmColumn("vocabulary_id", "text"),
        CdmColumn("concept_code", "text"),
        CdmColumn("concept_class_id", "text", required=False),
    ),
    "concept_ancestor": _named(CdmColumn("ancestor_concept_id", "id"), CdmColumn("descendant_concept_id", "id")),
    "vocabulary": _named(CdmColumn("vocabulary_id", "text"), CdmColumn("vocabulary_version", "text", required=False)),
}

TABLES = {
    **EVENT_TABLES,
    **VOCABULARY_TABLES,
    "person": _named(
        CdmColumn("person_id", "id"),
        CdmColumn("year_of_birth", "id"),
        CdmColumn("gender_concept_id", "id"),
        CdmColumn("race_concept_id", "id", required=False),
        CdmColumn("ethnicity_concept_id", "id", required=False),
    ),
    "observation_period": {
        "person_id": CdmColumn("person_id", "id"),
        "start_date": CdmColumn("observation_period_start_date", "date"),
        "end_date": CdmColumn("observation_period_end_date", "date"),
    },
    "death": _named(CdmColumn("person_id", "id"), CdmColumn("death_date", "date")),
    "visit_occurrence": _named(
        CdmColumn("visit_occurrence_id", "id"),
        CdmColumn("person_id", "id"),
        CdmColumn("visit_concept_id", "id"),
        CdmColumn("visit_end_date", "date"),
    )
    | {  # a visit as an event
        "event_date": CdmColumn("visit_start_date", "date", required=False),
        "concept_id": CdmColumn("visit_concept_id", "id"),
        "source_concept_id": CdmColumn("visit_source_concept_id", "id", required=False),
        "source_value": CdmColumn("visit_source_value", "text", required=False),
    },
    "cdm_source": _named(
        *(
            CdmColumn(name, "text", required=False)
            for name in (
                "cdm_source_name",
                "cdm_source_abbreviation",
                "cdm_holder",
                "source_description",
                "source_release_date",
                "cdm_release_date",
                "cdm_version",
            )
        )
    ),
}
REQUIRED_TABLES = ("person", "observation_period")
# Looked for only when it is needed, which is seldom.
RELATIONSHIPS = {
    "concept_relationship": _named(
        CdmColumn("concept_id_1", "id"), CdmColumn("concept_id_2", "id"), CdmColumn("relationship_id", "text")
    )
}

COHORT_TABLE = {
    "cohort_id": CdmColumn("cohort_definition_id", "id"),
    "person_id": CdmColumn("subject_id", "id"),
    "event_date": CdmColumn("cohort_start_date", "date"),
}
END_DATES = {
    CONDITIONS: "condition_end_date",
    PROCEDURES: "procedure_end_date",
    DRUGS: "drug_exposure_end_date",
    VISITS: "visit_end_date",
}


def with_end(columns: Mapping[str, CdmColumn], end_date: str) -> dict[str, CdmColumn]:
    """An event's columns, with start_date and end_date in place of event_date."""
    others = {alias: column for alias, column in columns.items() if alias != "event_date"}
    return others | {"start_date": columns["event_date"], "end_date": CdmColumn(end_date, "date", required=False)}


def value_column(table: str) -> str:
    """SQL for the value concept of a row in an event table's view."""
    return "value_concept_id" if "value_concept_id" in TABLES[table] else "0"


def are_unnamed(columns: Iterable[str]) -> bool:
    """DuckDB imports a CSV file without rows as column0, column1... with the header as its only row."""
    return all(re.fullmatch(r"column\d+", name) for name in columns)
