"""Each step with the recommended design, through the command line and through Python, on the clock."""

import os
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

import ohdsi_rarefeat as rf
from benchmarks.commands import Checkout
from benchmarks.databases import simulated_database
from benchmarks.harness import Row, isolated, timed
from benchmarks.tables import show
from ohdsi_rarefeat.design.built_in_studies import RECOMMENDED

PERSONS = (6_000, 100_000)
MODEL = "results/models/history.risk_score.json"
ZIP = "results_site.zip"


def measure(persons: Sequence[int] = PERSONS) -> Iterator[Row]:
    for size in persons:
        with simulated_database(size) as cdm, tempfile.TemporaryDirectory() as folder:
            label = f"{size:,} persons"
            yield from _commands(cdm, Path(folder, "command"), label)
            calls, _ = isolated(_calls, cdm, Path(folder, "python"), threads=os.cpu_count())
            yield from (Row(f"`{name}`", label, seconds) for name, seconds in calls.items())


def _commands(cdm: Path, work: Path, size: str) -> Iterator[Row]:
    run = work / "run"
    first = Checkout().fresh_run(run, RECOMMENDED, "--cdm", cdm, "--database-id", "site")
    yield Row("`rarefeat run`", size, first.clock_seconds, first.peak_mb)
    commands: dict[str, list[object]] = {
        "concepts": ["heart failure", "--cdm", cdm],
        "check --self-test": [RECOMMENDED, "--cdm", cdm],
        "score": [run / MODEL, "--cdm", cdm, "--out", work / "risks.csv"],
        "export --to atlas": [run, "--cdm", cdm, "--out", work / "atlas"],
        "export --to plp": [run, "--cdm", cdm, "--out", work / "plp"],
        "upload": [run / ZIP, "--to", work / "results.duckdb"],
    }
    for name, arguments in commands.items():
        usage = Checkout().command(*name.split(), *arguments)
        yield Row(f"`rarefeat {name}`", size, usage.clock_seconds, usage.peak_mb)


def _calls(cdm: Path, work: Path) -> dict[str, float]:
    """The seconds of each call, one after the other in one session."""
    import_module("ohdsi_rarefeat.study.runner")  # the commands' figures include the imports
    run = work / "run"
    data = rf.extract(RECOMMENDED, cdm)["history"]
    calls: dict[str, Callable[[], object]] = {
        "rf.run": partial(rf.run, RECOMMENDED, cdm, run, database_id="site"),
        "rf.compare": partial(rf.compare, data, [{"selection": "risk_score"}], work / "compared"),
        "rf.load_model().score": lambda: rf.load_model(run / MODEL).score(cdm, groups=True),
        "rf.export": partial(rf.export, run, "plp", work / "plp", cdm=cdm),
        "rf.upload": partial(rf.upload, run / ZIP, work / "results.duckdb"),
    }
    return {name: timed(call)[1] for name, call in calls.items()}


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.recommended", description=__doc__)
    parser.add_argument("--persons", type=int, nargs="+", default=PERSONS, help=f"default {PERSONS}")
    parser.add_argument("--write", action="store_true", help="put the table on the performance page")
    options = parser.parse_args()
    return 0 if show("recommended", measure(options.persons), write=options.write) else 1


if __name__ == "__main__":
    sys.exit(main())
