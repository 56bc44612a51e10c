"""`python -m benchmarks [NAME...]` prints the table of `docs/performance.md`. Run it on an idle Linux machine."""

import sys
from importlib import import_module

from benchmarks.harness import Row, print_row

NAMES = ("supervised", "unsupervised", "trees", "simulate", "extraction", "studies", "network", "large_study")
HEADER = "| Feature | Size | Seconds | Peak MB | Peer | Peer's seconds | Ratio | Accuracy |\n" + "|---" * 8 + "|"


def cells(row: Row) -> list[str]:
    peer = (
        ["", ""]
        if row.peer_seconds is None
        else [_short(row.peer_seconds), f"{_short(row.peer_seconds / row.seconds)}x"]
    )
    memory = "" if row.peak_mb is None else f"{row.peak_mb:,.0f}"
    accuracy = row.accuracy if row.equal else f"NOT EQUAL: {row.accuracy}"
    return [row.feature, row.size, _short(row.seconds), memory, row.peer, *peer, accuracy]


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main(names: list[str]) -> int:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark named {', '.join(unknown)}. Choose from: {', '.join(NAMES)}.")
    print(HEADER)
    equal = True
    for name in names or NAMES:
        for row in import_module(f"benchmarks.{name}").measure():
            print_row(*cells(row))
            equal &= row.equal
    return 0 if equal else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
