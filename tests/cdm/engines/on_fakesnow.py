"""The tests of the Snowflake path, which test_snowflake.py runs in a process that has fakesnow.

fakesnow takes the place of the driver's `connect`, so no socket is opened.
"""

import tempfile
from pathlib import Path

import fakesnow
import pytest
import snowflake.connector
import sqlalchemy

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.catalog import find
from ohdsi_rarefeat.core.errors import DatabaseError
from ohdsi_rarefeat.study.transcript import Transcript
from tests.support.atlas import definition, start_dates
from tests.support.extractions import assert_same_extraction, extract_quietly
from tests.support.generated import generated_cdm

URL = "snowflake://me:hunter2@fake.invalid/omop/cdm"
FOR_ATLAS = (
    "ALTER TABLE death ADD death_type_concept_id BIGINT",
    "ALTER TABLE observation_period ADD observation_period_id BIGINT",
)


def fill(file):
    """Copies a DuckDB file into OMOP.CDM, with the names in capitals."""
    duck = snowflake.connector.connect(database="OMOP", schema="CDM")._duck_conn
    duck.execute(f"ATTACH '{file}' AS given (READ_ONLY)")
    for (table,) in duck.execute("SELECT table_name FROM duckdb_tables() WHERE database_name = 'given'").fetchall():
        columns = ", ".join(f"{name} AS {name.upper()}" for name in duck.table(f"given.{table}").columns)
        duck.execute(f"CREATE TABLE OMOP.CDM.{table.upper()} AS SELECT {columns} FROM given.{table}")
    duck.execute("DETACH given")


def a_url_gives_duckdbs_matrices_after_the_self_test(file):
    with rf.connect(URL) as cdm:
        assert cdm.engine.needs_self_test
        found = rf.extract("mci_ad", cdm)
        assert not cdm.engine.needs_self_test
    assert found["history"].X.nnz
    assert_same_extraction(found, extract_quietly("mci_ad", file))


def an_engine_passes_its_own_arguments_to_the_driver(file):
    engine = sqlalchemy.create_engine("snowflake://me@fake.invalid/omop", connect_args={"private_key": b"key"})
    with rf.connect(engine, cdm_schema="omop.cdm") as cdm, rf.connect(file) as reference:
        assert snowflake.connector.connect.call_args.kwargs["private_key"] == b"key"
        assert cdm.describe() == reference.describe()


def only_the_named_schema_is_listed():
    with rf.connect(URL) as cdm:
        transcript = Transcript(cdm.engine, {})
        assert find(transcript, "Cdm", ["person"])["person"].sql == '"CDM"."PERSON"'
    [listing] = [sql for sql in transcript.statements if "INFORMATION_SCHEMA.COLUMNS" in sql]
    assert listing.endswith("WHERE TABLE_SCHEMA IN ('CDM') AND LOWER(TABLE_NAME) IN ('person')")
    with pytest.raises(DatabaseError, match="schemas with a person table: CDM"):
        rf.connect(URL, cdm_schema="other")


def an_atlas_cohort_is_duckdbs(file):
    given = definition({"Death": {}})
    with rf.connect(URL) as cdm, rf.connect(file) as reference:
        assert start_dates(given, cdm) == start_dates(given, reference) != []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, fakesnow.patch():
        file = generated_cdm(0, 100).write(Path(folder) / "cdm.duckdb", *FOR_ATLAS)
        fill(file)
        a_url_gives_duckdbs_matrices_after_the_self_test(file)
        an_engine_passes_its_own_arguments_to_the_driver(file)
        only_the_named_schema_is_listed()
        an_atlas_cohort_is_duckdbs(file)
    print("passed")
