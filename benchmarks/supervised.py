"""The speed of the lasso path, `tgl` and `tgl_hybrid`, beside glmnet and adelie.

A peer that is not installed is left out. glmnet needs `Rscript` on the PATH. adelie needs an environment of its own
(`pip install adelie "fastcluster<1.3"`), whose interpreter `RAREFEAT_ADELIE_PYTHON` names.

A peer's script gets a folder with `X.mtx`, `y.csv` and `covariates.csv`, and either `folds.csv` (a column per
replicate, -1 outside its subsample) or `weights.csv` and `strengths.csv`. It prints its seconds and writes
`fits.mtx`, a column per fit: the intercept, the covariates' coefficients, then the columns'.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse
from sklearn.metrics import roc_auc_score

import ohdsi_rarefeat as rf
from benchmarks.harness import THREAD_SETTINGS, Row, isolated, timed
from benchmarks.planted import planted
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.numerics.lasso import LassoPath, LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import GRID_RATIO
from ohdsi_rarefeat.plugin.training import TrainingData, training_data
from rarefeat_methods._linear import seeds
from rarefeat_methods.selectors._replicates import Subsample

SIZES = {"small": (1000, 3000), "paper": (4793, 18_000), "large": (70_000, 30_000)}
PEER_REPLICATES = {"small": 8, "paper": 2}  # with few cases, one replicate's choice of penalty is mostly chance
OBJECTIVE_TOLERANCE, AUROC_TOLERANCE = 1e-5, 0.01


def measure() -> Iterator[Row]:
    for size in ("small", "paper"):
        yield from path_rows(size)
        yield from workflow_rows(size)
        yield selector_row("lasso", size)
        yield selector_row("tgl_hybrid", size)
    yield two_workers_row("tgl", "paper")
    yield selector_row("lasso", "large")
    for name, settings in {"tgl": {"n_replicates": 4}, "tgl_hybrid": {}}.items():
        yield selector_row(name, "large", **settings)
        yield two_workers_row(name, "large", **settings)


def path_rows(size: str) -> Iterator[Row]:
    """All 100 points of glmnet's default grid, on one replicate's node sums written out as plain columns."""
    data, (subsample,) = first_replicates(_study(size).train, 1)
    rows = subsample.rows
    problem, nodes = rf.make_selector("tgl").replicate_problem(data, rows)
    X, y, covariates, weights = data.X[rows] @ nodes, data.y[rows], data.covariates[rows], problem.weights
    strengths = LassoPath(problem).max_strength * GRID_RATIO ** np.arange(100)
    (fits, seconds), peak = isolated(_timed_path, X.tocsc(), y, covariates, weights, strengths)

    def objectives(fits: np.ndarray) -> np.ndarray:
        loss = np.logaddexp(0, (1 - 2 * y)[:, None] * _log_odds(fits, X, covariates)).mean(axis=0)
        return loss + strengths * (weights @ np.abs(fits[-len(weights) :]))

    for peer, command in _peers("glmnet", "adelie"):
        tables = {"y": y, "covariates": covariates, "weights": weights, "strengths": strengths}
        theirs, peer_seconds = _run_peer([*command, "path"], X, tables)
        excess = (objectives(fits) / objectives(theirs) - 1).max()
        accuracy = f"objective / peer's - 1: at most {excess:.0e}"
        shape = f"{X.shape[0]:,} x {X.shape[1]:,}"
        yield Row("Lasso path", shape, seconds, peak, peer, peer_seconds, accuracy, excess < OBJECTIVE_TOLERANCE)


def workflow_rows(size: str) -> Iterator[Row]:
    """100 replicates. A peer runs the first few, on the same subsamples and folds, and its time is scaled up."""
    study, n_shared = _study(size), PEER_REPLICATES[size]
    data, subsamples = first_replicates(study.train, n_shared)
    folds = np.full((len(data.y), n_shared), -1)
    for replicate, subsample in enumerate(subsamples):
        folds[subsample.rows, replicate] = subsample.folds
    ours, _ = _timed_fit("tgl", size, {"n_replicates": n_shared})
    yield (row := selector_row("tgl", size))
    for peer, command in _peers("hclust + cv.glmnet", "fastcluster + adelie"):
        tables = {"y": data.y, "covariates": data.covariates, "folds": folds}
        fits, seconds = _run_peer([*command, "workflow"], data.X, tables)
        theirs = roc_auc_score(study.test.y, _log_odds(fits, study.test.X, study.test.covariates).mean(axis=1))
        accuracy = f"AUROC {ours:.3f} against {theirs:.3f} on the {n_shared} replicates that the peer ran"
        scaled, equal = seconds * 100 / n_shared, ours > theirs - AUROC_TOLERANCE
        yield Row(row.feature, row.size, row.seconds, row.peak_mb, peer, scaled, accuracy, equal)


@cache
def selector_row(name: str, size: str, **settings: Any) -> Row:
    (auroc, seconds), peak = isolated(_timed_fit, name, size, settings)
    n_replicates = rf.make_selector(name, **settings).get_params().get("n_replicates")
    feature = f"`{name}`" + (f", {n_replicates} replicates" if n_replicates else "")
    return Row(feature, "{:,} x {:,}".format(*SIZES[size]), seconds, peak, accuracy=f"AUROC {auroc:.3f}")


def two_workers_row(name: str, size: str, **settings: Any) -> Row:
    one, two = selector_row(name, size, **settings), selector_row(name, size, n_jobs=2, **settings)
    feature, same = f"{two.feature}, two workers", two.accuracy == one.accuracy
    return Row(feature, two.size, two.seconds, two.peak_mb, "one worker", one.seconds, two.accuracy, same)


def _study(size: str) -> Any:
    n_train, n_codes = SIZES[size]
    return planted(0, n_train=n_train, n_codes=n_codes)


def first_replicates(train: Dataset, n: int) -> tuple[TrainingData, list[Subsample]]:
    """The subsamples and folds that `tgl` draws by default."""
    data, tgl = training_data(train.X, train.y * 1.0, train.covariates, None, None), rf.make_selector("tgl")
    return data, [Subsample.draw(data, tgl.subsample, tgl.n_folds, seed) for seed in seeds(tgl.random_state, n)]


def _timed_fit(name: str, size: str, settings: dict[str, Any]) -> tuple[float, float]:
    """The held-out AUROC, and the seconds that `fit` took once the kernels were loaded."""

    def fit(data: Dataset) -> Any:
        selector = rf.make_selector(name, **settings)
        return selector.fit(data.X, data.y, covariates=data.covariates, hierarchy=data.hierarchy)

    fit(planted(0, n_train=300, n_test=0, n_codes=300, codes_per_row=3).train)
    study = _study(size)
    selector, seconds = timed(fit, study.train)
    return roc_auc_score(study.test.y, selector.decision_function(study.test.X, study.test.covariates)), seconds


def _timed_path(X: Any, y: Any, covariates: Any, weights: Any, strengths: Any) -> tuple[np.ndarray, float]:
    def solve(strengths: np.ndarray) -> list[Any]:
        path = LassoPath(LassoProblem(X, y, covariates, weights))
        return [path.descend(strength).fit() for strength in strengths]

    solve(strengths[:2])
    fits, seconds = timed(solve, strengths)
    return np.transpose([[fit.intercept, *fit.covariate_coef, *fit.coef] for fit in fits]), seconds


def _log_odds(fits: np.ndarray, X: Any, covariates: Any) -> np.ndarray:
    return sparse.hstack([np.ones((X.shape[0], 1)), sparse.csr_array(np.asarray(covariates)), X]) @ fits


def _peers(r_name: str, python_name: str) -> Iterator[tuple[str, list[Any]]]:
    here = Path(__file__).parent
    if rscript := shutil.which("Rscript"):
        yield r_name, [rscript, here / "peer_glmnet.R"]
    if python := os.environ.get("RAREFEAT_ADELIE_PYTHON"):
        yield python_name, [python, "-I", here / "peer_adelie.py"]


def _run_peer(command: list[Any], X: Any, tables: dict[str, np.ndarray]) -> tuple[np.ndarray, float]:
    with tempfile.TemporaryDirectory() as folder:
        io.mmwrite(Path(folder, "X.mtx"), X.astype(float))
        for name, table in tables.items():
            np.savetxt(Path(folder, f"{name}.csv"), table, delimiter=",")
        environment = os.environ | dict.fromkeys(THREAD_SETTINGS, "1")
        seconds = float(subprocess.check_output([*command, folder], env=environment, text=True).split()[-1])
        return io.mmread(Path(folder, "fits.mtx"), spmatrix=False).toarray(), seconds
