"""What SQL Server, Redshift, Snowflake and Databricks share, as far as it can be run without one of them."""

import sys
from contextlib import closing

import pytest
import sqlalchemy

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.server import Server
from ohdsi_rarefeat.core.errors import DatabaseError, InputError
from tests.support.atlas import definition, start_dates
from tests.support.cancelling import assert_cancellable
from tests.support.extractions import assert_same_extraction


@pytest.fixture
def server(postgres):
    """The plain DB-API path, which PostgreSQL otherwise leaves for COPY."""
    url = sqlalchemy.make_url(postgres.temp_url).set(drivername="postgresql+psycopg2")
    with closing(Server(url, Dialect("postgresql"))) as engine:
        yield engine


def test_the_db_api_path_gives_duckdbs_results(server, simulated_cdm, simulated_schema):
    cdm = Cdm(server, Catalog.discover(server, simulated_schema, None))
    server.execute("SET enable_nestloop = off")
    with rf.connect(simulated_cdm) as reference:
        expected, found = (rf.extract("mci_ad", each) for each in (reference, cdm))
        assert start_dates(definition(), cdm) == start_dates(definition(), reference) != []
    assert found["history"].X.nnz
    assert_same_extraction(found, expected)


def test_a_running_query_can_be_cancelled(server):
    assert_cancellable(server, "SELECT pg_sleep(600)")


@pytest.mark.parametrize(
    ("scheme", "extra"),
    [("mssql", "sqlserver"), ("redshift", "redshift"), ("snowflake", "snowflake"), ("databricks", "databricks")],
)
def test_a_missing_driver_names_its_extra(scheme, extra, monkeypatch):
    monkeypatch.setattr(sqlalchemy.dialects.registry, "impls", {})
    for module in ("pyodbc", "sqlalchemy_redshift.dialect", "snowflake.sqlalchemy", "databricks.sqlalchemy"):
        monkeypatch.setitem(sys.modules, module, None)  # so that nothing connects where a driver is installed
    with pytest.raises(DatabaseError, match=rf"pip install 'ohdsi-rarefeat\[{extra}\]'") as caught:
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
        ("oracle://me:hunter2@/omop", "no translation to 'oracle'"),
        ("bigquery://", "no translation to 'bigquery'"),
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
    ("dialect", "database", "expected"),
    [
        ("mssql", "Omop]x", "FROM [Omop]]x].INFORMATION_SCHEMA.COLUMNS"),
        ("snowflake", "omop", 'FROM "OMOP".INFORMATION_SCHEMA.COLUMNS'),
        ("snowflake", "Omop", 'FROM "Omop".INFORMATION_SCHEMA.COLUMNS'),
        ("redshift", "omop", "FROM svv_all_columns WHERE database_name = 'omop'"),
    ],
)
def test_columns_are_listed_from_the_named_database(dialect, database, expected):
    spoken = Dialect.named(dialect)
    assert spoken.columns_query(spoken.database(database)).endswith(expected)
