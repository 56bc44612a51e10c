"""ATLAS cohorts as sorted pairs of person and start day, counted from 1970."""

import shutil

import duckdb
from circe import sqlrender

from ohdsi_rarefeat.cdm.database import layout
from ohdsi_rarefeat.cohorts.atlas.runner import generate


def start_dates(definition, cdm):
    """By our own runner."""
    days = "SELECT person_id, DATEDIFF(DAY, DATEFROMPARTS(1970, 1, 1), CAST(start_date AS DATE)) FROM @cohort c"
    rows = cdm.frame(cdm.catalog.dialect.fill(days, cohort=generate(definition, cdm)), layout(person=int, day=int))
    return sorted(zip(rows.person.tolist(), rows.day.tolist(), strict=True))


def run_as_atlas(script, path):
    """By Circe's whole script, rendered and translated by SqlRender alone, which fills a cohort table."""
    schemas = {"cdm_database_schema": "cdm", "vocabulary_database_schema": "cdm", "target_database_schema": "main"}
    sql = sqlrender.render(script, **schemas, target_cohort_table="made", target_cohort_id=1)
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(f"ATTACH '{path}' AS cdm (READ_ONLY); CREATE TABLE made AS FROM cdm.cohort LIMIT 0")
        database.execute(sqlrender.translate(sql, "duckdb"))
        return sorted(database.sql("SELECT subject_id, cohort_start_date - DATE '1970-01-01' FROM made").fetchall())


def changed(source, path, *statements):
    """A copy of a DuckDB file, on which some SQL has been run."""
    shutil.copy(source, path)
    with duckdb.connect(path) as database:
        for statement in statements:
            database.execute(statement)
    return path


def definition(*criteria, concepts=(378419,), **more):
    """Every record that meets any of the criteria. Concept set 1 is `concepts` with their descendants."""
    items = [{"concept": {"CONCEPT_ID": concept}, "includeDescendants": True} for concept in concepts]
    return {
        "ConceptSets": [{"id": 1, "name": "Set", "expression": {"items": items}}],
        "PrimaryCriteria": {
            "CriteriaList": list(criteria) or [{"ConditionOccurrence": {"CodesetId": 1}}],
            "ObservationWindow": {"PriorDays": 0, "PostDays": 0},
            "PrimaryCriteriaLimit": {"Type": "All"},
        },
        "QualifiedLimit": {"Type": "All"},
        "ExpressionLimit": {"Type": "All"},
        "EndStrategy": {"DateOffset": {"DateField": "StartDate", "Offset": 0}},
    } | more


def rule(criterion, first=-365, **more):
    """A group that asks for a record from `first` days before the index to the index."""
    window = {"Start": {"Days": -first, "Coeff": -1}, "End": {"Days": 0, "Coeff": 1}}
    counted = {"Criteria": criterion, "StartWindow": window, "Occurrence": {"Type": 2, "Count": 1}}
    return {"Type": "ALL", "CriteriaList": [counted | more]}
