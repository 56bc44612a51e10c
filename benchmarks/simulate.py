"""Simulating a CDM, and loading one from CSV files.

`python -m benchmarks.simulate` prints the tables of `docs/simulator.md`, which do not depend on the machine.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd

import ohdsi_rarefeat as rf
from benchmarks.harness import Row, isolated, timed
from ohdsi_rarefeat.cdm.loading import load
from ohdsi_rarefeat.cdm.loading.tables import cdm_tables
from ohdsi_rarefeat.cdm.tables import EVENT_TABLES
from ohdsi_rarefeat.simulate import simulate

SIZES = (20_000, 1_000_000)
LOADED_PERSONS = 100_000
CORONARY_PERSONS = 206_000  # about 51,506 of them enter cad_mortality
EXPORTED = ("person", "observation_period", "visit_occurrence", "death", "concept", *EVENT_TABLES)


def measure() -> Iterator[Row]:
    for persons in SIZES:
        with TemporaryDirectory() as folder:
            (events, seconds), peak = isolated(_simulate, Path(folder) / "cdm.duckdb", persons)
        yield Row("simulate", f"{persons:,} persons, {events:,} events", seconds, peak)
    with TemporaryDirectory() as folder:
        yield _loading(Path(folder))


def _simulate(path: Path, persons: int) -> tuple[int, float]:
    truth, seconds = timed(simulate, path, persons, 1)
    return sum(truth.rows[table] for table in EVENT_TABLES), seconds


def _connect(path: Path) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(path)
    database.execute("SET enable_progress_bar = false")  # it would be printed into the table
    return database


def _loading(folder: Path) -> Row:
    files, original, ours, theirs = folder / "csv", *(folder / f"{name}.duckdb" for name in ("cdm", "ours", "theirs"))
    simulate(original, LOADED_PERSONS, 1)
    files.mkdir()
    with _connect(original) as database:
        for table in EXPORTED:
            database.table(table).to_csv(str(files / f"{table}.csv"))
    (summary, seconds), peak = isolated(timed, load, files, ours)
    (_, peer_seconds), peer_peak = isolated(timed, _load_with_pandas, files, theirs)
    equal = _checksums(original) == _checksums(ours) == _checksums(theirs)
    size = f"{summary.rows.sum():,} rows, {sum(file.stat().st_size for file in files.iterdir()) / 1e6:,.0f} MB of CSV"
    peer = f"pandas.read_csv and INSERT ({peer_peak:,.0f} MB)"
    return Row("load", size, seconds, peak, peer, peer_seconds, "row counts and checksums of every table", equal)


def _load_with_pandas(files: Path, path: Path) -> None:
    """Told which columns are text. Integer columns with gaps pass through floats, which is quick but can round."""
    types = {"int64": "BIGINT", "double": "DOUBLE", "string": "VARCHAR", "date32[day]": "DATE"}
    with _connect(path) as database:
        for table in EXPORTED:
            columns = {name: types.get(str(column.type), "TIMESTAMP") for name, column in cdm_tables()[table].items()}
            text = {name: "str" for name, kind in columns.items() if kind == "VARCHAR"}
            frame = pd.read_csv(files / f"{table}.csv", dtype=text, keep_default_na=False, na_values=[""])
            database.execute(f"CREATE TABLE {table} ({', '.join(f'{name} {columns[name]}' for name in frame)})")
            database.append(table, frame)


def _checksums(path: Path) -> list:
    with _connect(path) as database:
        return [database.sql(f"SELECT count(*), sum(hash(t)) FROM {table} t").fetchall() for table in EXPORTED]


def _describe(study: str, path: Path) -> None:
    with rf.connect(path) as cdm:
        extraction = rf.extract(study, cdm)
    members = extraction.cohort.members
    print(f"{study}: {len(members):,} members, of whom {members.death_day.notna().mean():.1%} die")
    for name, data in extraction.items():
        rows, codes = data.X.shape
        print(f"| `{name}` | {rows:,} | {codes:,} | {data.X.nnz / rows:.1f} | {data.rows.outcome.mean():.1%} |")


def _recover(path: Path, seed: int) -> None:
    truth = simulate(path, SIZES[0], seed, overwrite=True)
    with rf.connect(path) as cdm:
        data = rf.extract("mci_ad", cdm)["history"]
    data = data.take_rows(np.random.default_rng(seed).random(len(data.y)) < 0.7)
    selector = rf.make_selector("tgl", random_state=seed).fit(data.X, data.y, covariates=data.covariates)
    selected = data.features[selector.get_support()]
    found, planted = set(zip(selected.vocabulary, selected.code, strict=True)), truth.codes("mci_ad")
    groups = sum(not found.isdisjoint(group.members) for group in truth.groups if group.study == "mci_ad")
    carried = np.array([key in planted for key in zip(data.features.vocabulary, data.features.code, strict=True)])
    records = data.X.sum(axis=0) * carried
    share = records[selector.get_support()].sum() / records.sum()
    print(f"| {seed} | {groups} | {len(found & planted)} of {len(planted)} | {share:.0%} | {len(found - planted)} |")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        file = Path(scratch) / "cdm.duckdb"
        for each in (3, 2, 1):
            _recover(file, each)
        _describe("mci_ad", file)
        simulate(file, CORONARY_PERSONS, 1, overwrite=True)
        _describe("cad_mortality", file)
