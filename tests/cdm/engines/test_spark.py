"""One local Spark, which also serves Spark Connect on the loopback interface."""

import os
import shutil
import socket
from contextlib import closing
from importlib.util import find_spec

import duckdb
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.engines.spark import Spark, SparkConnect
from ohdsi_rarefeat.cdm.tables import TABLES
from ohdsi_rarefeat.core.errors import DatabaseError, InputError
from tests.support.atlas import definition, rule, start_dates
from tests.support.cancelling import assert_cancellable
from tests.support.extractions import assert_same_extraction
from tests.support.programs import free_port, require
from tests.support.smaller_cdm import write_smaller

pytestmark = pytest.mark.filterwarnings("ignore:.*pandas:FutureWarning")
FRUGAL = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.session.timeZone": "America/New_York",  # days must be counted right across daylight saving
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
}


@pytest.fixture(scope="module", autouse=True)
def needs_spark():
    has_java = shutil.which("java") or os.environ.get("JAVA_HOME")
    require(
        has_java and find_spec("pyspark") and find_spec("grpc"), "Spark needs Java and the extra ohdsi-rarefeat[spark]"
    )


@pytest.fixture(scope="module")
def file(simulated_cdm, tmp_path_factory):
    return write_smaller(simulated_cdm, tmp_path_factory.mktemp("spark") / "cdm.duckdb", one_in=10)


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def spark(file, port):
    from pyspark.sql import SparkSession

    folders = {"spark.sql.warehouse.dir": str(file.with_name("warehouse")), "spark.local.dir": str(file.parent)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        settings = FRUGAL | folders | {"spark.connect.grpc.binding.port": port}
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    session.sql("CREATE SCHEMA omop")
    with duckdb.connect(file, read_only=True) as database:
        for table in TABLES:
            path = file.with_name(f"{table}.parquet")
            columns = (
                "SELECT *"
                if table != "death"
                else 'SELECT person_id "PERSON_ID", death_date + INTERVAL 23 HOUR "DEATH_DATE"'
            )
            database.sql(f"{columns} FROM {table}").write_parquet(str(path))
            session.sql(f"CREATE TABLE omop.{table} USING parquet LOCATION '{path}'")
    yield session
    java = session.sparkContext._gateway.proc
    session.stop()
    java.stdin.close()  # which tells it to exit
    java.wait(60)


def assert_same_as_duckdb(study, cdm, file):
    with rf.connect(file) as reference:
        expected, described = rf.extract(study, reference), reference.describe()
    assert all(data.X.nnz > 100 for data in expected.values())
    assert_same_extraction(rf.extract(study, cdm), expected)
    assert cdm.describe() == described


def test_a_live_session_reads_tables_as_duckdb_does_and_stays_open(spark, file):
    deaths = "SELECT person_id, DATEDIFF(DAY, DATEFROMPARTS(1970, 1, 1), death_date) FROM @death d ORDER BY 1, 2"
    found = []
    for address, schema in ((spark, "OMOP"), (file, None)):
        with rf.connect(address, cdm_schema=schema) as cdm:
            sql = cdm.catalog.dialect.fill(deaths, death=cdm.catalog.view("death"))
            found.append((cdm.describe(), cdm.engine.texts(sql, 2)))
    assert found[0] == found[1]
    assert len(found[0][1]) > 10
    assert spark.sql("SELECT 1").count() == 1


def test_a_live_session_gives_duckdbs_matrices(spark, file):
    with rf.connect(spark, cdm_schema="omop") as cdm:
        assert_same_as_duckdb("mci_ad", cdm, file)


def test_the_self_test_passes(spark):
    with rf.connect(spark, cdm_schema="omop") as cdm:
        found = rf.self_test(cdm)
    assert found.can_run, found


def test_spark_connect_gives_duckdbs_matrices(spark, port, file):
    with rf.connect(f"sc://127.0.0.1:{port}", cdm_schema="spark_catalog.omop") as cdm:
        assert_same_as_duckdb("cad_mortality", cdm, file)


def test_an_atlas_cohort_leaves_nothing_behind(spark, file):
    given = definition(InclusionRules=[{"expression": rule({"ProcedureOccurrence": {}})}])
    with rf.connect(spark, cdm_schema="omop") as cdm, rf.connect(file) as reference:
        assert start_dates(given, cdm) == start_dates(given, reference) != []
    assert spark.sql("SHOW TABLES").count() == 0
    assert spark.sql("SHOW TABLES IN omop").count() == len(TABLES)


def test_errors_name_the_cause_and_no_value(spark):
    with pytest.raises(DatabaseError, match=r"'default'.*schemas with a person table: omop"):
        rf.connect(spark)
    with rf.connect(spark, cdm_schema="omop") as cdm, pytest.raises(DatabaseError, match="not a date") as caught:
        cdm.number("SELECT CAST(concept_name AS BIGINT) FROM omop.concept WHERE concept_id = 378419")
    assert "Alzheimer" not in str(caught.value)


@pytest.mark.parametrize("remote", [False, True])
def test_a_running_query_can_be_cancelled(remote, spark, port):
    with closing(SparkConnect(f"sc://127.0.0.1:{port}") if remote else Spark(spark)) as engine:
        assert_cancellable(engine, "SELECT MAX(id % 7) FROM range(1000000000000000)")


@pytest.mark.filterwarnings("ignore:.*RETRIES_EXCEEDED")
def test_a_server_that_does_not_answer_is_reported_without_the_token():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"sc://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(DatabaseError, match="does not answer") as silent:
            rf.connect(f"{address}/;token=hunter2")
        with pytest.raises(InputError, match="cannot be read") as malformed:
            rf.connect(f"{address}/;hunter2")
    assert "hunter2" not in f"{silent.value}{malformed.value}"
