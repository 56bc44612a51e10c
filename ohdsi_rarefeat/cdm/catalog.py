"""Finds the CDM's tables, however a site spells them, and gives the queries one clean view of each."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from ohdsi_rarefeat.cdm.dialect import NEVER, Dialect, parameters_of
from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.cdm.tables import COHORT_TABLE, REQUIRED_TABLES, TABLES, VOCABULARY_TABLES, Column
from ohdsi_rarefeat.core.errors import DatabaseError, InputError

_SQL_TYPES = {"id": "BIGINT", "date": "DATE", "text": "VARCHAR(1000)"}
_FITS = {
    "id": r"(big|small|tiny)?int(eger|\d)?|long",
    "date": "date",
    "text": r"n?varchar.*|character varying.*|text|string",
}

Listing = dict[str, dict[str, dict[str, str]]]  # schema -> table -> column -> type


class Found(NamedTuple):
    """A table as the database has it."""

    sql: str
    types: Mapping[str, str]


@dataclass(frozen=True)
class Catalog:
    """Where the tables are. Without an engine it assumes a complete CDM, to print queries for reading."""

    dialect: Dialect
    found: Mapping[str, Found]
    engine: Engine | None = None

    @classmethod
    def discover(cls, engine: Engine, cdm_schema: str | None, vocabulary_schema: str | None) -> Catalog:
        cdm_schema = cdm_schema or engine.default_schema()
        listings: dict[str | None, Listing] = {}
        found = _find(engine, listings, cdm_schema, TABLES.keys() - VOCABULARY_TABLES.keys())
        if missing := [table for table in REQUIRED_TABLES if table not in found]:
            schemas = [
                s for each in listings.values() for s, tables in each.items() if "person" in map(str.lower, tables)
            ]
            raise DatabaseError(
                f"The schema {cdm_schema!r} of {engine.label} has no {missing[0]} table that this user can read. "
                f"Name the CDM's schema with --cdm-schema (schemas with a person table: {', '.join(schemas) or 'none'})."
            )
        vocabulary = _find(engine, listings, vocabulary_schema or cdm_schema, VOCABULARY_TABLES)
        if vocabulary_schema and "concept" not in vocabulary:
            raise DatabaseError(
                f"The schema {vocabulary_schema!r} has no concept table that this user can read. "
                "Correct --vocabulary-schema, or leave it out."
            )
        return cls(engine.dialect, found | vocabulary, engine)

    @classmethod
    def assumed(cls, dialect: Dialect, cdm_schema: str, vocabulary_schema: str) -> Catalog:
        schemas = {table: vocabulary_schema if table in VOCABULARY_TABLES else cdm_schema for table in TABLES}
        return cls(dialect, {t: _assumed(dialect, f"{schemas[t]}.{t}", columns) for t, columns in TABLES.items()})

    def has(self, table: str, column: str | None = None) -> bool:
        return table in self.found and (column is None or _spelling(column, self.found[table].types) is not None)

    def sql(self, template: str, /, **parameters: str | int) -> str:
        """A template from `sql/`, in which `@person`, `@concept` and so on stand for the tables' views."""
        views = {name: self.view(name) for name in parameters_of(template) & TABLES.keys()}
        return self.dialect.render(template, **views, **parameters)

    def view(self, table: str) -> str:
        """A subquery with the columns that `TABLES` lists. A missing table is empty; a missing column is NULL."""
        return self._select(self.found.get(table), TABLES[table])

    def cohort_view(self, name: str) -> str:
        """A subquery over an OHDSI cohort table, given as `table`, `schema.table` or `database.schema.table`."""
        if self.engine is None:
            return self._select(_assumed(self.dialect, name, COHORT_TABLE), COHORT_TABLE)
        schema, _, table = name.rpartition(".")
        found = _find(self.engine, {}, schema or self.engine.default_schema(), [table]).get(table)
        if found is None:
            raise DatabaseError(f"There is no cohort table {name!r} that this user can read. Write it as schema.table.")
        return self._select(found, COHORT_TABLE)

    def _select(self, table: Found | None, columns: Mapping[str, Column]) -> str:
        values = {alias: self._value(table, column) for alias, column in columns.items()}
        listed = ", ".join(value if value == alias else f"{value} AS {alias}" for alias, value in values.items())
        return f"(SELECT {listed} FROM {table.sql})" if table else f"(SELECT {listed} WHERE {NEVER})"

    def _value(self, table: Found | None, column: Column) -> str:
        cast = f"CAST(@value AS {_SQL_TYPES[column.kind]})"
        name = _spelling(column.name, table.types) if table else None
        if table is None or name is None:
            if table and column.required:
                raise DatabaseError(f"The table {table.sql} has no column {column.name}. Add it: CDM 5 requires it.")
            return self.dialect.fill(cast, value="NULL")
        value = self.dialect.quote(name) if self.engine else name
        held = table.types[name].lower()
        if re.fullmatch(_FITS[column.kind], held):
            return value
        return self.dialect.fill(cast, value=f"NULLIF({value}, '')" if re.fullmatch(_FITS["text"], held) else value)


def _assumed(dialect: Dialect, name: str, columns: Mapping[str, Column]) -> Found:
    parts = [part if re.fullmatch(r"[A-Za-z_]\w*", part, re.ASCII) else dialect.quote(part) for part in name.split(".")]
    return Found(".".join(parts), {column.name: _SQL_TYPES[column.kind] for column in columns.values()})


def _find(engine: Engine, listings: dict[str | None, Listing], where: str, wanted: Iterable[str]) -> dict[str, Found]:
    *prefix, schema = where.split(".")
    if len(prefix) > 1:
        raise InputError(f"{where!r} is not a schema name. Write it as schema or database.schema.")
    database = prefix[0] if prefix else None
    if database not in listings:
        listings[database] = _listing(engine, database)
    schema = _spelling(schema, listings[database]) or schema
    tables = listings[database].get(schema, {})
    qualifier = prefix if engine.spans_databases else []
    found = {}
    for table in wanted:
        if name := _spelling(table, tables):
            found[table] = Found(engine.dialect.quote(*qualifier, schema, name), tables[name])
    return {table: each for table, each in found.items() if not _is_bare_header(engine, each)}


def _listing(engine: Engine, database: str | None) -> Listing:
    listing: Listing = defaultdict(lambda: defaultdict(dict))
    for schema, table, column, held in engine.columns(database):
        listing[schema][table][column] = held
    return listing


def _is_bare_header(engine: Engine, table: Found) -> bool:
    """DuckDB imports a CSV file without rows as column0, column1... with the header as its only row."""
    if not all(re.fullmatch(r"column\d+", name) for name in table.types):
        return False
    count = engine.table(f"SELECT COUNT(*) FROM {table.sql}", pa.schema({"n": pa.int64()}))
    return bool(count["n"][0].as_py() <= 1)


def _spelling(name: str, present: Iterable[str]) -> str | None:
    matches = sorted(each for each in present if each.lower() == name.lower())
    if len(matches) > 1:
        raise DatabaseError(f"{' and '.join(map(repr, matches))} differ only in letter case. Rename or drop one.")
    return matches[0] if matches else None
