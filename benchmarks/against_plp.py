"""`risk_score` beside PatientLevelPrediction (PLP): the whole job from a CDM, and the fit alone. All in CPU seconds.

`Rscript` on the PATH must have PatientLevelPrediction, CohortGenerator and duckdb. For PostgreSQL,
DATABASECONNECTOR_JAR_FOLDER names the folder of its JDBC driver.
"""

import os
import shutil
import sys
import tempfile
import time
import warnings
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse
from scipy.io import mmwrite

import ohdsi_rarefeat as rf
from benchmarks.commands import Checkout, measured
from benchmarks.databases import simulated_database
from benchmarks.harness import THREAD_SETTINGS, Row, isolated
from benchmarks.nhds import discharges
from benchmarks.rivals import fit_selector
from benchmarks.tables import show
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.design.built_in_studies import RECOMMENDED
from ohdsi_rarefeat.design.files import as_content, as_yaml
from ohdsi_rarefeat.stats import auroc
from tests.support.postgres import PostgresServer, binaries, running_postgres

PERSONS = (20_000, 200_000)  # a third of them enter the cohort
NHDS_ROWS = (40_000,)
ONE_THREAD = dict.fromkeys(THREAD_SETTINGS, "1")
AUROC_TOLERANCE = 0.01
PEER = "PLP"
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Database:
    """One CDM, as each side reaches it."""

    engine: str
    schema: str
    for_us: Mapping[str, str]
    """The environment of our command."""
    for_plp: Mapping[str, str]
    server_seconds: Callable[[], float] = lambda: 0.0
    """The CPU time that a server has used so far."""


def measure(
    duckdb: Sequence[int] = PERSONS, postgres: Sequence[int] = PERSONS, nhds: Sequence[int] = NHDS_ROWS
) -> Iterator[Row]:
    """`duckdb` and `postgres` are the databases' numbers of persons, and `nhds` the numbers of training rows."""
    if not shutil.which("Rscript"):
        warnings.warn("Rscript is not on the PATH, so PatientLevelPrediction is left out.", stacklevel=1)
        return
    yield from map(_on_duckdb, duckdb)
    if binaries() and os.environ.get("DATABASECONNECTOR_JAR_FOLDER"):
        yield from map(_on_postgres, postgres)
    elif postgres:
        warnings.warn("PostgreSQL or its JDBC driver is missing, so its rows are left out.", stacklevel=1)
    yield from map(_fit_alone, nhds)


def _on_duckdb(persons: int) -> Row:
    with simulated_database(persons) as path, tempfile.TemporaryDirectory() as folder:
        writable = shutil.copy(path, Path(folder, "copy.duckdb"))  # PLP needs a cohort table
        for_plp = {"PLP_DBMS": "duckdb", "PLP_SERVER": str(writable)}
        return _whole_job(Database("DuckDB", "main", {"RAREFEAT_CDM": str(path)}, for_plp), path)


def _on_postgres(persons: int) -> Row:
    with simulated_database(persons) as path, running_postgres() as server:
        for_plp = {
            "PLP_DBMS": "postgresql",
            "PLP_SERVER": "127.0.0.1/postgres",
            "PLP_PORT": str(server.port),
            "PLP_USER": "admin",
            "PLP_PASSWORD": server.password,
        }
        database = Database("PostgreSQL", server.copy(path), {"RAREFEAT_CDM": server.url}, for_plp, _clock_of(server))
        return _whole_job(database, path)


def _clock_of(server: PostgresServer) -> Callable[[], float]:
    with server.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        postmaster = psutil.Process(cursor.fetchone()[0]).parent()

    def seconds() -> float:
        time.sleep(1)  # a session's time reaches the postmaster once its process has ended
        times = [each.cpu_times() for each in (postmaster, *postmaster.children())]
        return sum(each.user + each.system + each.children_user + each.children_system for each in times)

    return seconds


def _whole_job(database: Database, duckdb_file: Path) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        study = _prepare(work, duckdb_file)
        start = database.server_seconds()
        side = Checkout(environment={**ONE_THREAD, **database.for_us})
        ours = side.fresh_run(work / "ours", study, "--cdm-schema", database.schema, "--jobs", 1)
        halfway = database.server_seconds()
        script = ["Rscript", _HERE / "peer_plp_study.R", work / "package" / "inst", database.schema, work / "theirs"]
        theirs = measured(script, {**ONE_THREAD, **database.for_plp})
        peer_seconds = theirs.cpu_seconds + database.server_seconds() - halfway
        peer_patients, peer_auroc = np.loadtxt(work / "theirs" / "result.txt")
        results = rf.load_results(work / "ours")
    patients = results.attrition.persons.iloc[-1]
    own_auroc = results.performance.auroc.item()
    return Row(
        f"CDM to report, {database.engine}",
        f"{patients:,} patients",
        ours.cpu_seconds + halfway - start,
        ours.peak_mb,
        f"{PEER} ({theirs.peak_mb:,.0f} MB)",
        peer_seconds,
        f"AUROC {own_auroc:.3f} against {peer_auroc:.3f}, whose cohort has {peer_patients:,.0f}",
        own_auroc > peer_auroc - AUROC_TOLERANCE and abs(peer_patients / patients - 1) < 0.05,
    )


def _prepare(work: Path, cdm: Path) -> Path:
    """Write the study file, and for PLP the package with its cohorts.

    It has the recommended design's features and score. Its cohort is that of `mci_ad`, which has no censoring.
    """
    recommended = rf.load_study(RECOMMENDED)
    content = as_content(rf.load_study("mci_ad")) | {
        "datasets": {"history": recommended.datasets["history"].model_dump(mode="json")},
        "selections": {},
        "models": {},
        "analyses": [{"selection": "risk_score"}],
        "evaluations": list(recommended.evaluations),
    }
    study = rf.load_study(content)
    rf.package(study, work / "package", cdm=cdm)
    (work / "study.yaml").write_text(as_yaml(study), encoding="utf-8")
    return work / "study.yaml"


def _fit_alone(n_rows: int) -> Row:
    adults = discharges(min_age=50)
    is_training = np.random.default_rng(0).permutation(adults.X.shape[0]) < n_rows
    train = adults.take_rows(is_training)
    test = adults.take_rows(~is_training)
    (scores, seconds), peak = isolated(_our_fit, train, test)
    peer_scores, peer_seconds = _plp_fit(train.with_ancestors(), test.with_ancestors())
    ours, theirs = (auroc(test.y, each).value for each in (scores, peer_scores))
    accuracy = f"AUROC {ours:.3f} against {theirs:.3f}"
    size = f"{n_rows:,} NHDS rows"
    return Row("The fit alone", size, seconds, peak, PEER, peer_seconds, accuracy, ours > theirs - AUROC_TOLERANCE)


def _our_fit(train: Dataset, test: Dataset) -> tuple[np.ndarray, float]:
    fit_selector("risk_score", train.take_rows(np.arange(2000)))  # loads the kernels
    start = time.process_time()
    score = fit_selector("risk_score", train)
    seconds = time.process_time() - start
    return score.decision_function(test.X, test.covariates), seconds


def _plp_fit(train: Dataset, test: Dataset) -> tuple[np.ndarray, float]:
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (("train", train), ("test", test)):
            matrix = sparse.hstack([sparse.csr_array(data.covariates), data.X])
            mmwrite(Path(folder, f"{name}.mtx"), matrix.astype(float))
        np.savetxt(Path(folder, "y.txt"), train.y)
        measured(["Rscript", _HERE / "peer_plp_fit.R", folder], ONE_THREAD)
        return np.loadtxt(Path(folder, "scores.txt")), float(np.loadtxt(Path(folder, "seconds.txt")))


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.against_plp", description=__doc__)
    for name, sizes, unit in (
        ("duckdb", PERSONS, "PERSONS"),
        ("postgres", PERSONS, "PERSONS"),
        ("nhds", NHDS_ROWS, "ROWS"),
    ):
        parser.add_argument(f"--{name}", type=int, nargs="*", default=sizes, metavar=unit, help=f"default {sizes}")
    parser.add_argument("--write", action="store_true", help="put the table on the performance page")
    options = parser.parse_args()
    return 0 if show("against_plp", measure(options.duckdb, options.postgres, options.nhds), write=options.write) else 1


if __name__ == "__main__":
    sys.exit(main())
