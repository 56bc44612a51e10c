"""Measures the figures of `docs/performance.md`. Run it on an idle Linux machine."""

import sys
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.tables import show

KERNELS = ("supervised", "unsupervised", "trees")
"""These time every method at several sizes. The page takes only their rows that have a peer."""
JOBS = ("against_plp", "against_release", "recommended", "studies", "large_study", "network", "extraction", "simulate")
NAMES = (*JOBS, *KERNELS)


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(NAMES)}")
    parser.add_argument("--release", type=Path, help="a checkout of the earlier release, for against_release")
    parser.add_argument("--write", action="store_true", help="put the tables on the page")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"No benchmark named {', '.join(unknown)}. Choose from: {', '.join(NAMES)}.")
    are_accurate = [_run(name, options.release, write=options.write) for name in options.names or NAMES]
    return 0 if all(are_accurate) else 1


def _run(name: str, release: Path | None, *, write: bool) -> bool:
    if name == "against_release" and release is None:
        print("against_release is left out, since --release names no checkout.", file=sys.stderr)
        return True
    measure = import_module(f"benchmarks.{name}").measure

    def is_headline(row: Row) -> bool:
        return name not in KERNELS or row.peer not in ("", "one worker")

    return show(
        name, measure(release) if name == "against_release" else measure(), write=write, is_headline=is_headline
    )


if __name__ == "__main__":
    sys.exit(main())
