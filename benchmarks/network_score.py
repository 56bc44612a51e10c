"""`python -m benchmarks.network_score TASK` measures how near a network's score comes to one fitted to pooled rows.

Six sites are CDMs of real records, and go through `package`, `run` and `merge`. Every score is tested on up to 30,000
records of no site. To try a change, tune with `--ids even`.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

import ohdsi_rarefeat as rf
from benchmarks.real_tasks import load_task
from benchmarks.survey_cdm import STUDY, write_cdm
from ohdsi_rarefeat.stats import auroc, calibration

N_SITES = 6
SITE_ROWS = 2_000
TEST_ROWS = 30_000
OWN_SCORE = "results/models/history.risk_score.json"


def divided(task: str, cohort: rf.Dataset, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Each site's rows, and the test rows. An NHAMCS site is one region in one year, and no test row is of a site's."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(cohort.rows))
    if task != "nhamcs_admission":
        *sites, rest = np.split(order, SITE_ROWS * np.arange(1, N_SITES + 1))
        return sites, rest[:TEST_ROWS]
    records = pd.read_parquet(Path(os.environ["RAREFEAT_TEST_DATA"]) / "tasks" / task / "records.parquet")
    places = records.set_index("id").loc[cohort.rows.person_id].groupby(["site", "year"]).ngroup().to_numpy()[order]
    chosen = rng.choice(places.max() + 1, N_SITES, replace=False)
    return [order[places == each][:SITE_ROWS] for each in chosen], order[~np.isin(places, chosen)][:TEST_ROWS]


def one_network(task: str, ids: str, seed: int, threshold: int, work: Path) -> Iterator[tuple[str, float]]:
    cohort = load_task(task, ids).cohort
    site_rows, test_rows = divided(task, cohort, seed)
    cdms = [write_cdm(cohort.take_rows(rows), work / f"site{at}.duckdb") for at, rows in enumerate(site_rows)]
    everyone = write_cdm(cohort.take_rows(np.concatenate(site_rows)), work / "pooled.duckdb")
    test = rf.extract(STUDY, write_cdm(cohort.take_rows(test_rows), work / "test.duckdb"))["history"]

    def held_out(model: Path) -> float:
        return auroc(test.y, rf.load_model(model).predict(test)).value

    package = work / "package"
    rf.package(STUDY | {"min_cell_count": threshold}, package)
    rf.run(package, everyone, work / "pooled", n_jobs=1)
    yield "Pooled rows", held_out(work / "pooled" / OWN_SCORE)
    for number in (1, 2):
        runs = [work / f"{cdm.stem}_{number}" for cdm in cdms]
        for cdm, out in zip(cdms, runs, strict=True):
            rf.run(package, cdm, out, database_id=cdm.stem, n_jobs=1)
        if number == 1:
            yield "One site", np.mean([held_out(out / OWN_SCORE) for out in runs if (out / OWN_SCORE).exists()])
        for folder, max_groups, label in ((f"short_{number}", 30, ", 30 groups"), (f"merge_{number}", None, "")):
            rf.merge(runs, work / folder, max_groups=max_groups)
            score = work / folder / "models" / "network.json"
            yield f"Round {number}{label}", held_out(score)
        yield f"Slope {number}", calibration(test.y, logit(rf.load_model(score).predict(test))).slope.value
        package = work / folder / "next_round"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["nhds2010", "nhamcs_admission"])
    parser.add_argument("--ids", choices=["odd", "even"], default="odd")
    parser.add_argument("--networks", type=int, default=5)
    parser.add_argument("--threshold", type=int, default=5)
    options = parser.parse_args()
    rows = []
    for seed in range(options.networks):
        with tempfile.TemporaryDirectory() as work:
            rows.append(dict(one_network(options.task, options.ids, seed, options.threshold, Path(work))))
    table = pd.DataFrame(rows)
    mean = table.mean()
    closed = (mean.filter(like="Round") - mean["One site"]) / (mean["Pooled rows"] - mean["One site"])
    summary = pd.DataFrame({"Mean": mean, "Share of the gap closed": closed}).T
    print(pd.concat([table, summary]).round(4).to_string())


if __name__ == "__main__":
    main()
