"""`python -m benchmarks.consensus [FIRST_SITE...]`: how well a consensus finds the planted codes, against one site."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import ohdsi_rarefeat as rf
from benchmarks.harness import print_row
from ohdsi_rarefeat.results.bundle import Results
from ohdsi_rarefeat.simulate import simulate
from ohdsi_rarefeat.simulate.truth import dementia_groups
from tests.support.sites import covered_codes, recovery

SIZES = (8_000, 12_000, 16_000)
FIRST_SITES = (11, 21)
SELECTIONS = {
    "tgl": {"selector": "tgl", "n_replicates": 20},
    "tgl_hybrid": {"selector": "tgl_hybrid", "n_replicates": 20},
    "risk_score": {"selector": "risk_score"},
    "lasso": {"selector": "lasso"},
    "rollup": {"selector": "lasso", "with_ancestors": True},
    "grf": {"selector": "grf", "n_features": 100, "n_trees": 300},
    "prevalence": {"selector": "prevalence", "n_features": 100},
}


def run_sites(first_site: int, folder: Path) -> list[Path]:
    study = rf.load_study("mci_ad", {"selections": SELECTIONS, "analyses": [], "primary": None})
    for site, persons in enumerate(SIZES, first_site):
        simulate(cdm := folder / f"{site}.duckdb", persons, site, site=site)
        rf.run(study, cdm, folder / str(site), database_id=f"site{site}", n_jobs=1)
    return [folder / str(site) for site in range(first_site, first_site + len(SIZES))]


def compared(sites: list[Results], merged: Results, selection: str) -> list[str]:
    """The cells of one selection's row."""
    with_ancestors = bool(SELECTIONS[selection].get("with_ancestors"))
    tables = [*(site["selected_groups"] for site in sites), merged["consensus_groups"]]
    *alone, together = (covered_codes(rows[rows.selection == selection], with_ancestors) for rows in tables)
    chosen = {code for groups in alone for group in groups for code in group}
    f1_alone = [recovery(groups, dementia_groups())[0] for groups in alone]
    return [
        ", ".join(str(len(groups)) for groups in alone),
        str(len(together)),
        str(len(set().union(*together) - chosen)),
        f"{np.median(f1_alone):.3f}",
        f"{recovery(together, dementia_groups())[0]:.3f}",
    ]


def print_network(runs: list[Path], out: Path) -> None:
    sites = [rf.load_results(run) for run in runs]
    merged = rf.merge(runs, out)
    for selection in sites[0]["selections"].selection:
        print_row(", ".join(run.name for run in runs), selection, *compared(sites, merged, selection))


if __name__ == "__main__":
    print_row("Sites", "Selection", "Their groups", "Consensus groups", "Codes of no site", "F1: median", "consensus")
    print("|---" * 7 + "|")
    for first in map(int, sys.argv[1:] or FIRST_SITES):
        with tempfile.TemporaryDirectory() as name:
            print_network(run_sites(first, Path(name)), Path(name) / "merged")
