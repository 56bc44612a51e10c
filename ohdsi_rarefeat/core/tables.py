"""Describes a results table, so that the export gate knows how to protect each of its columns."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError

Kind = Literal[
    "text", "remark", "integer", "number", "flag", "count", "exact_count", "derived", "derived_integer", "derived_count"
]
SMALLEST_CELL = "_smallest_cell"
"""A frame's column with, for each row, the fewest persons other than 0 that its derived values rest on."""


def total_of(count: str) -> str:
    """The name of a frame's optional column with the total that a count is part of."""
    return f"_{count}_of"


@dataclass(frozen=True)
class Column:
    """A column, and the kind of value that it holds. The default is the safest kind.

    - `derived`, `derived_integer`, `derived_count`: withheld in the rows whose `SMALLEST_CELL` is small;
    - `count`: masked if small, else rounded down to a multiple of the threshold;
    - `exact_count`: masked if small. Only for tables whose `rule` keeps it from being recovered;
    - `text`: a row whose text names a rare code is dropped;
    - `remark`: sentences. Small numbers in them are masked, and one that names a rare code is withheld;
    - `integer`, `number`, `flag`: declared to say nothing about persons. They pass as they are.
    """

    name: str
    kind: Kind = "derived"
    description: str = ""
    key: bool = False

    def __post_init__(self) -> None:
        _check_name(self.name)
        if self.kind not in get_args(Kind):
            raise InputError(f"The column {self.name!r} has no valid kind. Choose from: {', '.join(get_args(Kind))}.")
        if re.search("(person|subject|patient)_id|source_value", self.name):
            raise InputError(f"A results table cannot have the column {self.name!r}. Give aggregates only.")


@dataclass(frozen=True)
class Table:
    """A results table's name and columns.

    >>> Table("ranks", (Column("code", "text", key=True), Column("persons", "count"))).keys
    ['code']
    """

    name: str
    columns: tuple[Column, ...]
    description: str = ""
    rule: Literal["chain", "partition"] | None = None
    """How the exact counts add up."""
    trusted_text: bool = False
    """Declares that its text holds only fixed words, settings and common codes. The gate then looks only for ids."""

    def __post_init__(self) -> None:
        _check_name(self.name)
        if not self.rule and self.names_of("exact_count"):
            raise InputError(f"The table {self.name!r} has an exact count but no rule. Use the kind 'count'.")

    @property
    def keys(self) -> list[str]:
        return [column.name for column in self.columns if column.key]

    def names_of(self, *kinds: Kind) -> list[str]:
        return [column.name for column in self.columns if not kinds or column.kind in kinds]


Row = dict[str, Any]
Piece = tuple[Table, pd.DataFrame | list[Row]]
"""A table and some of its rows."""


def with_columns(pieces: Iterable[Piece], **values: object) -> Iterator[Piece]:
    """The pieces, with these values added to every row."""
    for table, rows in pieces:
        yield table, rows.assign(**values) if isinstance(rows, pd.DataFrame) else [row | values for row in rows]


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,54}", name):
        raise InputError(f"{name!r} cannot name a table or a column. Use up to 55 lower-case letters, digits and _.")
