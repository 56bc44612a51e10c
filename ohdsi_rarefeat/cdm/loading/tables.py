"""The tables of the OMOP Common Data Model and the types of their columns.

`columns.tsv` follows the specification at github.com/OHDSI/CommonDataModel. A column's status is `required` or
`optional` in version 5.4, or `older` if only 5.2 or 5.3 has it.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import pyarrow as pa

from ohdsi_rarefeat.core.errors import InputError

MAX_COLUMNS = 2_000
# The specification's 32-bit integers are too small for the ids of many sites, and nanoseconds end in the year 2262.
_TYPES = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "text": pa.string(),
    "date": pa.date32(),
    "datetime": pa.timestamp("us"),
}


class SpecifiedColumn(NamedTuple):
    """A column as the specification of the CDM has it."""

    type: pa.DataType
    status: str


@cache
def cdm_tables() -> Mapping[str, Mapping[str, SpecifiedColumn]]:
    """The columns of every table of CDM 5.2 to 5.4, by lower-case name.

    >>> cdm_tables()["death"]["death_date"]
    SpecifiedColumn(type=DataType(date32[day]), status='required')
    """
    tables: dict[str, dict[str, SpecifiedColumn]] = {}
    for line in files(__package__).joinpath("columns.tsv").read_text(encoding="utf-8").splitlines()[1:]:
        table, column, kind, status = line.split("\t")
        tables.setdefault(table, {})[column] = SpecifiedColumn(_TYPES[kind], status)
    return tables


def current_tables() -> list[str]:
    """The tables that version 5.4 still has."""
    return [table for table, columns in cdm_tables().items() if any(c.status != "older" for c in columns.values())]


def empty_table(table: str) -> pa.Table:
    """A table's columns in the latest version that has it."""
    columns = cdm_tables()[table]
    names = [name for name, column in columns.items() if column.status != "older"] or columns
    return pa.schema({name: columns[name].type for name in names}).empty_table()


def column_types(table: str, names: Sequence[str]) -> dict[str, pa.DataType]:
    """The CDM's types for a table. A cohort table is known by its columns, since every study names its own."""
    tables = cdm_tables()
    is_cohort = {"cohort_definition_id", "subject_id", "cohort_start_date"} <= set(names)
    return {name: column.type for name, column in tables.get(table, tables["cohort"] if is_cohort else {}).items()}


def column_names(titles: Sequence[str], table: str, label: str) -> list[str]:
    """The names under which a file's columns are stored. No message quotes a title that could be a patient's row."""
    if len(titles) > MAX_COLUMNS:
        raise InputError(f"{label} has over {MAX_COLUMNS:,} columns, so it is no OMOP table. Move it elsewhere.")
    names = [snake_case(title) or f"unnamed_{number}" for number, title in enumerate(titles, 1)]
    known = cdm_tables().get(table, {})
    if known and known.keys().isdisjoint(names):
        raise InputError(
            f"{label} does not start with the column names of {table}, such as {next(iter(known))}. "
            "Make them its first line, separated by commas, tabs, semicolons or |."
        )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        first, second, *_ = (number for number, each in enumerate(names, 1) if each == name)
        raise InputError(f"Columns {first} and {second} of {label} have the same name, ignoring case. Rename one.")
    return names


def snake_case(title: str) -> str:
    """A table's or column's name as it is stored.

    >>> snake_case(" Person ID ")
    'person_id'
    """
    return "_".join(re.findall(r"\w+", title.lower()))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
