"""What a page is made of. Every string in a block is text: the page escapes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeVar

from markupsafe import Markup

from ohdsi_rarefeat.report.formats import Number
from ohdsi_rarefeat.report.svg import Drawing

MAX_ROWS = 5_000
_Row = TypeVar("_Row")


class Link(str):
    """Text that leads to `target`: a relative path, or `#` and an id. It can stand for any string in a block."""

    target: str

    def __new__(cls, text: str, target: str) -> Self:
        made = super().__new__(cls, text)
        made.target = target
        return made

    def __html__(self) -> Markup:
        return Markup('<a href="{}">{}</a>').format(self.target, str(self))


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
    headline: bool = False
    """Set it larger."""
    aside: str = ""
    """Small print, on a line of its own."""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Tiles:
    """Headline figures, each as its value and what it is."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Definitions:
    """The meanings of some terms. The page puts these in by itself, for the terms of `report.terms`."""

    meanings: Mapping[str, str]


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
    anchor: str = ""
    """An id, by which a `Link` can lead here and open it."""
    printed: bool = False
    """Whether it is printed even while it is closed."""


@dataclass(frozen=True)
class Field:
    """Something that a calculator asks about a person, and what the answer adds to the log-odds."""

    label: str
    hint: str = ""
    effect: float = 0
    """Of a tick, or of each 1 of the value."""
    is_tick: bool = False
    is_whole: bool = False
    least: float | None = None
    most: float | None = None
    by_value: Sequence[float] = ()
    """In place of `effect`: that of each whole value from 0. It adds no points to the total."""
    if_blank: float | None = None
    """The effect of giving no value. Without one, a value is required."""


@dataclass(frozen=True)
class Calculator:
    """log-odds = intercept + per_point * the ticked groups' points + the effects of the fields."""

    intercept: float
    per_point: float
    fields: Sequence[Field]
    outcome: str
    """Follows "about 5 in 100 such persons"."""
    sites: Mapping[str, float] = field(default_factory=dict)
    """For a network score, what choosing each site adds to the log-odds."""


@dataclass(frozen=True)
class Card:
    """A score: each group's fold with its points. With a calculator, the groups can be ticked."""

    rows: Sequence[tuple[Fold, int]]
    calculator: Calculator | None = None


Block = Heading | Text | Bullets | Tiles | Definitions | Listing | Table | Figure | Panels | Fold | Card


class Section:
    """Empty blocks are left out, and the page leaves out a section without blocks."""

    def __init__(self, id: str, title: str, blocks: Iterable[Block]) -> None:
        self.id = id
        self.title = title
        self.blocks = with_content(blocks)


def with_content(blocks: Iterable[Block]) -> list[Block]:
    """Without empty tables, and without the folds and panels that hold nothing else."""
    return [block for block in blocks if not _is_empty(block)]


def _is_empty(block: Block) -> bool:
    if isinstance(block, Fold | Panels):
        return all(map(_is_empty, block.blocks))
    return isinstance(block, Table) and not block.rows
