"""Both built-in studies beside an earlier release: on its study files, the same database and the same libraries."""

import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

import ohdsi_rarefeat as rf
from benchmarks.commands import Checkout, Usage
from benchmarks.databases import CORONARY_PERSONS, simulated_database
from benchmarks.harness import Row
from benchmarks.tables import show

PERSONS = {"mci_ad": (20_000,), "cad_mortality": (20_000, CORONARY_PERSONS)}
PEER = "the release"
MOST_WORSE = 0.01
SHORT_REPEATS = 2


def measure(
    release: Path, persons: Mapping[str, Sequence[int]] = PERSONS, settings: Sequence[str] = ()
) -> Iterator[Row]:
    """`settings` change both sides' studies, as `rarefeat run --set` does."""
    for name, sizes in persons.items():
        study = [release / "cohort_definitions" / f"{name}.yaml", *(f"--set={each}" for each in settings)]
        for size in sizes:
            with simulated_database(size) as cdm, tempfile.TemporaryDirectory() as folder:
                yield from _rows(name, [*study, "--cdm", cdm], Checkout(release.resolve()), Path(folder))


def _rows(name: str, arguments: Sequence[object], release: Checkout, work: Path) -> Iterator[Row]:
    our_out = work / "ours"
    their_out = work / "theirs"
    sides = {our_out: Checkout(), their_out: release}
    checks = [_quickest(side, "check", *arguments) for side in sides.values()]
    theirs = release.fresh_run(their_out, *arguments)
    on_their_split = Checkout(environment={"HELD_OUT_AS_IN": str(their_out)}, module="benchmarks.same_persons")
    ours = on_their_split.fresh_run(our_out, *arguments)
    accuracy, is_equal = _accuracy(our_out, their_out)
    reruns = [_quickest(side, "run", *arguments, "--out", out) for out, side in sides.items()]
    size = f"{rf.load_results(our_out).attrition.persons.iloc[-1]:,} patients"
    job = f"`run {name}`"
    yield Row(f"{job}, clock", size, ours.clock_seconds, ours.peak_mb, PEER, theirs.clock_seconds, accuracy, is_equal)
    for label, (own, peer) in {job: (ours, theirs), f"{job} again": reruns, f"`check {name}`": checks}.items():
        yield Row(f"{label}, CPU", size, own.cpu_seconds, None, PEER, peer.cpu_seconds)


def _quickest(side: Checkout, *arguments: object) -> Usage:
    """The first time may have to write bytecode, or to read the libraries from disk."""
    return min((side.command(*arguments) for _ in range(SHORT_REPEATS)), key=lambda usage: usage.cpu_seconds)


def _accuracy(ours: Path, theirs: Path) -> tuple[str, bool]:
    """The mean of each measure, and its worst change. A fit that only the release could make counts as worse."""
    phrases = []
    is_equal = True
    for label, table, key, column, better in (
        ("AUROC", "performance", "analysis", "auroc", 1),
        ("loss", "reconstruction", "selection", "cross_entropy", -1),
    ):
        own, peer = (_measures(out, table, key, column) for out in (ours, theirs))
        if len(peer):
            gains = better * (own.reindex(peer.index) / peer - 1)
            both = gains.dropna().index
            phrases.append(
                f"mean {label} {own[both].mean():.3f} against {peer[both].mean():.3f}, "
                f"worst of {len(both)} {gains.min():+.1%}"
            )
            if len(both) < len(peer):
                phrases.append(f"{len(peer) - len(both)} more that only the release gives")
            is_equal &= bool((gains >= -MOST_WORSE).all())
    return "; ".join(phrases), is_equal


def _measures(out: Path, table: str, key: str, column: str) -> pd.Series:
    return rf.load_results(out)[table].set_index(["dataset", key])[column].dropna()


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.against_release", description=__doc__)
    parser.add_argument("release", type=Path, help="a checkout of the earlier release")
    for name, sizes in PERSONS.items():
        parser.add_argument(f"--{name}", type=int, nargs="*", default=sizes, metavar="PERSONS", help=f"default {sizes}")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change both sides' studies")
    parser.add_argument("--write", action="store_true", help="put the table on the performance page")
    options = parser.parse_args()
    rows = measure(options.release, {name: getattr(options, name) for name in PERSONS}, options.set)
    return 0 if show("against_release", rows, write=options.write) else 1


if __name__ == "__main__":
    sys.exit(main())
