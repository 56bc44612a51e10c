"""The tables of a results database, made as ResultModelManager makes them from a data model."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd
import pyarrow as pa

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.exports.results_database.transactions import Transaction, quote
from ohdsi_rarefeat.results.csv_files import TEXT, without_infinities
from ohdsi_rarefeat.results.schema import RUN_KEYS, built_in_tables

LONGEST_NAME = 63
"""PostgreSQL cuts a longer name short."""
_MODEL_TYPES = {"character varying": TEXT, "text": TEXT, "integer": "int", "double": "double precision"}
"""What the data model calls the types that the databases report under another name."""
_ANOTHER_PLACE = "Name another --schema or --prefix."


@dataclass(frozen=True)
class StoredColumn:
    data_type: str
    is_key: bool


Columns = dict[str, StoredColumn]
"""A table's columns by name, in order."""


@dataclass(frozen=True)
class Run:
    """The values of the keys that all rows of one run share."""

    database_id: str
    design_hash: str
    study_round: int


def tables_of(specification: pd.DataFrame) -> dict[str, Columns]:
    tables: dict[str, Columns] = defaultdict(dict)
    for row in specification.itertuples():
        tables[row.table_name][row.column_name] = StoredColumn(row.data_type, row.primary_key == "Yes")
    return dict(tables)


def is_plain_name(name: str) -> bool:
    """Whether a name means the same with and without quotes, which OHDSI's tools leave out."""
    return len(name) <= LONGEST_NAME and bool(re.fullmatch("[a-z_][a-z0-9_]*", name))


def has_run_keys(columns: Columns) -> bool:
    return all(key in columns and columns[key].is_key for key in RUN_KEYS)


class ResultsSchema:
    """The tables of one schema whose names start with `prefix`. Its methods take their names without it."""

    def __init__(self, transaction: Transaction, schema: str | None, prefix: str) -> None:
        self._transaction = transaction
        self._schema = schema or self._default_schema()
        self._prefix = prefix
        self._tables = self._existing_tables()
        known = "SELECT 1 FROM information_schema.schemata WHERE catalog_name = current_database() AND schema_name = ?"
        if not transaction.execute(known, self._schema):  # IF NOT EXISTS would need the right to make one
            transaction.execute(f"CREATE SCHEMA {quote(self._schema)}")

    def make_room(self, table: str, columns: Columns) -> None:
        """Create the table, or add the columns that it lacks. Refuses one that would change or confuse values."""
        if table not in self._tables:
            self._create(table, columns)
            return
        stored = self._tables[table]
        if not has_run_keys(stored):
            raise InputError(
                f"The table {self._prefix}{table} exists, and is not keyed by {', '.join(RUN_KEYS)}. Another tool or "
                f"an earlier release made it. {_ANOTHER_PLACE}"
            )
        for name, column in columns.items():
            if name not in stored:
                self._transaction.execute(f"ALTER TABLE {self._name(table)} ADD {quote(name)} {column.data_type}")
                stored[name] = StoredColumn(column.data_type, is_key=False)
            elif stored[name].data_type != column.data_type:
                raise InputError(
                    f"The column {name} of {self._prefix}{table} has the type {stored[name].data_type}, which would "
                    f"change values of the type {column.data_type}. {_ANOTHER_PLACE}"
                )

    def remove(self, run: Run) -> bool:
        """Delete a run's rows, also from the tables of plugins. Returns whether it was there."""
        test = " AND ".join(f"{key} = ?" for key in RUN_KEYS)
        values = [getattr(run, key) for key in RUN_KEYS]
        was_there = bool(self._transaction.execute(f"SELECT 1 FROM {self._name('study')} WHERE {test}", *values))
        for table, columns in self._tables.items():
            is_ours = table in built_in_tables() or (table.startswith("plugin_") and is_plain_name(table))
            if is_ours and has_run_keys(columns):
                self._transaction.execute(f"DELETE FROM {self._name(table)} WHERE {test}", *values)
        return was_there

    def append(self, table: str, rows: pd.DataFrame) -> None:
        if len(rows):
            self._transaction.append(self._name(table), _as_stored(rows, self._tables[table]))

    def _create(self, table: str, columns: Columns) -> None:
        if len(self._prefix + table) > LONGEST_NAME:
            raise InputError(f"The name {self._prefix}{table} has over {LONGEST_NAME} characters. Shorten the prefix.")
        parts = [f"{quote(name)} {column.data_type}" for name, column in columns.items()]
        key = ", ".join(quote(name) for name, column in columns.items() if column.is_key)
        self._transaction.execute(f"CREATE TABLE {self._name(table)} ({', '.join(parts)}, PRIMARY KEY ({key}))")
        self._tables[table] = dict(columns)

    def _name(self, table: str) -> str:
        return quote(self._schema, self._prefix + table)

    def _default_schema(self) -> str:
        [(schema,)] = self._transaction.execute("SELECT current_schema()")
        if schema is None:
            raise InputError("This user has no default schema. Name one with --schema.")
        return schema

    def _existing_tables(self) -> dict[str, Columns]:
        query = (files(__package__) / "columns.sql").read_text(encoding="utf-8")
        tables: dict[str, Columns] = defaultdict(dict)
        for table, name, data_type, is_required in self._transaction.execute(query, self._schema):
            if table.startswith(self._prefix):
                column = StoredColumn(_MODEL_TYPES.get(data_type, data_type), is_key=is_required)
                tables[table.removeprefix(self._prefix)][name] = column
        return dict(tables)


def _as_stored(rows: pd.DataFrame, columns: Mapping[str, StoredColumn]) -> pa.Table:
    """Empty text becomes NULL, as it does in ResultModelManager, except in a key.

    A key that the rows lack is empty text. That is `outcome`, where a study of several outcomes made the table.
    """
    texts = {name: column for name, column in columns.items() if column.data_type == TEXT}
    nulled = {name: rows[name].mask(rows[name] == "") for name in rows if name in texts and not texts[name].is_key}
    lacking = {name: "" for name, column in texts.items() if column.is_key and name not in rows}
    return pa.Table.from_pandas(without_infinities(rows).assign(**nulled, **lacking), preserve_index=False)
