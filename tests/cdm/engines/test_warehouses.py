"""What the warehouses share, as far as it can be run without one of them."""

import sys
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.catalog import Catalog, find
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.drivers import engine_for
from ohdsi_rarefeat.cdm.engines.server import Server
from ohdsi_rarefeat.cdm.traits import TRAITS
from ohdsi_rarefeat.core.errors import DatabaseError, InputError
from ohdsi_rarefeat.features import events
from ohdsi_rarefeat.study.fake_engine import FakeEngine
from ohdsi_rarefeat.study.queries import queries
from ohdsi_rarefeat.study.transcript import Transcript
from tests.support.atlas import definition, start_dates
from tests.support.cancelling import assert_cancellable
from tests.support.extractions import code_sets, mci_members

DRIVERS = (
    "databricks.sqlalchemy",
    "oracledb",
    "pyodbc",
    "snowflake.sqlalchemy",
    "sqlalchemy_bigquery",
    "sqlalchemy_redshift.dialect",
)


@pytest.fixture
def server(postgres):
    """The plain DB-API path, which PostgreSQL otherwise leaves for COPY."""
    dialect = Dialect("postgresql")
    with closing(Server(engine_for(sqlalchemy.make_url(postgres.temp_url), dialect), dialect)) as engine:
        yield engine


def test_the_db_api_path_passes_the_self_test_and_keeps_temporary_tables(server, simulated_cdm, simulated_schema):
    cdm = Cdm(server, Catalog.discover(server, simulated_schema, None))
    assert server.needs_self_test
    assert rf.self_test(cdm).can_run
    assert not server.needs_self_test
    with rf.connect(simulated_cdm) as reference:
        assert start_dates(definition(), cdm) == start_dates(definition(), reference) != []


@pytest.mark.parametrize("can_copy", [True, False])
def test_a_callers_engine_is_used_read_only_and_gets_nothing_back(can_copy, postgres, simulated_schema):
    arguments = {"password": postgres.password, "application_name": "theirs"}
    url = f"postgresql+psycopg2://scratch@127.0.0.1:{postgres.port}/postgres"
    engine = sqlalchemy.create_engine(url, connect_args=arguments, isolation_level="AUTOCOMMIT", pool_size=1)
    settings = "SELECT current_setting('application_name'), current_setting('transaction_read_only')"
    with rf.connect(engine, cdm_schema=simulated_schema) as cdm:
        cdm.engine._can_copy = can_copy  # only psycopg2 can
        assert cdm.count("person") == 3000
        assert cdm.engine.texts(settings, 2) == [("theirs", "on")]
        ours = cdm.number("SELECT pg_backend_pid()")
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT pg_backend_pid()").scalar() != ours
    engine.dispose()


@pytest.mark.parametrize(("edition", "name"), [(3, "sql server"), (6, "synapse")])
def test_synapse_is_told_from_sql_server_and_neither_opens_a_transaction(edition, name, postgres):
    postgres.execute(f"CREATE OR REPLACE FUNCTION serverproperty(text) RETURNS int AS 'SELECT {edition}' LANGUAGE sql")
    source = engine_for(sqlalchemy.make_url(postgres.url), Dialect("postgresql"))
    with closing(Server(source, Dialect("sql server"))) as engine:
        assert engine.dialect.name == name
        assert engine.connection.driver_connection.autocommit


def test_a_running_query_can_be_cancelled(server):
    assert_cancellable(server, "SELECT pg_sleep(600)")


@pytest.mark.parametrize(
    ("scheme", "extra"),
    [("mssql", "sqlserver"), *((name, name) for name in ("bigquery", "databricks", "oracle", "redshift", "snowflake"))],
)
def test_a_missing_driver_names_its_extra(scheme, extra, monkeypatch):
    monkeypatch.setattr(sqlalchemy.dialects.registry, "impls", {})
    monkeypatch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
    for module in DRIVERS:
        monkeypatch.setitem(sys.modules, module, None)  # so that nothing connects where a driver is installed
    with pytest.raises(DatabaseError, match=rf'pip install "ohdsi-rarefeat\[{extra}\]"') as caught:
        rf.connect(f"{scheme}://me:hunter2@/omop")
    assert "hunter2" not in str(caught.value)


def test_missing_pyspark_names_its_extra(monkeypatch):
    for module in ("pyspark.sql.connect.client.retries", "pyspark.sql.connect.session"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DatabaseError, match=r"ohdsi-rarefeat\[spark\]"):
        rf.connect("sc://nowhere.invalid")


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("mysql://me:hunter2@/omop", "no translation to 'mysql'"),
        (sqlalchemy.create_engine("sqlite://"), "no translation to 'sqlite'"),
        ("synapse://me:hunter2@/omop", "mssql://"),
        ("sqlserver://me:hunter2@/omop", "mssql://"),
        ("spark://", "Spark Connect"),
        ("jdbc:postgresql:///omop?password=hunter2", "JDBC"),
        ("omop?access_token=hunter2", "neither a file nor a URL"),
        (object(), "of type object"),
    ],
)
def test_an_address_that_cannot_work_is_refused_before_connecting(address, message):
    with pytest.raises(InputError, match=message) as caught:
        rf.connect(address)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("dialect", "schema", "expected"),
    [
        ("mssql", "Omop]x.dbo", "FROM [Omop]]x].INFORMATION_SCHEMA.COLUMNS;"),
        ("snowflake", "omop.cdm", """FROM "OMOP".INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA IN ('cdm') AND"""),
        ("snowflake", "Omop.cdm", 'FROM "Omop".INFORMATION_SCHEMA.SCHEMATA;'),
        ("redshift", "omop.cdm", "svv_all_columns WHERE database_name = 'omop' AND LOWER(table_name) IN ('person');"),
        ("bigquery", "my-project.cdm", "FROM `my-project`.`cdm`.INFORMATION_SCHEMA.COLUMNS;"),
        ("oracle", "cdm", "FROM all_tab_columns\nWHERE LOWER(table_name) IN ('person');"),
    ],
)
def test_columns_are_listed_from_the_named_database(dialect, schema, expected):
    catalog = Catalog.assumed(Dialect.named(dialect), schema, schema)
    transcript = Transcript(FakeEngine(catalog, {}, {}), {})
    find(transcript, schema, ["person"])
    assert expected in "".join(f"{sql};" for sql in transcript.statements)


def test_sql_server_reads_an_event_table_once_for_the_rules_and_by_its_indexes():
    statements = queries("cad_mortality", "sql server").split(";")
    about_members = [sql for sql in statements if "WITH matches AS" in sql]
    assert len(about_members) == 5
    assert all("WITH matches AS (\n  SELECT * FROM #rarefeat_" in sql for sql in about_members)
    assert sum("INTO #rarefeat_" in sql for sql in statements) == 2
    assert not any("WHERE CASE" in sql for sql in statements)


def test_a_list_of_codes_that_is_too_long_is_left_out_and_the_matrix_stays(tmp_path, monkeypatch):
    tiny = mci_members(1)
    for code in ("ICD10CM:Z95.1", "ICD10CM:Z95.5", "LOINC:1-1"):
        tiny.event(1, -5, code, table="observation")
    monkeypatch.setitem(TRAITS, "duckdb", replace(TRAITS["duckdb"], longest_list=1000))
    monkeypatch.setattr(events, "_MOST_LISTED", 1)
    with rf.connect(tiny.write(tmp_path / "cdm.duckdb")) as cdm:
        assert '"observation") e\n    WHERE 1 = 1' in queries("mci_ad", cdm=cdm)
        assert code_sets(rf.extract("mci_ad", cdm)["history"]) == [{"ICD10CM:Z95.1", "ICD10CM:Z95.5"}]
