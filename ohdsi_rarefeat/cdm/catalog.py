"""Finds the CDM's tables, however a site spells them, and gives the queries one clean view of each."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from ohdsi_rarefeat.cdm.dialect import NEVER, Dialect, parameters_of
from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.cdm.listing import list_columns
from ohdsi_rarefeat.cdm.tables import COHORT_TABLE, REQUIRED_TABLES, TABLES, VOCABULARY_TABLES, CdmColumn, are_unnamed
from ohdsi_rarefeat.core.errors import DatabaseError, InputError

_SQL_TYPES = {"id": "BIGINT", "number": "FLOAT", "date": "DATE", "text": "VARCHAR(1000)"}
_FITS = {
    "id": r"(big|small|tiny)?int(eger|\d+)?|long",
    "number": r"(big|small|tiny)?int(eger|\d+)?|(numeric|decimal|number|float|double|real).*",
    "date": "date",
    "text": r"n?varchar.*|character varying.*|text|string",
}
_IN_VOCABULARY = {*VOCABULARY_TABLES, "concept_relationship"}

Tables = Mapping[str, Mapping[str, CdmColumn]]
Listing = dict[str, dict[str, dict[str, str]]]  # schema -> table -> column -> type


class Found(NamedTuple):
    """A table as the database has it."""

    sql: str
    types: Mapping[str, str]


@dataclass(frozen=True)
class Catalog:
    """Where the tables are. Without an engine it assumes a complete CDM, to print queries for reading."""

    dialect: Dialect
    cdm_schema: str
    vocabulary_schema: str
    found: Mapping[str, Found]
    engine: Engine | None = None

    @classmethod
    def discover(cls, engine: Engine, cdm_schema: str | None, vocabulary_schema: str | None) -> Catalog:
        cdm_schema = cdm_schema or engine.default_schema()
        catalog = cls(engine.dialect, cdm_schema, vocabulary_schema or cdm_schema, {}, engine).including(TABLES)
        if not catalog.has("person"):
            schemas = ", ".join(sorted(_listing(engine, _split(engine, cdm_schema)[0], None, ["person"]))) or "none"
            raise DatabaseError(
                f"The schema {cdm_schema!r} of {engine.label} has no person table that this user can read. "
                f"Name the CDM's schema with --cdm-schema (schemas with a person table: {schemas})."
            )
        if missing := [table for table in REQUIRED_TABLES if not catalog.has(table)]:
            raise DatabaseError(
                f"The schema {cdm_schema!r} of {engine.label} has no {missing[0]} table that this user can read. "
                "Every CDM needs one: load it, or ask for the SELECT right. "
                "Without enrolment data, derive it from each person's first and last event."
            )
        if vocabulary_schema and not catalog.has("concept"):
            raise DatabaseError(
                f"The schema {vocabulary_schema!r} has no concept table that this user can read. "
                "Correct --vocabulary-schema, or leave it out."
            )
        return catalog

    @classmethod
    def assumed(cls, dialect: Dialect, cdm_schema: str, vocabulary_schema: str) -> Catalog:
        return cls(dialect, cdm_schema, vocabulary_schema, {}).including(TABLES)

    def including(self, tables: Tables) -> Catalog:
        """A catalog that also knows these tables and columns."""
        homes = {table: self.vocabulary_schema if table in _IN_VOCABULARY else self.cdm_schema for table in tables}
        found = dict(self.found)
        if self.engine is None:
            found |= {table: _assumed(self.dialect, f"{homes[table]}.{table}", tables[table]) for table in tables}
        else:
            for home in dict.fromkeys(homes[table] for table in tables if table not in found):
                found |= find(self.engine, home, [table for table in tables if homes[table] == home])
        return replace(self, found=found)

    def has(self, table: str, column: str | None = None) -> bool:
        return table in self.found and (column is None or _spelling(column, self.found[table].types) is not None)

    def is_read(self, table: str, sql: str) -> bool:
        """Whether a query holds a view of a table."""
        return f"FROM {self.found[table].sql})" in sql

    def sql(self, template: str, /, **parameters: str | int) -> str:
        """A template from `sql/`, in which `@person`, `@concept` and so on stand for the tables' views."""
        views = {name: self.view(name) for name in parameters_of(template) & TABLES.keys()}
        return self.dialect.render(template, **views, **parameters)

    def view(self, table: str, columns: Mapping[str, CdmColumn] | None = None) -> str:
        """A subquery with `columns`, by default those in `TABLES`. A missing table is empty, a missing column NULL."""
        return self._select(self.found.get(table), columns or TABLES[table])

    def cohort_view(self, name: str, columns: Mapping[str, CdmColumn] = COHORT_TABLE) -> str:
        """A subquery over an OHDSI cohort table, given as `table`, `schema.table` or `database.schema.table`."""
        if self.engine is None:
            return self._select(_assumed(self.dialect, name, columns), columns)
        schema, _, table = name.rpartition(".")
        found = find(self.engine, schema or self.engine.default_schema(), [table]).get(table)
        if found is None:
            raise DatabaseError(f"There is no cohort table {name!r} that this user can read. Write it as schema.table.")
        return self._select(found, columns)

    def _select(self, table: Found | None, columns: Mapping[str, CdmColumn]) -> str:
        values = {alias: self._value(table, column) for alias, column in columns.items()}
        if "source_value" in values:  # one query lists its spellings, and others must find the very same ones
            values["source_value"] = self.dialect.exact(values["source_value"])
        listed = ", ".join(value if value == alias else f"{value} AS {alias}" for alias, value in values.items())
        if table is None:
            return f"({self.dialect.select_constants(listed)} WHERE {NEVER})"
        return f"(SELECT {listed} FROM {table.sql})"

    def _value(self, table: Found | None, column: CdmColumn) -> str:
        present = _sources(column, table.types) if table else []
        if table is None or not present:
            if table and column.required:
                raise DatabaseError(f"The table {table.sql} has no column {column.name}. Add it: CDM 5 requires it.")
            return self._cast("NULL", column.kind)
        values = [self._as_kind(name, table.types[name].lower(), column.kind) for name in present]
        return values[0] if len(values) == 1 else f"COALESCE({', '.join(values)})"

    def _as_kind(self, name: str, held: str, kind: str) -> str:
        """A column whose type is `held`, as a value of the kind that the queries expect."""
        value = self.dialect.quote(name) if self.engine else name
        if re.fullmatch(_FITS[kind], held):
            return value
        return self._cast(f"NULLIF({value}, '')" if re.fullmatch(_FITS["text"], held) else value, kind)

    def _cast(self, value: str, kind: str) -> str:
        return self.dialect.fill(f"CAST(@value AS {_SQL_TYPES[kind]})", value=value)


def _sources(column: CdmColumn, types: Mapping[str, str]) -> list[str]:
    """The table's columns that hold a value, in order of preference."""
    found = [_spelling(column.name, types)]
    # Most dates have a twin such as death_datetime, and some sites fill in only that one. R and pandas store an
    # empty twin as booleans or numbers, which PostgreSQL refuses to cast to a date.
    twin = _spelling(f"{column.name}time", types) if column.kind == "date" else None
    if twin and re.search("date|time|char|text|string", types[twin].lower()):
        found.append(twin)
    return [name for name in found if name]


def _assumed(dialect: Dialect, name: str, columns: Mapping[str, CdmColumn]) -> Found:
    parts = [part if re.fullmatch(r"[A-Za-z_]\w*", part, re.ASCII) else dialect.quote(part) for part in name.split(".")]
    return Found(".".join(parts), {column.name: _SQL_TYPES[column.kind] for column in columns.values()})


def _split(engine: Engine, where: str) -> tuple[str | None, str]:
    *prefix, schema = where.split(".")
    if len(prefix) > 1:
        raise InputError(f"{where!r} is not a schema name. Write it as schema or database.schema.")
    return engine.dialect.database(prefix[0]) if prefix else None, schema


def find(engine: Engine, where: str, wanted: Collection[str]) -> dict[str, Found]:
    """Those of the wanted tables that the schema `where` holds."""
    database, schema = _split(engine, where)
    listing = _listing(engine, database, schema, wanted)
    schema = _spelling(schema, listing) or schema
    tables = listing.get(schema, {})
    qualifier = [database] if database and engine.spans_databases else []
    found = {}
    for table in wanted:
        if name := _spelling(table, tables):
            found[table] = Found(engine.dialect.quote(*qualifier, schema, name), tables[name])
    return {table: each for table, each in found.items() if not _is_bare_header(engine, each)}


def _listing(engine: Engine, database: str | None, schema: str | None, wanted: Iterable[str]) -> Listing:
    """The wanted tables in any letter case, of at least that schema or else of all."""
    names = {table.lower() for table in wanted}
    listing: Listing = defaultdict(lambda: defaultdict(dict))
    for home, table, column, held in list_columns(engine, database, schema, names):
        if table.lower() in names:
            listing[home][table][column] = held
    return listing


def _is_bare_header(engine: Engine, table: Found) -> bool:
    if not are_unnamed(table.types):
        return False
    count = engine.table(f"SELECT COUNT(*) FROM {table.sql}", pa.schema({"n": pa.int64()}))
    return bool(count["n"][0].as_py() <= 1)


def _spelling(name: str, present: Iterable[str]) -> str | None:
    matches = sorted(each for each in present if each.lower() == name.lower())
    if len(matches) > 1:
        raise DatabaseError(f"{' and '.join(map(repr, matches))} differ only in letter case. Rename or drop one.")
    return matches[0] if matches else None
