"""The speed of the honest forest, beside R's grf where `Rscript` is on the PATH, and of `xgboost`."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from scipy import io, sparse
from scipy.stats import spearmanr

import ohdsi_rarefeat as rf
from benchmarks.boosting import records
from benchmarks.harness import Row, isolated, timed
from benchmarks.planted import planted
from ohdsi_rarefeat.stats import auroc

SIZES = {"small": (1000, 3000, 8000), "paper": (4793, 18_000, 2000), "ten times": (47_930, 18_000, 2000)}
"""Training rows, codes and test rows. R holds the test rows densely, which limits them at the larger width."""
PEER_TREES = 2000
AUROC_TOLERANCE, LEAST_SPEARMAN = 0.02, 0.9

Split = tuple[rf.Dataset, rf.Dataset]


def measure() -> Iterator[Row]:
    yield model_row("grf", _codes("small"), peer=True, n_trees=PEER_TREES)
    for n_codes in (None, 100):
        yield model_row("grf", _codes("paper", n_codes), peer=True, n_trees=PEER_TREES)
        yield model_row("grf", _codes("ten times", n_codes), n_trees=PEER_TREES)
    yield model_row("grf", _codes("paper", 100), n_trees=10_000)
    train = _codes("paper")[0]
    seconds, peak = isolated(_select, train)
    yield Row("Selector `grf`", _size(train, 10_000), seconds, peak)
    for n_rows in (5000, 35_000, 500_000):
        yield model_row("xgboost", records(n_rows))


def model_row(name: str, split: Split, peer: bool = False, **parameters: int) -> Row:
    """Fitting, tuning included, and scoring the test rows."""
    train, test = split
    (scores, seconds), peak = isolated(_fit_and_score, name, parameters, train, test)
    ours, start = (
        auroc(test.y, scores).value,
        (f"Model `{name}`", _size(train, parameters.get("n_trees")), seconds, peak),
    )
    if not (peer and shutil.which("Rscript")):
        return Row(*start, accuracy=f"AUROC {ours:.3f}")
    peer_scores, peer_seconds = _r_forest(train, test, parameters["n_trees"])
    theirs, agreement = auroc(test.y, peer_scores).value, spearmanr(scores, peer_scores).statistic
    accuracy = f"AUROC {ours:.3f} against {theirs:.3f}; Spearman {agreement:.3f}"
    equal = abs(ours - theirs) < AUROC_TOLERANCE and agreement > LEAST_SPEARMAN
    return Row(*start, "R grf", peer_seconds, accuracy, bool(equal))


@cache
def _codes(size: str, n_codes: int | None = None) -> Split:
    """Every code of the training rows, or the commonest of the planted ones, as a selector might leave."""
    n_rows, n_columns, n_test = SIZES[size]
    study = planted(0, n_train=n_rows, n_test=n_test, n_codes=n_columns)
    counts, members = study.train.X.sum(axis=0), np.concatenate(study.groups)
    kept = np.flatnonzero(counts) if n_codes is None else members[np.argsort(-counts[members], kind="stable")[:n_codes]]
    return study.train.take_columns(kept), study.test.take_columns(kept)


def _size(train: rf.Dataset, n_trees: int | None) -> str:
    return f"{train.X.shape[0]:,} x {train.X.shape[1]:,}" + (f", {n_trees:,} trees" if n_trees else "")


def _fit_and_score(name: str, parameters: dict[str, int], train: rf.Dataset, test: rf.Dataset) -> tuple:
    def run(X: sparse.csr_array, y: np.ndarray, **extras: object) -> np.ndarray:
        return rf.make_model(name, **parameters).fit(X, y, **extras).decision_function(test.X, test.covariates)

    warm_up = train.take_rows(np.concatenate([np.flatnonzero(train.y == label)[:5] for label in (0, 1)]))
    run(warm_up.X, warm_up.y, covariates=warm_up.covariates)  # loads the libraries and the compiled code
    return timed(run, train.X, train.y, covariates=train.covariates, person_ids=train.rows.person_id)


def _select(train: rf.Dataset) -> float:
    rf.make_selector("grf", n_trees=2).fit(train.X, train.y)
    return timed(rf.make_selector("grf").fit, train.X, train.y, covariates=train.covariates)[1]


def _r_forest(train: rf.Dataset, test: rf.Dataset, n_trees: int) -> tuple[np.ndarray, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part, data in {"train": train, "test": test}.items():
            io.mmwrite(folder / f"{part}.mtx", sparse.hstack([data.X, sparse.csr_array(data.covariates)]))
        np.savetxt(folder / "y.csv", train.y)
        command = ["Rscript", str(Path(__file__).with_name("grf.R")), name, str(n_trees)]
        seconds = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return np.loadtxt(folder / "scores.csv"), seconds
