"""A CDM with the faults of real ones gives the matrices of its clean original."""

import shutil
from functools import cache

import duckdb
import pandas as pd
import pytest

from ohdsi_rarefeat.cdm.tables import TABLES
from ohdsi_rarefeat.core.codes import code_tree, compact
from tests.support.extractions import assert_same_extraction, code_sets, extract_quietly
from tests.support.smaller_cdm import write_smaller
from tests.support.tiny_cdm import EVENT_TABLES

STUDIES = ("mci_ad", "cad_mortality")
AMBIGUOUS = "diagnoses: rows whose source value is ambiguous"
START, END = "observation_period_start_date", "observation_period_end_date"
SPLIT_PERIODS = f"""(
    SELECT * REPLACE ({START} + ({END} - {START})::INT // 2 AS {END}) FROM observation_period
    UNION ALL
    SELECT * REPLACE ({START} + ({END} - {START})::INT // 2 + 1 - person_id::INT % 2 AS {START}) FROM observation_period
)"""


def dirty_column(name, kind):
    if name.endswith("_source_concept_id"):
        is_read = f"{name.replace('_concept_id', '_value')} LIKE 'SIM-R%'"  # only ICD can be told from a value alone
        return f"CASE WHEN {is_read} THEN {name} WHEN person_id % 2 = 0 THEN 0 END"
    if name == "condition_source_value":
        return f"CASE WHEN person_id % 3 = 0 THEN lower(replace({name}, '.', '')) || '  ' ELSE {name} END"
    if kind == "DATE":
        return f"{name} + INTERVAL (hash({name}, copy) % 1440) MINUTE"
    return name


def write_dirty(clean, path):
    """Doubled and shuffled rows, split periods, timestamps, upper-case names, no source concepts, padded values."""
    with duckdb.connect() as database:
        database.execute(f"ATTACH '{clean}' AS clean (READ_ONLY); ATTACH '{path}' AS dirty; USE clean")
        for table in TABLES:
            columns = database.sql(f"SELECT column_name, column_type FROM (DESCRIBE {table})").fetchall()
            values = ", ".join(f'{dirty_column(name, kind)} AS "{name.upper()}"' for name, kind in columns)
            rows = SPLIT_PERIODS if table == "observation_period" else table
            doubled = f"{rows} t, range(2) r(copy) ORDER BY hash(t, copy)"
            database.execute(f"CREATE TABLE dirty.{table.upper()} AS SELECT {values} FROM {doubled}")
    return path


@pytest.fixture(scope="module")
def clean(simulated_cdm, tmp_path_factory):
    return write_smaller(simulated_cdm, tmp_path_factory.mktemp("clean") / "cdm.duckdb", one_in=3)


@pytest.fixture(scope="module")
def dirty(clean, tmp_path_factory):
    return write_dirty(clean, tmp_path_factory.mktemp("dirty") / "dirty_cdm.duckdb")


@pytest.fixture(scope="module")
def dirty_schema(postgres, dirty):
    return postgres.copy(dirty)


@pytest.fixture(scope="module")
def ambiguous():
    """The codes that both ICD-9-CM and ICD-10-CM list, without their dots."""
    return set(map(compact, code_tree("ICD9CM").listed())) & set(map(compact, code_tree("ICD10CM").listed()))


@pytest.fixture(scope="module")
def original(clean, ambiguous, tmp_path_factory):
    """The clean CDM with nothing changed but the ambiguous rows, which lose their source; and their number."""
    path, n_rows = shutil.copy(clean, tmp_path_factory.mktemp("original")), 0
    with duckdb.connect(path) as database:
        database.from_df(pd.DataFrame({"code": sorted(ambiguous)})).create("ambiguous")
        for table, (prefix, _) in EVENT_TABLES.items():
            written = dirty_column(f"{prefix}_source_value", "VARCHAR")  # a dot settles which code it is
            n_rows += database.execute(
                f"UPDATE {table} SET {prefix}_source_concept_id = 0, {prefix}_source_value = NULL "
                f"WHERE replace({prefix}_source_value, '.', '') IN (FROM ambiguous) AND {written} NOT LIKE '%.%'"
            ).fetchone()[0]
    return path, n_rows


@pytest.fixture(scope="module", params=STUDIES)
def study(request):
    return request.param


@pytest.fixture(scope="module")
def extract_dirty(dirty):
    return cache(lambda study: extract_quietly(study, dirty))


@pytest.fixture(scope="module")
def from_dirty(study, extract_dirty):
    return extract_dirty(study)


def test_only_ambiguous_codes_differ_and_they_are_counted(study, from_dirty, original):
    path, n_ambiguous = original
    assert_same_extraction(from_dirty, extract_quietly(study, path))
    assert next(iter(from_dirty.values())).counts[AMBIGUOUS] == 2 * n_ambiguous > 0


def test_postgres_reads_the_dirty_copy_as_duckdb_does(study, from_dirty, postgres, dirty_schema):
    assert_same_extraction(extract_quietly(study, postgres.url, cdm_schema=dirty_schema), from_dirty)


def test_against_the_untouched_original_the_ambiguous_codes_are_all_that_is_lost(clean, extract_dirty, ambiguous):
    whole = extract_quietly("mci_ad", clean)["history"]
    soiled = extract_dirty("mci_ad")["history"]
    lost = set().union(*(a - b for a, b in zip(code_sets(whole), code_sets(soiled), strict=True)))
    assert whole.X.nnz > 3_000
    assert {compact(key.partition(":")[2]) for key in lost} <= ambiguous
