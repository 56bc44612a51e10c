import re

import duckdb
import pytest
import sqlglot
from sqlglot import exp

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.study.queries import queries
from tests.support.atlas import definition, rule
from tests.support.emulation import READ_AS

RICH = {
    "format_version": 2,
    "concept_sets": {
        "stay": {"domain": "visit", "concepts": [9201]},
        "gout": {"codes": {"ICD10CM": ["M10"]}},
        "weight": {"domain": "measurement", "concepts": [1]},
    },
    "cohort": {"entry": "stay", "index": "end", "sample": 60, "exclude": [{"event": "stay", "at_least": 4}]},
    "outcome": {"event": "gout", "risk_window_end": 30},
    "datasets": {
        "records": {
            "record_days": 30,
            "visits": [9201],
            "covariates": ["visit_count", {"name": "weight", "measurement": "weight"}],
        }
    },
    "analyses": [{"selection": "risk_score"}],
}
WITH_COHORTS = {
    "cohort.entry": {
        "atlas": definition(
            InclusionRules=[{"expression": rule({"Death": {"Age": {"Op": "gt", "Value": 50}}})}],
            EndStrategy={"CustomEra": {"DrugCodesetId": 1, "GapDays": 30, "Offset": 0}},
        )
    },
    "outcome.event": {"table": "results.cohort", "id": 4},
}


def parsed(script, dialect):
    return [each for each in sqlglot.parse(script, read=READ_AS[dialect]) if not isinstance(each, exp.Semicolon)]


@pytest.mark.parametrize("dialect", READ_AS)
def test_each_translation_parses_and_only_reads(dialect):
    script = queries(RICH, dialect, cdm_schema="omop.cdm", vocabulary_schema="vocab")
    statements = parsed(script, dialect)
    assert len(statements) == len(re.findall(r"(?m)^-- \d+\. [A-Z]", script)) > 10
    for statement in statements:
        assert isinstance(statement, exp.Query | exp.Describe) or statement.sql().split("*/")[-1].strip().startswith(
            "SHOW"
        )
        assert not statement.find(exp.Into) or " INTO #rarefeat_" in statement.sql("tsql")
    tables = {(t.db, t.name) for statement in statements for t in statement.find_all(exp.Table)}
    assert {("cdm", "person"), ("cdm", "measurement"), ("vocab", "concept_ancestor")} <= tables
    assert "No database was read" in script
    assert READ_AS[dialect] == "tsql" or not re.search(r"DATEFROMPARTS|COUNT_BIG|@", script)


@pytest.mark.parametrize("dialect", ["bigquery", "oracle"])
def test_an_atlas_cohort_is_refused_without_temporary_tables(dialect):
    with pytest.raises(InputError, match="name its cohort table"):
        queries(rf.load_study("mci_ad", WITH_COHORTS), dialect)


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql", "spark", "sql server", "synapse", "redshift", "snowflake"])
def test_an_atlas_cohort_makes_only_temporary_things(dialect):
    script = queries(rf.load_study("mci_ad", WITH_COHORTS), dialect)
    statements = parsed(script, dialect)
    made = [each for each in statements if each.find(exp.Create, exp.Into)]
    assert len(made) == (12 if READ_AS[dialect] == "tsql" else 10)
    for statement in made:
        assert statement.find(exp.TemporaryProperty) or " INTO #rarefeat_" in statement.sql("tsql")
    assert not any(each.find(exp.Insert, exp.Delete, exp.Update, exp.TruncateTable) for each in statements)
    assert all("rarefeat_" in each.sql() for each in statements if isinstance(each, exp.Drop))
    assert "FROM results.cohort" in script


def test_the_example_queries_run(simulated_cdm):
    study = rf.load_study(
        "cad_mortality",
        {"concept_sets.catheterisation.concepts": [317576], "concept_sets.catheterisation.domain": "condition"},
    )
    with duckdb.connect(simulated_cdm, read_only=True) as database:
        statements = database.extract_statements(queries(study, "duckdb", cdm_schema="main"))
        found = {each.query: database.execute(each).fetchone() for each in statements}
    about_members = [row for sql, row in found.items() if "WITH matches" in sql]
    assert len(about_members) == 5  # the cohort, its follow-up and three data sets
    assert all(about_members)


def test_with_a_database_they_are_what_a_run_sends(simulated_cdm, monkeypatch):
    with rf.connect(simulated_cdm) as cdm:
        script = queries("mci_ad", cdm=cdm)
        sent, batches = [], cdm.engine.batches
        monkeypatch.setattr(cdm.engine, "batches", lambda sql, schema: sent.append(sql) or batches(sql, schema))
        rf.extract("mci_ad", cdm)
    assert len(sent) > 5
    assert all(f"\n{sql};" in script for sql in sent)
    assert "exact statements for this database" in script


def test_an_empty_cohort_ends_the_script(postgres, simulated_schema):
    with rf.connect(postgres.url, cdm_schema=simulated_schema) as cdm:
        script = queries(rf.load_study("mci_ad", {"cohort.min_age": 149}), "postgres", cdm=cdm)
        with pytest.raises(InputError, match="speaks postgresql"):
            queries("mci_ad", "snowflake", cdm=cdm)
    assert "-- A run stops here. The cohort is empty" in script
    assert postgres.password not in script


def test_a_name_that_bigquery_cannot_quote_is_refused():
    with pytest.raises(InputError, match="cannot be a name"):
        queries("mci_ad", "bigquery", cdm_schema="a`b")


@pytest.mark.parametrize("dialect", [name for name in READ_AS if name != "bigquery"])
def test_an_odd_schema_name_stays_a_name(dialect):
    schema = 'my "cdm"]`; x'
    [query] = parsed(Catalog.assumed(Dialect.named(dialect), schema, schema).sql("faults"), dialect)
    assert {table.db for table in query.find_all(exp.Table) if table.name == "person"} == {schema}


@pytest.mark.parametrize(("dialect", "message"), [("mysql", "no translation"), (None, "Name the SQL dialect")])
def test_a_dialect_that_cannot_be_translated_is_refused(dialect, message):
    with pytest.raises(InputError, match=message):
        queries("mci_ad", dialect)
