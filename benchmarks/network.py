"""A coordinator's two steps, through the command line and through Python."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import ohdsi_rarefeat as rf
from benchmarks.databases import simulated_database
from benchmarks.harness import Row, isolated, timed
from benchmarks.studies import SIZES, command
from ohdsi_rarefeat.simulate import simulate

N_SITES, SITE_PERSONS = (3, 10), 6_000


def measure() -> Iterator[Row]:
    with simulated_database(SIZES["mci_ad"][-1]) as cdm, tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        package = work / "package"
        yield Row("`rarefeat package mci_ad --cdm`", "", *command("package", "mci_ad", "--cdm", cdm, "--out", package))
        zips = [_site(package, work, 1 + n) for n in range(max(N_SITES))]
        for n in N_SITES:
            yield Row("`rarefeat merge`", f"{n} sites", *command("merge", *zips[:n], "--out", work / f"command_{n}"))
            seconds, peak = isolated(_merge, zips[:n], work / f"python_{n}")
            ours, theirs = (_tables(work / f"{way}_{n}") for way in ("python", "command"))
            yield Row("`rf.merge`", f"{n} sites", seconds, peak, accuracy="The command's tables", equal=ours == theirs)


def _site(package: Path, work: Path, site: int) -> Path:
    simulate(cdm := work / f"{site}.duckdb", SITE_PERSONS, site, site=site)
    rf.run(package, cdm, work / f"run_{site}", database_id=f"site{site}")
    return work / f"run_{site}" / f"results_site{site}.zip"


def _merge(zips: list[Path], out: Path) -> float:
    return timed(rf.merge, zips, out)[1]


def _tables(folder: Path) -> dict[str, bytes]:
    tables = {path.name: path.read_bytes() for path in folder.rglob("*.csv")}
    if not tables:
        raise RuntimeError(f"The merge wrote no table to {folder}")
    return tables
