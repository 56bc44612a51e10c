"""`python -m benchmarks.consensus`: how well a network's consensus recovers the planted groups, against one site."""

import tempfile
from pathlib import Path

import numpy as np

import ohdsi_rarefeat as rf
from benchmarks.harness import print_row
from ohdsi_rarefeat.simulate import simulate
from ohdsi_rarefeat.simulate.truth import dementia_groups
from tests.support.sites import recovery

SIZES = (8_000, 12_000, 16_000)
FIRST_SITES = (11, 21, 31)
DESIGN = {"selections": {"tgl": {"selector": "tgl", "n_replicates": 20}}, "analyses": []}


def network(first_site: int, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The recovery of each site, and that of the consensus."""
    study, runs = rf.load_study("mci_ad", DESIGN), {}
    for site, persons in enumerate(SIZES, first_site):
        simulate(cdm := folder / f"{site}.duckdb", persons, site, site=site)
        runs[folder / str(site)] = rf.run(study, cdm, folder / str(site), n_jobs=1)
    alone = [recovery(each.selected_groups, dementia_groups()) for each in runs.values()]
    return np.array(alone), np.array(recovery(rf.merge(runs, folder / "merged").consensus_groups, dementia_groups()))


if __name__ == "__main__":
    print("| Sites | F1: median site | best site | consensus | Jaccard: median site | best site | consensus |")
    print("|---" * 7 + "|")
    for first in FIRST_SITES:
        with tempfile.TemporaryDirectory() as name:
            alone, together = network(first, Path(name))
        cells = np.column_stack([np.median(alone, axis=0), alone.max(axis=0), together]).ravel()
        print_row(f"{first} to {first + len(SIZES) - 1}", *(f"{each:.2f}" for each in cells))
