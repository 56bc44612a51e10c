"""The Python side of the module, given the job that Strategus really handed over."""

import json
import os

import pandas as pd
import pytest
from sqlalchemy import make_url
from typer.testing import CliRunner

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cli import app
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError
from ohdsi_rarefeat.network.strategus import JOB_VARIABLE, Connection
from tests.support.tiny_cdm import TinyCdm

STUDY = {
    "concept_sets": {"gout": {"codes": {"ICD10CM": ["M10"]}}},
    "cohort": {"entry": "gout"},
    "outcome": {"event": "gout", "risk_window_end": 30},
    "round": 2,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Only the cohort table tells who is in the target."""
    folder = tmp_path_factory.mktemp("strategus")
    cdm = TinyCdm()
    for person in range(1, 13):
        cdm.person(person)
        cdm.event(person, -50, "ICD10CM:I10")
        cdm.cohort(1, person, 0)
    cdm.write(folder / "cdm.duckdb", "CREATE SCHEMA scratch", "CREATE TABLE scratch.cohort AS FROM cohort")
    rf.package(STUDY, folder / "package")
    return folder


@pytest.fixture
def execute(site, oracle, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    here = {
        "study_folder": str(site / "package"),
        "design_hash": rf.load_study(STUDY).design_hash,
        "connection": {"dbms": "duckdb", "server": str(site / "cdm.duckdb")},
        "cdm_schema": "main",
    }

    def call(**changes):
        monkeypatch.setenv(JOB_VARIABLE, json.dumps(oracle("strategus")["job"] | here | changes))
        return CliRunner().invoke(app, ["strategus"], catch_exceptions=False)

    return call


def test_the_results_folder_gets_prefixed_tables_under_strategus_id(execute, site, tmp_path):
    assert execute(min_cell_count=11).exit_code == 0
    assert JOB_VARIABLE not in os.environ
    shared = tmp_path / "results/RarefeatModule"
    results = rf.load_results(shared / "results_-2115901216.zip")
    assert results.attrition.persons.iloc[-1] == 12
    run = pd.read_csv(shared / "rf_study.csv", dtype=str).iloc[0]
    assert [run.database_id, run.study_round, run.cohort_ids, run.min_cell_count] == ["-2115901216", "2", "1 2", "11"]
    assert run.design_hash == rf.load_study(STUDY).design_hash
    model = pd.read_csv(shared / "resultsDataModelSpecification.csv")
    packaged = pd.read_csv(site / "package/inst/resultsDataModelSpecification.csv")
    assert model.equals(packaged.assign(table_name="rf_" + packaged.table_name))
    assert {path.stem for path in shared.glob("rf_*.csv")} == set(model.table_name)
    assert not [path for path in shared.iterdir() if path.is_dir()]
    assert 'tablePrefix = "rf_"' in (site / "package/R/RarefeatModule.R").read_text()


def test_an_empty_cohort_is_an_error_whose_results_can_still_be_sent(execute, tmp_path):
    with pytest.raises(EmptyCohortError, match="generated cohort 5"):
        execute(cohort_ids=["5", "2"])
    assert pd.read_csv(tmp_path / "results/RarefeatModule/rf_study.csv").status.tolist() == ["failed"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"design_hash": "other"}, "made for another design"),
        ({"work_folder": "results/work/RarefeatModule"}, "patient-level files would be shared"),
        ({"connection": {"password": "sesame"}}, r"not hold a valid job \(see connection.dbms\)"),
    ],
)
def test_a_wrong_job_is_refused_and_writes_nothing(execute, tmp_path, changes, message):
    with pytest.raises(InputError, match=message) as caught:
        execute(**changes)
    assert "sesame" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_connection_details_become_the_same_address(oracle, monkeypatch):
    monkeypatch.setenv("RAREFEAT_CDM", "another.duckdb")
    details = oracle("strategus")["job"]["connection"]
    url = make_url(Connection(**details, extra_settings="sslmode=require").address())
    assert [url.host, url.port, url.database] == ["127.0.0.1", int(details["port"]), "postgres"]
    assert [url.username, url.password, url.query] == ["site", details["password"], {"sslmode": "require"}]
    whole = Connection(dbms="postgresql", connection_string="jdbc:postgresql://localhost/cdm?user=a&password=b%26")
    assert whole.address() == "postgresql://a:b%26@localhost:5432/cdm"


@pytest.mark.parametrize("details", [{"dbms": "snowflake"}, {"dbms": "postgresql", "extra_settings": "ssl=true"}])
def test_details_that_would_lose_a_setting_need_the_sites_own_url(details, monkeypatch):
    connection = Connection(**details, server="localhost/cdm")
    monkeypatch.delenv("RAREFEAT_CDM", raising=False)
    with pytest.raises(InputError, match="RAREFEAT_CDM"):
        connection.address()
    monkeypatch.setenv("RAREFEAT_CDM", "given")
    assert connection.address() == "given"
