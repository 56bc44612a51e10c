"""`python -m benchmarks.boosting` prints the held-out AUROC of `xgboost` beside that of `logistic`."""

import os
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from benchmarks import nhds
from benchmarks.planted import planted
from ohdsi_rarefeat import Dataset, Hierarchy, make_model, make_selector
from ohdsi_rarefeat.plugin import Model
from ohdsi_rarefeat.stats import auroc

TEST_ROWS = 60_000


def records(n_rows: int, seed: int = 0) -> tuple[Dataset, Dataset]:
    """Training and test records like the second paper's: 100 correlated codes, four rows a person, 3% deaths."""
    rng, n = np.random.default_rng(seed), n_rows + TEST_ROWS
    person = np.arange(n) // 4
    conditions = rng.normal(size=(n // 4 + 1, 8)).astype(np.float32)[person]
    columns = [rng.random(n) < expit(conditions[:, j % 8] - 1 - 0.7 * np.log1p(j)) for j in range(100)]
    log_odds = sum(effect * column for effect, column in zip(rng.laplace(0, 0.3, 100), columns, strict=True))
    log_odds += sum(rng.normal(0, 1) * (columns[j] & columns[k]) for j, k in rng.integers(30, size=(30, 2)))
    died = rng.random(n) < expit(log_odds - log_odds.mean() + 0.4 * conditions[:, 0] - 4.2)
    X = sparse.csr_array(sparse.csr_array(np.array(columns)).T, dtype=np.float32)
    rows = pd.DataFrame({"person_id": person, "outcome": died * 1})
    data = Dataset(X, rows, rows[[]], Hierarchy.from_codes(map(str, range(100)), "Simulated"))
    return data.take_rows(slice(n_rows)), data.take_rows(slice(n_rows, None))


def held_out_auroc(model: Model, train: Dataset, test: Dataset) -> float:
    model.fit(train.X, train.y, covariates=train.covariates, person_ids=train.rows.person_id)
    return auroc(test.y, model.decision_function(test.X, test.covariates)).value


def tasks() -> Iterator[tuple[str, Dataset, Dataset]]:
    for n_rows in (5000, 35_000, 500_000):
        yield f"Simulated records, {n_rows:,} x 100", *records(n_rows, seed=2)
    study = planted(0, "single", n_codes=8000)
    yield "Simulated rare codes, 4,793 x 8,000", study.train, study.test
    if "RAREFEAT_TEST_DATA" in os.environ:
        train, test = nhds.reconstruction_split(0, ids="odd")
        kept = make_selector("greedy").fit(train.X, hierarchy=train.hierarchy).get_support()
        yield f"NHDS, {len(train.y):,} x 100", train.take_columns(kept), test.take_columns(kept)
        yield "NHDS, age 50 or over, 4,793 rows, all codes", *nhds.prediction_split(nhds.discharges(50, "odd"), 0)


if __name__ == "__main__":
    print("| Data | `xgboost` | `logistic` |\n|---|---|---|")
    for name, *split in tasks():
        models = (make_model("xgboost"), make_model("logistic"))
        print(f"| {name} |", *(f"{held_out_auroc(model, *split):.3f} |" for model in models), flush=True)
