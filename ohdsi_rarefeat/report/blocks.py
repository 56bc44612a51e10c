"""What a page is made of. Every string in a block is text: the page escapes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ohdsi_rarefeat.report.formats import Number
from ohdsi_rarefeat.report.svg import Drawing

MAX_ROWS = 5_000
_Row = TypeVar("_Row")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph. `lead` is set in bold before it, and `see` is the id of a section to link to after it."""

    text: str
    lead: str = ""
    see: str = ""
    warning: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Tiles:
    """Headline figures, each as its value and what it is."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Links:
    """Other pages in the same folder: their relative paths, by the text to show."""

    paths: Mapping[str, str]


@dataclass(frozen=True)
class Listing:
    text: str


@dataclass(frozen=True, eq=False)
class Table:
    caption: str
    """A table with a caption is numbered, unless it is in a fold."""
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    sortable: bool = True

    @classmethod
    def of(
        cls,
        caption: str,
        rows: Sequence[_Row],
        columns: Mapping[str, Callable[[_Row], str]],
        note: str = "",
        *,
        sortable: bool = True,
        most: int = MAX_ROWS,
    ) -> Table:
        """A column for each heading and its function of a row. Empty columns are dropped, and rows past `most`.

        >>> Table.of("Sites", ["a", "b"], {"Site": str.upper, "Notes": lambda row: ""}).rows
        [('A',), ('B',)]
        """
        cells = {heading: [cell(row) for row in rows[:most]] for heading, cell in columns.items()}
        cells = {heading: column for heading, column in cells.items() if any(column)}
        if len(rows) > most:
            note = f"These are the first {most:,} of {len(rows):,} rows; the results files hold them all. {note}"
        return cls(caption, list(cells), list(zip(*cells.values(), strict=True)), note, sortable and len(rows) > 2)

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(cell, Number) for cell in column) for column in zip(*self.rows, strict=True)]


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    """Its file is `figures/NAME.svg`, with odd characters replaced."""
    caption: str
    drawing: Drawing
    note: str = ""


@dataclass(frozen=True)
class Panels:
    """Small figures, side by side where there is room."""

    blocks: Sequence[Figure]


@dataclass(frozen=True)
class Fold:
    """Blocks that the reader opens. `facts` stand under the summary, open or closed."""

    summary: str
    blocks: Sequence[Block]
    facts: Sequence[str] = ()


Block = Heading | Text | Bullets | Tiles | Links | Listing | Table | Figure | Panels | Fold


class Section:
    """Tables without rows are left out, and the page leaves out a section without blocks."""

    def __init__(self, id: str, title: str, blocks: Iterable[Block]) -> None:
        self.id = id
        self.title = title
        self.blocks = [block for block in blocks if not isinstance(block, Table) or block.rows]
