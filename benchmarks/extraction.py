"""Extracting the built-in studies from DuckDB, and from a PostgreSQL server without indexes."""

import hashlib
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import sqlalchemy
from scipy import sparse

import ohdsi_rarefeat as rf
from benchmarks.databases import simulated_database
from benchmarks.harness import Row, isolated, timed
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cdm.tables import EVENT_TABLES, TABLES
from ohdsi_rarefeat.cohorts.builder import Cohort, build_cohort
from ohdsi_rarefeat.core.matrices import binary_product, from_pairs
from ohdsi_rarefeat.features.coding import Codebook, codebook
from ohdsi_rarefeat.features.events import events_query, fetch_events, fetched_values
from ohdsi_rarefeat.features.settings import DatasetSettings
from ohdsi_rarefeat.study.extraction import rules_of
from tests.support.postgres import binaries, running_postgres

STUDIES = ("mci_ad", "cad_mortality")
DUCKDB_PERSONS, POSTGRES_PERSONS = 1_000_000, 200_000
SPELLING = ["table_number", "concept_id", "raw_source_id", "source_value"]
Fingerprint = tuple[int, str]
Pivot = Callable[[pd.DataFrame], np.ndarray | sparse.csr_array]


def measure() -> Iterator[Row]:
    with simulated_database(DUCKDB_PERSONS) as path:
        for study in STUDIES:
            (seconds, sizes), peak = isolated(_extract, study, str(path), None)
            yield Row(f"extract `{study}`, DuckDB", f"{_size(str(path))}; {sizes}", seconds, peak)
    if binaries() is None:
        warnings.warn("PostgreSQL is not installed, so its rows are left out.", stacklevel=1)
        return
    with simulated_database(POSTGRES_PERSONS) as path, running_postgres() as server:
        yield from _on_postgres(server.url, server.copy(path, tables=TABLES), _size(str(path)))


def _on_postgres(url: str, schema: str, size: str) -> Iterator[Row]:
    for study in STUDIES:
        (seconds, sizes), peak = isolated(_extract, study, url, schema)
        yield Row(f"extract `{study}`, PostgreSQL", f"{size}; {sizes}", seconds, peak)
    (seconds, ours), peak = isolated(_code_matrix, url, schema, None)
    for name, pivot in (("a pivot", _dense_pivot), ("a sparse matrix made by hand", _sparse_pivot)):
        (peer_seconds, theirs), peer_peak = isolated(_code_matrix, url, schema, pivot)
        feature, peer = "`mci_ad`'s code matrix alone, PostgreSQL", f"pandas.read_sql and {name} ({peer_peak:,.0f} MB)"
        yield Row(
            feature, size, seconds, peak, peer, peer_seconds, f"{ours[0]:,} pairs of person and code", ours == theirs
        )


def _size(path: str) -> str:
    with rf.connect(path) as cdm:
        return f"{cdm.count('person'):,} persons, {sum(map(cdm.count, EVENT_TABLES)):,} events"


def _extract(study: str, address: str, schema: str | None) -> tuple[float, str]:
    """The whole job: concept sets, cohort, attrition, covariates, matrices and hierarchies."""
    with rf.connect(address, cdm_schema=schema) as cdm:
        found, seconds = timed(rf.extract, rf.load_study(study), cdm)
    return seconds, ", ".join(f"{data.X.shape[0]:,} x {data.X.shape[1]:,}" for data in found.values())


def _code_matrix(url: str, schema: str, pivot: Pivot | None) -> tuple[float, Fingerprint]:
    """From the query for the members' codes to a matrix. Both sides get the same query, settings and table of codes."""
    study = rf.load_study("mci_ad")
    with rf.connect(url, cdm_schema=schema) as cdm:
        inventory, settings = Inventory(cdm, study.source_vocabularies), study.datasets["history"]
        rules, book = rules_of(study, inventory), codebook(inventory, settings, study.codes)
        columns = book.links.groupby(["vocabulary", "code"]).ngroup().set_axis(book.links.spelling).rename("column")
        if pivot is None:
            matrix, seconds = timed(_ours, build_cohort(rules, {}), settings, book, columns)
        else:
            spellings = book.spellings[SPELLING].assign(source_value=fetched_values(book.spellings))
            codes = spellings.join(columns, how="inner").drop_duplicates()
            matrix, seconds = timed(_with_pandas, url, events_query(rules, settings, book), codes, pivot)
    return seconds, _fingerprint(sparse.csr_array(matrix))


def _ours(cohort: Cohort, settings: DatasetSettings, book: Codebook, columns: pd.Series) -> sparse.csr_array:
    events, n_spellings = fetch_events(cohort, settings, book), len(book.spellings)
    spelled = from_pairs(events.member, events.spelling, (len(cohort.members), n_spellings))
    return binary_product(spelled, from_pairs(columns.index, columns, (n_spellings, columns.max() + 1)))


def _with_pandas(url: str, sql: str, codes: pd.DataFrame, pivot: Pivot) -> np.ndarray | sparse.csr_array:
    with sqlalchemy.create_engine(url.replace("://", "+psycopg2://", 1)).connect() as connection:
        connection.exec_driver_sql(Dialect("postgresql").render("postgres_session"))
        events = pd.read_sql(sql, connection).rename(columns={"source_concept_id": "raw_source_id"})
    pairs = events.fillna({"source_value": ""}).merge(codes, on=SPELLING)[["person_id", "column"]]
    return pivot(pairs.drop_duplicates())


def _dense_pivot(pairs: pd.DataFrame) -> np.ndarray:
    """With one byte a cell. `DataFrame.pivot` itself would take eight, for its NaNs."""
    return pairs.assign(x=np.int8(1)).set_index(["person_id", "column"]).x.unstack(fill_value=0).to_numpy()


def _sparse_pivot(pairs: pd.DataFrame) -> sparse.csr_array:
    rows, columns = (pd.factorize(pairs[name], sort=True)[0] for name in pairs)
    return sparse.csr_array((np.ones(len(pairs), dtype=np.int8), (rows, columns)))


def _fingerprint(X: sparse.csr_array) -> Fingerprint:
    """Of the rows and columns that hold any code, since a pivot has no others."""
    X = X.sorted_indices()
    ranks = np.unique(X.indices, return_inverse=True)[1]
    return X.nnz, hashlib.sha256(np.concatenate([np.unique(X.indptr), ranks], dtype=np.int64).data).hexdigest()
