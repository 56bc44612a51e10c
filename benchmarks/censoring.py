"""`python -m benchmarks.censoring simulated|nhanes|outcomes [N_RUNS]`: the figures on censoring and several outcomes.

`nhanes` needs the real tasks, and Rscript with glmnet and survival.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmwrite
from scipy.special import expit, logit

import ohdsi_rarefeat as rf
from benchmarks.databases import simulated_database
from benchmarks.harness import print_row
from benchmarks.real_tasks import load_task
from ohdsi_rarefeat import stats
from ohdsi_rarefeat.plugin.censoring import weights_of
from ohdsi_rarefeat.study.outcomes import extract_outcomes
from tests.support.follow_up import HORIZON, Followed, followed

TEN_YEARS = 3652


def simulated(n_runs: int) -> None:
    """Known risks. Format 1 keeps only those who are alive and observed through the whole window."""
    everyone = followed(200_000, seed=0)
    found = {
        "Censoring weights (the default)": [],
        "Complete follow-up only (format 1)": [],
        "The same, with every case": [],
    }
    covered = []
    for seed in range(1, n_runs + 1):
        data = followed(5000, seed)
        follow_up = data.follow_up
        # The simulation ends at the outcome, so cases leave afterwards as their kind of non-cases do.
        leaves_later = np.random.default_rng(seed).random(5000) > np.exp((follow_up.time - HORIZON) / data.mean_stay)
        is_complete = (follow_up.time >= HORIZON) & (follow_up.event == 0)
        is_case = follow_up.y == 1
        fits = [(slice(None), follow_up)]
        fits += [(rows, is_case[rows]) for rows in (is_complete | (is_case & ~leaves_later), is_complete | is_case)]
        for name, (rows, y) in zip(found, fits, strict=True):
            model = rf.make_model("logistic").fit(data.X[rows], y, covariates=data.age[rows])
            scores = model.decision_function(everyone.X, everyone.age)
            slope = stats.calibration(everyone.had_outcome, scores).slope.value
            found[name].append((expit(scores).mean() / everyone.risk.mean(), slope))
        covered.append(_covers(data, stats.auroc(everyone.had_outcome, everyone.risk).value))
    print_row("Fit", "Mean risk over the true one", "Calibration slope")
    for name, values in found.items():
        print_row(name, *(f"{each:.2f}" for each in np.mean(values, axis=0)))
    print("Coverage of AUROC, slope and intercept:", np.mean(covered, axis=0))


def _covers(data: Followed, true_auroc: float) -> list[bool]:
    weights = weights_of(data.follow_up, data.X, data.age[:, None])
    known = weights > 0
    arguments = (data.follow_up.y[known], logit(data.risk)[known])
    fit = stats.calibration(*arguments, weights=weights[known])
    truths = ((stats.auroc(*arguments, weights=weights[known]), true_auroc), (fit.slope, 1), (fit.intercept, 0))
    return [each.lower < truth < each.upper for each, truth in truths]


def nhanes(n_splits: int) -> None:
    """Cardiovascular death within ten years, where others compete. Each half of the odd ids predicts the other."""
    data = load_task("nhanes_mortality").cohort
    path = Path(os.environ["RAREFEAT_TEST_DATA"], "tasks/nhanes_mortality/records.parquet")
    records = pd.read_parquet(path).set_index("id").loc[data.rows.person_id]
    follow_up = rf.TimeToEvent(records.time, records.event, TEN_YEARS)
    weights = weights_of(follow_up, data.X, data.covariates.to_numpy())
    known = weights > 0
    _risk_score(data.take_rows(slice(2000)), data, follow_up[:2000])  # loads the compiled kernels
    print_row("Mean risk", "Aalen-Johansen", "At 65 or over", "Aalen-Johansen", "AUROC", "Cox's", "Seconds", "Cox's")
    for seed in range(n_splits):
        half = np.random.default_rng(seed).random(len(follow_up)) < 0.5
        scores = np.empty((2, len(follow_up)))
        seconds = np.zeros(2)
        for rows in (half, ~half):
            for at, method in enumerate((_risk_score, _cox_lasso)):
                scores[at, ~rows], taken = method(data.take_rows(rows), data.take_rows(~rows), follow_up[rows])
                seconds[at] += taken / 2
        figures = []
        for rows in (slice(None), (records.age >= 65).to_numpy()):
            figures += [expit(scores[0, rows]).mean(), stats.cumulative_incidence(follow_up[rows])[0]]
        for each in scores:
            halves = (known & half, known & ~half)
            figures.append(np.mean([stats.auroc(follow_up.y[r], each[r], weights=weights[r]).value for r in halves]))
        print_row(*(f"{each:.4f}" for each in figures), *(f"{each:.1f}" for each in seconds))


def _risk_score(train: rf.Dataset, test: rf.Dataset, follow_up: rf.TimeToEvent) -> tuple[np.ndarray, float]:
    """Its log-odds for the test rows, and its CPU seconds."""
    start = time.process_time()
    score = rf.make_selector("risk_score", n_jobs=1)
    score.fit(train.X, follow_up, covariates=train.covariates, hierarchy=train.hierarchy)
    seconds = time.process_time() - start
    return score.decision_function(test.X, test.covariates), seconds


def _cox_lasso(train: rf.Dataset, test: rf.Dataset, follow_up: rf.TimeToEvent) -> tuple[np.ndarray, float]:
    """Its linear predictor for the test rows, and its CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (("train", train), ("test", test)):
            design = sparse.hstack([sparse.csr_array(data.covariates), data.with_ancestors().X])
            mmwrite(Path(folder, f"{name}.mtx"), design)
        np.savetxt(Path(folder, "factors.txt"), np.arange(design.shape[1]) >= train.covariates.shape[1])
        pd.DataFrame({"time": follow_up.time, "event": follow_up.event}).to_csv(Path(folder, "rows.csv"))
        command = ["Rscript", Path(__file__).with_name("peer_cox.R"), folder]
        seconds = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return np.loadtxt(Path(folder, "scores.txt")), float(seconds)


def outcomes(n_runs: int) -> None:
    """The CPU seconds to extract one outcome and three, for statin users among 30,000 simulated persons."""
    sets = {name: {"codes": {"ICD10CM": [code]}} for name, code in (("hf", "I50"), ("stroke", "I63"), ("mi", "I21"))}
    study = rf.load_study(
        {
            "concept_sets": {**sets, "statin": {"domain": "drug", "codes": {"ATC": ["C10AA"]}}},
            "cohort": {"entry": "statin", "washout_period": 365},
            "outcomes": {name: {"event": name, "risk_window_end": 1095} for name in sets},
            "datasets": {"history": {"covariates": ["age", "female", "charlson"]}},
            "analyses": [{"selection": "lasso"}],
        }
    )
    print_row("One outcome", "Three")
    with simulated_database(30_000) as path, rf.connect(path) as cdm:
        for _ in range(n_runs):
            start = time.process_time()
            rf.extract(study.for_outcome("hf"), cdm)
            middle = time.process_time()
            extract_outcomes(study, cdm)
            print_row(f"{middle - start:.2f}", f"{time.process_time() - middle:.2f}")


if __name__ == "__main__":
    benchmark = {"simulated": simulated, "nhanes": nhanes, "outcomes": outcomes}[sys.argv[1]]
    benchmark(int(sys.argv[2]) if sys.argv[2:] else 5)
