"""`python -m benchmarks.findings [SHUFFLES] [REPLICATES]`: how often a selection confirms a group, by chance and not.

It uses the demo's database and the study `mci_ad`. Each shuffle gets the study's own split, fit and tests, but no
report is drawn: a report names a finding if and only if a group of its primary selection is confirmed.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import ohdsi_rarefeat as rf
from benchmarks.harness import print_row
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.design.plan import plan
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.evaluation.relative_risk import RelativeRisk
from ohdsi_rarefeat.fitting.selecting import fit_selection
from ohdsi_rarefeat.fitting.splitter import Splitter
from ohdsi_rarefeat.plugin.fits import FittedSplit, Group
from ohdsi_rarefeat.simulate import demo, simulate
from ohdsi_rarefeat.simulate.truth import dementia_groups


def judged(study: Study, data: Dataset, selection: str) -> tuple[list[Group], pd.DataFrame]:
    """A selection's groups, and their rows of `relative_risk`."""
    split = Splitter(study.validation, study.seed).splits(data, study.min_cell_count)[0]
    fit = fit_selection(split, plan(study)["history"].selections[selection], {}, {}, n_jobs=1)
    pieces = RelativeRisk().tabulate(FittedSplit("history", split, {selection: fit}), "relative_risk")
    rows = [row for _, each in pieces for row in each if row["selection"] == selection]
    return fit.groups, pd.DataFrame(rows, columns=["confirmed", "relative_risk"])


def n_planted(confirmed: list[Group], data: Dataset) -> int:
    """The planted groups for which a confirmed group has most of its occurrences on their codes."""
    occurrences = data.X.sum(axis=0)
    codes = list(zip(data.features.vocabulary, data.features.code, strict=True))
    found = 0
    for planted in dementia_groups():
        inside = occurrences * np.array([code in planted.members for code in codes])
        found += any(2 * inside[group.columns].sum() > occurrences[group.columns].sum() for group in confirmed)
    return found


def measure(study: Study, data: Dataset, selection: str, n_shuffles: int) -> None:
    groups, rows = judged(study, data, selection)
    confirmed = [group for group, verdict in zip(groups, rows.confirmed, strict=True) if verdict == 1]
    by_chance = []
    for seed in range(n_shuffles):
        outcome = np.random.default_rng(seed).permutation(data.rows.outcome)
        by_chance.append(judged(study, replace(data, rows=data.rows.assign(outcome=outcome)), selection)[1])
    ratios = pd.concat(by_chance).relative_risk.dropna() if by_chance else pd.Series()
    print_row(
        study.selections[selection].selector,
        f"{n_planted(confirmed, data)} of {len(dementia_groups())}",
        f"{sum(len(each) > 0 for each in by_chance)} of {n_shuffles}",
        f"{sum(each.confirmed.any() for each in by_chance)} of {n_shuffles}",
        f"{(ratios > 1).sum()} of {len(ratios)}",
    )


def main(n_shuffles: int = 100, n_replicates: int = 20) -> None:
    study = rf.load_study("mci_ad", {f"selections.{name}.n_replicates": n_replicates for name in ("tgl", "hybrid")})
    with tempfile.TemporaryDirectory() as folder:
        simulate(cdm := Path(folder) / "cdm.duckdb", demo.PERSONS, demo.SEED)
        data = rf.extract(study, cdm)["history"]
    print_row("Selector", "Planted groups confirmed", "Shuffles with a group", "With a finding", "Their ratios above 1")
    print("|---" * 5 + "|")
    for selection in ("hybrid", "tgl"):
        measure(study, data, selection, n_shuffles)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
