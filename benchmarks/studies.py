"""Whole studies, through the command line and through Python, on every core."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import ohdsi_rarefeat as rf
from benchmarks.commands import Checkout
from benchmarks.databases import CORONARY_PERSONS, simulated_database
from benchmarks.harness import Row, isolated, timed

SIZES = {"mci_ad": (2_000, 20_000), "cad_mortality": (20_000, CORONARY_PERSONS)}


def command(*arguments: object, **environment: str) -> tuple[float, float]:
    """Seconds from start to exit, and the peak memory in MB."""
    usage = Checkout(environment=environment).command(*arguments)
    return usage.clock_seconds, usage.peak_mb


def described(out: Path) -> tuple[str, str]:
    results = rf.load_results(out)
    performance = results.performance
    scored = f"{(performance.status == 'ok').sum()} of {len(performance)} analyses scored"
    return f"{results.attrition.persons.iloc[-1]:,} patients", f"{scored}; best AUROC {performance.auroc.max():.3f}"


def through_python(name: str, cdm: Path, out: Path) -> float:
    return timed(rf.run, name, cdm, out)[1]


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        yield Row("`rarefeat --help`", "best of 5", *min(command("--help") for _ in range(5)))
        yield Row(
            "`rarefeat demo`, compilation included",
            "",
            *command("demo", "--out", work / "cold", NUMBA_CACHE_DIR=str(work / "numba")),
        )
        yield Row(
            "`rarefeat demo`, compiled",
            "",
            *command("demo", "--out", work / "warm", NUMBA_CACHE_DIR=str(work / "numba")),
        )
        for name, sizes in SIZES.items():
            for persons in sizes:
                with simulated_database(persons) as cdm:
                    yield from study_rows(name, cdm, work / f"{name}_{persons}", in_depth=persons == 20_000)


def study_rows(name: str, cdm: Path, out: Path, *, in_depth: bool) -> Iterator[Row]:
    seconds, peak = command("run", name, "--cdm", cdm, "--out", out)
    size, accuracy = described(out)
    yield Row(f"`rarefeat run {name}`", size, seconds, peak, accuracy=accuracy)
    if in_depth and name == "mci_ad":
        yield Row("The same again, from its checkpoints", size, *command("run", name, "--cdm", cdm, "--out", out))
        yield Row(f"`rarefeat check {name}`", size, *command("check", name, "--cdm", cdm))
        seconds, peak = isolated(through_python, name, cdm, out / "python", threads=os.cpu_count())
        same = rf.load_results(out / "python").files["performance.csv"] == rf.load_results(out).files["performance.csv"]
        yield Row(f'`rf.run("{name}")`', size, seconds, peak, accuracy="The command's results", equal=same)
