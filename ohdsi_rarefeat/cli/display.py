"""Progress bars on the terminal, and tables that keep users' text as text."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from ohdsi_rarefeat.core.progress import Advance, shown_by

LOG_WIDTH = 160


@contextmanager
def progress_bars() -> Iterator[None]:
    """Bars on a terminal. Elsewhere, a line as each outermost stage starts."""
    console = Console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    bars = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    @contextmanager
    def display(label: str, total: int | None) -> Iterator[Advance]:
        if not console.is_terminal and not bars.task_ids:
            print(f"{label}...", file=sys.stderr, flush=True)
        task = bars.add_task("  " * len(bars.task_ids) + label, total=total)
        try:
            yield lambda: bars.advance(task)
        finally:
            bars.remove_task(task)

    with bars if console.is_terminal else nullcontext(), shown_by(display):
        yield


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, lines: bool = False) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, leading=int(lines))
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else LOG_WIDTH).print(table)


def printable(text: str) -> str:
    """Text from a database or another site must not steer the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


def outcome_of(row: object) -> list[str]:
    """The outcome that a row of results is about, if its study has several."""
    outcome = getattr(row, "outcome", None)
    return [outcome] if outcome else []
