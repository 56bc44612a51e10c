"""The tables and columns that a study reads, and the names under which the queries know them."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple


class Column(NamedTuple):
    name: str
    kind: Literal["id", "number", "date", "text"]
    required: bool = True


def _events(prefix: str, date: str, *, has_value: bool = False) -> dict[str, Column]:
    columns = {
        "person_id": Column("person_id", "id"),
        "event_date": Column(date, "date"),
        "concept_id": Column(f"{prefix}_concept_id", "id"),
        "source_concept_id": Column(f"{prefix}_source_concept_id", "id", required=False),
        "source_value": Column(f"{prefix}_source_value", "text", required=False),
        "visit_occurrence_id": Column("visit_occurrence_id", "id", required=False),
    }
    if has_value:
        columns["value_concept_id"] = Column("value_as_concept_id", "id", required=False)
    return columns


def _named(*columns: Column) -> dict[str, Column]:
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
        Column("concept_id", "id"),
        Column("concept_name", "text"),
        Column("vocabulary_id", "text"),
        Column("concept_code", "text"),
        Column("concept_class_id", "text", required=False),
    ),
    "concept_ancestor": _named(Column("ancestor_concept_id", "id"), Column("descendant_concept_id", "id")),
    "vocabulary": _named(Column("vocabulary_id", "text"), Column("vocabulary_version", "text", required=False)),
}

TABLES = {
    **EVENT_TABLES,
    **VOCABULARY_TABLES,
    "person": _named(
        Column("person_id", "id"),
        Column("year_of_birth", "id"),
        Column("gender_concept_id", "id"),
        Column("race_concept_id", "id", required=False),
        Column("ethnicity_concept_id", "id", required=False),
    ),
    "observation_period": {
        "person_id": Column("person_id", "id"),
        "start_date": Column("observation_period_start_date", "date"),
        "end_date": Column("observation_period_end_date", "date"),
    },
    "death": _named(Column("person_id", "id"), Column("death_date", "date")),
    "visit_occurrence": _named(
        Column("visit_occurrence_id", "id"),
        Column("person_id", "id"),
        Column("visit_concept_id", "id"),
        Column("visit_end_date", "date"),
    )
    | {  # a visit as an event
        "event_date": Column("visit_start_date", "date", required=False),
        "concept_id": Column("visit_concept_id", "id"),
        "source_concept_id": Column("visit_source_concept_id", "id", required=False),
        "source_value": Column("visit_source_value", "text", required=False),
    },
    "cdm_source": _named(
        *(
            Column(name, "text", required=False)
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
        Column("concept_id_1", "id"), Column("concept_id_2", "id"), Column("relationship_id", "text")
    )
}

COHORT_TABLE = {
    "cohort_id": Column("cohort_definition_id", "id"),
    "person_id": Column("subject_id", "id"),
    "event_date": Column("cohort_start_date", "date"),
}
END_DATES = {
    CONDITIONS: "condition_end_date",
    PROCEDURES: "procedure_end_date",
    DRUGS: "drug_exposure_end_date",
    VISITS: "visit_end_date",
}


def with_end(columns: Mapping[str, Column], end_date: str) -> dict[str, Column]:
    """An event's columns, with start_date and end_date in place of event_date."""
    others = {alias: column for alias, column in columns.items() if alias != "event_date"}
    return others | {"start_date": columns["event_date"], "end_date": Column(end_date, "date", required=False)}


def value_column(table: str) -> str:
    """SQL for the value concept of a row in an event table's view."""
    return "value_concept_id" if "value_concept_id" in TABLES[table] else "0"


def are_unnamed(columns: Iterable[str]) -> bool:
    """DuckDB imports a CSV file without rows as column0, column1... with the header as its only row."""
    return all(re.fullmatch(r"column\d+", name) for name in columns)
