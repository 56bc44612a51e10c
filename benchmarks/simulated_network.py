"""`python -m benchmarks.simulated_network TABLE` measures the network score on made-up sites and outcomes.

`planted` takes sites of different habits and sizes, `shuffled` counts false confirmations on real codes, and `fifty`
times a merge of fifty sites.
"""

import argparse
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import ohdsi_rarefeat as rf
from benchmarks.network_score import OWN_SCORE, SITE_ROWS
from benchmarks.real_tasks import load_task
from benchmarks.studies import command
from benchmarks.survey_cdm import STUDY, write_cdm
from ohdsi_rarefeat.design.built_in_studies import RECOMMENDED
from ohdsi_rarefeat.design.files import StudyLike
from ohdsi_rarefeat.fitting.splitter import Splitter
from ohdsi_rarefeat.results.bundle import Results
from ohdsi_rarefeat.simulate import simulate
from ohdsi_rarefeat.simulate.truth import dementia_groups
from ohdsi_rarefeat.stats import auroc

SIZES = (5_000, 8_000, 12_000, 18_000)
OUTSIDE_SIZE = 30_000
SHUFFLED_SITES = 3
SHUFFLED_ROWS = 1_000
Figures = Iterator[tuple[str, float]]


def one_round(study: StudyLike, cdms: Mapping[str, Path], out: Path) -> Results:
    for name, cdm in cdms.items():
        rf.run(study, cdm, out / name, database_id=name, n_jobs=1)
    return rf.merge([out / name for name in cdms], out / "merged")


def planted(seed: int, work: Path) -> Figures:
    first = 10 * seed + 1
    cdms = {f"site{first + at}": work / f"{at}.duckdb" for at in range(len(SIZES))}
    for at, (cdm, persons) in enumerate(zip(cdms.values(), SIZES, strict=True)):
        simulate(cdm, persons, first + at, site=first + at)
    simulate(work / "outside.duckdb", OUTSIDE_SIZE, first + 9, site=first + 9)
    study = rf.load_study(RECOMMENDED, {"analyses": [{"selection": "risk_score"}]})
    outside = rf.extract(study, work / "outside.duckdb")["history"]
    outside = outside.take_rows(~np.isnan(outside.y))
    one_round(study, cdms, work / "1")
    one_round(work / "1/merged/next_round", cdms, work / "2")
    alone = [
        _judged(work / "1" / name / OWN_SCORE, outside) for name in cdms if (work / "1" / name / OWN_SCORE).exists()
    ]
    yield "AUROC: median site", np.median([each[0] for each in alone])
    best = max(alone, key=lambda each: each[1])
    yield from zip(("planted codes: best site", "other codes: that site"), best[1:], strict=True)
    for number in "12":
        figures = _judged(work / number / "merged/models/network.json", outside)
        yield from zip((f"AUROC {number}", f"planted codes {number}", f"other codes {number}"), figures, strict=True)


def _judged(path: Path, data: rf.Dataset) -> tuple[float, int, int]:
    """A model's AUROC, and the planted and the other codes that alone get half of the weakest planted effect."""
    model = rf.load_model(path)
    n_codes = data.X.shape[1]
    each_alone = replace(data.take_rows(np.zeros(n_codes, dtype=int)), X=sparse.eye_array(n_codes, format="csr"))
    effects = model.inputs.features(model.code_matrix(each_alone)) @ model.estimator.coef_[: len(model.groups)]
    is_found = effects >= min(group.log_odds for group in dementia_groups()) / 2
    members = {member for group in dementia_groups() for member in group.members}
    is_planted = np.array([key in members for key in zip(data.features.vocabulary, data.features.code, strict=True)])
    return auroc(data.y, model.predict(data)).value, (is_found & is_planted).sum(), (is_found & ~is_planted).sum()


def shuffled(seed: int, work: Path) -> Figures:
    """Only the held-out outcomes are shuffled. A network of shuffled training rows would seldom have groups to test."""
    cohort = load_task("nhamcs_admission").cohort
    rng = np.random.default_rng(seed)
    is_held_out = Splitter.of(rf.load_study(STUDY)).is_held_out
    cdms = {}
    for at, rows in enumerate(rng.choice(len(cohort.rows), (SHUFFLED_SITES, SHUFFLED_ROWS), replace=False)):
        site = cohort.take_rows(rows)
        outcomes = site.y.copy()
        held_out = is_held_out(site.rows.person_id.to_numpy())
        outcomes[held_out] = rng.permutation(outcomes[held_out])
        cdms[f"site{at}"] = write_cdm(replace(site, rows=site.rows.assign(outcome=outcomes)), work / f"site{at}.duckdb")
    one_round(STUDY, cdms, work / "1")
    ratios = one_round(work / "1/merged/next_round", cdms, work / "2")["pooled_relative_risk"]
    tested = ratios[(ratios.selection == "network_score") & ratios.p_value.notna()]
    yield "Groups tested", len(tested)
    yield "Confirms a group", float((tested.confirmed != 0).any())


def fifty(seed: int, work: Path) -> Figures:
    """The heaviest merge: that of a later round, in which every site sends an update."""
    cohort = load_task("nhds2010").cohort
    rng = np.random.default_rng(seed)
    samples = {f"site{at}": rng.choice(len(cohort.rows), SITE_ROWS, replace=False) for at in range(50)}
    cdms = {name: write_cdm(cohort.take_rows(rows), work / f"{name}.duckdb") for name, rows in samples.items()}
    one_round(STUDY, dict(list(cdms.items())[:3]), work / "1")
    for name, cdm in cdms.items():
        rf.run(work / "1/merged/next_round", cdm, work / name, database_id=name, n_jobs=1)
    seconds, peak = command("merge", *(work / name / f"results_{name}.zip" for name in cdms), "--out", work / "merged")
    yield from {"Seconds": seconds, "Peak memory": peak}.items()


def main() -> None:
    tables = {each.__name__: each for each in (planted, shuffled, fifty)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=list(tables))
    parser.add_argument("--networks", type=int, default=1)
    options = parser.parse_args()
    rows = []
    for seed in range(options.networks):
        with tempfile.TemporaryDirectory() as work:
            rows.append(dict(tables[options.table](seed, Path(work))))
    table = pd.DataFrame(rows)
    print(pd.concat([table, table.mean().to_frame("Mean").T]).round(4).to_string())


if __name__ == "__main__":
    main()
