"""The tables of the OMOP Common Data Model and the types of their columns.

`columns.tsv` follows the specification at github.com/OHDSI/CommonDataModel. A column's status is `required` or
`optional` in version 5.4, or `older` if only 5.2 or 5.3 has it.
"""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

# The specification's 32-bit integers are too small for the ids of many sites.
_SQL_TYPES = {"integer": "BIGINT", "float": "DOUBLE", "text": "VARCHAR", "date": "DATE", "datetime": "TIMESTAMP"}


class Column(NamedTuple):
    type: str  # as DuckDB spells it
    status: str


@cache
def cdm_tables() -> Mapping[str, Mapping[str, Column]]:
    """The columns of every table of CDM 5.2 to 5.4, by lower-case name.

    >>> cdm_tables()["death"]["death_date"]
    Column(type='DATE', status='required')
    """
    tables: dict[str, dict[str, Column]] = {}
    for line in files(__package__).joinpath("columns.tsv").read_text(encoding="utf-8").splitlines()[1:]:
        table, column, kind, status = line.split("\t")
        tables.setdefault(table, {})[column] = Column(_SQL_TYPES[kind], status)
    return tables


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def create_statements() -> list[str]:
    """SQL that creates the empty tables of CDM 5.4."""
    current = {
        table: [f"{quoted(name)} {column.type}" for name, column in columns.items() if column.status != "older"]
        for table, columns in cdm_tables().items()
    }
    return [f"CREATE TABLE {table} ({', '.join(columns)})" for table, columns in current.items() if columns]
