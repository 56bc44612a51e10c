"""Prints a benchmark's rows as a Markdown table, and keeps that table on the performance page."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from benchmarks.harness import Row, print_row

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
HEADER = ("Job", "Size", "Seconds", "Peak MB", "Peer", "Peer's seconds", "Times faster", "Accuracy")


def show(name: str, rows: Iterable[Row], *, write: bool, is_headline: Callable[[Row], bool] = lambda _: True) -> bool:
    """Print each row as it is measured. With `write`, the page gets the headline rows. True if all were accurate."""
    print_row(*HEADER)
    print_row(*["---"] * len(HEADER))
    measured = []
    for row in rows:
        print_row(*_cells(row))
        measured.append(row)
    print()
    if write and (headlines := against_best_peers(filter(is_headline, measured))):
        PAGE.write_text(with_table(PAGE.read_text(encoding="utf-8"), name, headlines), encoding="utf-8")
    return all(row.equal for row in measured)


def against_best_peers(rows: Iterable[Row]) -> list[Row]:
    """For each job and size, the row of the fastest peer."""
    alike: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        alike.setdefault((row.feature, row.size), []).append(row)
    return [min(each, key=lambda row: row.peer_seconds or float("inf")) for each in alike.values()]


def with_table(page: str, name: str, rows: Sequence[Row]) -> str:
    """The page with these rows between the benchmark's markers, if it has any. An empty column is left out."""
    columns = [column for column in zip(HEADER, *map(_cells, rows), strict=True) if any(column[1:])]
    header, *body = zip(*columns, strict=True)
    table = "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *body))
    block = re.search(rf"<!-- benchmarks\.{name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    return f"{page[: block.start(1)]}\n{table}\n{page[block.end(1) :]}" if block else page


def _cells(row: Row) -> list[str]:
    peer = ["", ""] if row.peer_seconds is None else [_short(row.peer_seconds), _short(row.peer_seconds / row.seconds)]
    memory = f"{row.peak_mb:,.0f}" if row.peak_mb else ""
    accuracy = row.accuracy if row.equal else f"NOT EQUAL: {row.accuracy}"
    return [row.feature, row.size, _short(row.seconds), memory, row.peer, *peer, accuracy]


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
