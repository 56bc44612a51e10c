"""Reading a database as sites really grant it, and what is said when that fails."""

import hashlib
import os
import signal
import sys
import threading
import time
import traceback

import psycopg2
import pyarrow as pa
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.tables import VOCABULARY_TABLES
from ohdsi_rarefeat.core.errors import DatabaseError, InputError
from ohdsi_rarefeat.study.check import check
from tests.support.extractions import code_sets, extract_quietly, mci_members
from tests.support.tiny_cdm import COLUMNS

HOSTILE = "x\"; DROP TABLE person; -- @person {a}?{b} %s 'y"
EXPECTED = [{"ICD10CM:I10"}]


@pytest.fixture(scope="module")
def tiny():
    cdm = mci_members(1)
    cdm.event(1, -5, "ICD10CM:I10", value="only the vocabulary knows")
    cdm.event(1, -5, value="');--")
    cdm.cohort(1, 1, 0)
    return cdm


@pytest.fixture(scope="module")
def file(tiny, tmp_path_factory):
    return tiny.write(tmp_path_factory.mktemp("access") / "cdm.duckdb")


def codes_in(address, overrides=(), **schemas):
    return code_sets(extract_quietly(rf.load_study("mci_ad", overrides), address, **schemas)["history"])


def whole_message(raised):
    return "".join(traceback.format_exception(raised.value))


def test_a_role_that_can_only_select_extracts_and_checks(postgres, file):
    schema = postgres.copy(file)
    for statement in ("CREATE TEMP TABLE t (a int)", "CREATE TABLE public.t (a int)", f"DELETE FROM {schema}.person"):
        connection = psycopg2.connect(postgres.url)
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            connection.cursor().execute(statement)
        connection.close()
    entry = {"cohort.entry": {"table": f"{schema}.cohort", "id": 1}}
    assert codes_in(postgres.url, entry, cdm_schema=schema) == EXPECTED
    with rf.connect(postgres.url, cdm_schema=schema) as cdm:
        assert check("mci_ad", cdm).table.item.iloc[-1] == "Memory"


def test_the_duckdb_file_is_left_as_it_was(file):
    def state():
        return hashlib.sha256(file.read_bytes()).digest(), file.stat().st_mtime_ns, sorted(file.parent.iterdir())

    before = state()
    with rf.connect(file) as cdm:
        check("mci_ad", cdm)
        with pytest.raises(DatabaseError):
            cdm.engine.interruptibly(lambda: cdm.engine.execute("DELETE FROM person"))
    assert codes_in(file) == EXPECTED
    assert state() == before


def test_the_vocabulary_may_have_its_own_schema_and_names_stay_names(postgres, file):
    postgres.copy(file, HOSTILE, tables=COLUMNS.keys() - VOCABULARY_TABLES.keys())
    vocabulary = postgres.copy(file, f"V {HOSTILE}", tables=VOCABULARY_TABLES)
    entry = {"cohort.entry": {"table": f"{HOSTILE}.cohort", "id": 1, "label": HOSTILE}}
    assert codes_in(postgres.url, entry, cdm_schema=HOSTILE, vocabulary_schema=vocabulary) == EXPECTED
    assert codes_in(postgres.url, cdm_schema=HOSTILE) == [set()]
    with pytest.raises(DatabaseError, match="Correct --vocabulary-schema"):
        rf.connect(postgres.url, cdm_schema=HOSTILE, vocabulary_schema="vocab")


def test_a_duckdb_path_and_schema_stay_text(tiny, tmp_path):
    schema = '"' + HOSTILE.replace('"', '""') + '"'
    moves = (f"CREATE TABLE {schema}.{table} AS FROM {table}; DROP TABLE main.{table}" for table in COLUMNS)
    path = tiny.write(tmp_path / "it's; a.duckdb", f"CREATE SCHEMA {schema}", *moves)
    assert codes_in(path, cdm_schema=HOSTILE) == EXPECTED
    with pytest.raises(DatabaseError, match="--cdm-schema"):
        rf.connect(path)


def test_a_study_files_text_stays_text(file):
    assert codes_in(file, {"concept_sets.mci.label": HOSTILE}) == EXPECTED
    with pytest.raises(InputError, match="no vocabulary named"):
        codes_in(file, {"concept_sets.alzheimers.codes": {HOSTILE: ["1"]}})
    with pytest.raises(InputError):
        codes_in(file, {"concept_sets.mci.codes.ICD9CM": ["1') OR ('1' = '1"]})
    with pytest.raises(DatabaseError, match="no cohort table"):
        codes_in(file, {"cohort.entry": {"table": "cohort WHERE 1 = 1 --", "id": 1}})


def test_names_that_differ_only_by_case_are_refused(postgres, file):
    schema = postgres.copy(file)
    postgres.execute(f'CREATE TABLE {schema}."PERSON" (LIKE {schema}.person)')
    with pytest.raises(DatabaseError, match="differ only in letter case"):
        rf.connect(postgres.url, cdm_schema=schema)


@pytest.mark.parametrize("right", ["SELECT ON {}.death", "USAGE ON SCHEMA {}"])
def test_a_missing_right_is_an_error_and_never_an_empty_table(postgres, file, right):
    schema = postgres.copy(file)
    postgres.execute(f"REVOKE {right.format(schema)} FROM reader")
    with pytest.raises(DatabaseError, match=r"permission denied for .* Ask for the SELECT right"):
        codes_in(postgres.url, cdm_schema=schema)


def test_a_wrong_password_is_never_shown(postgres):
    with pytest.raises(DatabaseError, match="Cannot connect") as raised:
        rf.connect(postgres.url.replace(postgres.password, "s3c" + "ret"))
    assert "s3cret" not in whole_message(raised)


@pytest.mark.parametrize("password", ["a@{server}/cret", "a@{server}?cret"])
def test_the_rest_of_a_password_with_an_at_sign_is_never_shown(postgres, password):
    server = f"127.0.0.1:{postgres.port}"
    url = postgres.url.replace(postgres.password, password.format(server=server))
    with pytest.raises(InputError, match="%40") as raised:
        rf.connect(url)
    assert "cret" not in whole_message(raised)


def test_a_lost_connection_is_reported_plainly(postgres, file):
    with rf.connect(postgres.url, cdm_schema=postgres.copy(file)) as cdm:
        postgres.execute(f"SELECT pg_terminate_backend({cdm.number('SELECT pg_backend_pid()')}, 10000)")
        for _ in range(2):
            with pytest.raises(DatabaseError, match="the connection was lost") as raised:
                rf.extract("mci_ad", cdm)
            assert postgres.password not in whole_message(raised)


def test_a_missing_driver_is_reported_plainly(postgres, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    with pytest.raises(DatabaseError, match=r"driver .* pip"):
        rf.connect(postgres.url)


def test_a_bad_value_is_reported_without_the_value(tiny, postgres, tmp_path):
    as_text = "ALTER TABLE condition_occurrence ALTER condition_start_date TYPE VARCHAR"
    path = tiny.write(
        tmp_path / "cdm.duckdb", as_text, "UPDATE condition_occurrence SET condition_start_date = 'Smith'"
    )
    for address, schema in ((path, None), (postgres.url, postgres.copy(path))):
        with pytest.raises(DatabaseError, match="not a date") as raised:
            codes_in(address, cdm_schema=schema)
        assert "Smith" not in whole_message(raised)


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_ctrl_c_cancels_the_running_query(request, file, engine):
    address, schema, endless = file, None, "SELECT MAX(hash(range)) % 2 FROM range(1000000000000000)"
    if engine == "postgres":
        server = request.getfixturevalue("postgres")
        address, schema, endless = server.url, server.copy(file), "SELECT 1 FROM pg_sleep(3600)"
    with rf.connect(address, cdm_schema=schema) as cdm:
        batches = cdm.engine.batches

        def press_ctrl_c():
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGINT)

        def interrupted(*arguments):
            threading.Thread(target=press_ctrl_c).start()
            return batches(*arguments)

        cdm.engine.batches = interrupted
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
        try:
            with pytest.raises(KeyboardInterrupt):
                cdm.engine.table(endless, pa.schema({"n": pa.int64()}))
        finally:
            signal.signal(signal.SIGINT, previous)
        del cdm.engine.batches
        assert cdm.count("person") == 1  # the one session is free again, so the query has stopped
