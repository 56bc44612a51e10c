"""A coordinator's two steps, through the command line and through Python."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import ohdsi_rarefeat as rf
from benchmarks.databases import simulated_database
from benchmarks.harness import Row, isolated, timed
from benchmarks.studies import SIZES, command

N_SITES = (3, 10)


def measure() -> Iterator[Row]:
    with simulated_database(SIZES["mci_ad"][-1]) as cdm, tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        package = work / "package"
        yield Row("`rarefeat package mci_ad --cdm`", "", *command("package", "mci_ad", "--cdm", cdm, "--out", package))
        zips = [_site(package, cdm, work, f"site{n}") for n in range(max(N_SITES))]
        for n in N_SITES:
            yield Row("`rarefeat merge`", f"{n} sites", *command("merge", *zips[:n], "--out", work / f"command_{n}"))
            seconds, peak = isolated(_merge, zips[:n], work / f"python_{n}")
            ours, theirs = (_tables(work / f"{way}_{n}") for way in ("python", "command"))
            yield Row("`rf.merge`", f"{n} sites", seconds, peak, accuracy="The command's tables", equal=ours == theirs)


def _site(package: Path, cdm: Path, work: Path, name: str) -> Path:
    """One database stands for every site, so that all but the first resume from checkpoints."""
    rf.run(package, cdm, work / "run", database_id=name)
    return (work / "run" / f"results_{name}.zip").rename(work / f"{name}.zip")


def _merge(zips: list[Path], out: Path) -> float:
    return timed(rf.merge, zips, out)[1]


def _tables(folder: Path) -> dict[str, bytes]:
    tables = {path.name: path.read_bytes() for path in folder.rglob("*.csv")}
    if not tables:
        raise RuntimeError(f"The merge wrote no table to {folder}")
    return tables
