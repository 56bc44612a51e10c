"""One transaction in a results database: a DuckDB file or a PostgreSQL server."""

import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import duckdb
import pyarrow as pa
from pyarrow import csv

from ohdsi_rarefeat.cdm.connect import url_of
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import first_line
from ohdsi_rarefeat.cdm.loading.destination import new_database
from ohdsi_rarefeat.core.errors import DatabaseError, InputError
from ohdsi_rarefeat.core.files import user_path

if TYPE_CHECKING:
    from psycopg2.extensions import cursor
    from sqlalchemy.engine import URL

_DIALECT = Dialect("postgresql")
quote = _DIALECT.quote
"""DuckDB quotes names in the same way."""


class Transaction(Protocol):
    def execute(self, sql: str, *values: str | int) -> list[tuple]:
        """Run a statement in which each `?` stands for one of the values, and return any rows."""

    def append(self, table: str, rows: pa.Table) -> None:
        """Add rows to a table, whose name is quoted already. Columns are matched by name."""


def transaction(address: str | os.PathLike[str]) -> AbstractContextManager[Transaction]:
    """Commits when the block ends without an error. Otherwise the database stays as it was."""
    text = os.fspath(address).removeprefix("duckdb:///")
    if not text:
        raise InputError("No database was given. Name a DuckDB file or a postgresql:// URL.")
    url = url_of(text)
    if url is None:
        return _in_duckdb(user_path(text))
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(
            f"Results cannot be uploaded to {url.get_backend_name()}://. Name a DuckDB file or a postgresql:// URL."
        )
    return _in_postgres(url)


class _DuckDb:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def execute(self, sql: str, *values: str | int) -> list[tuple]:
        return self._connection.execute(sql, values).fetchall()

    def append(self, table: str, rows: pa.Table) -> None:
        self._connection.register("new rows", rows)
        self._connection.execute(f'INSERT INTO {table} BY NAME FROM "new rows"')
        self._connection.unregister("new rows")


@contextmanager
def _in_duckdb(path: Path) -> Iterator[Transaction]:
    try:
        with _duckdb_connection(path) as connection:
            connection.begin()
            yield _DuckDb(connection)
            connection.commit()
    except duckdb.Error as error:
        raise DatabaseError(
            f"Nothing was uploaded to {path}: {first_line(error)}. "
            "It must be a DuckDB file that you may write to and that no other program has open."
        ) from None


@contextmanager
def _duckdb_connection(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    if not path.is_file():
        with new_database(path, overwrite=False, private=False) as (connection, _):
            yield connection
        return
    # Unless it is told the type, DuckDB opens a CSV or Parquet file as a database in memory, and keeps nothing.
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        literal = str(path.resolve()).replace("'", "''")
        connection.execute(f"ATTACH '{literal}' AS \"results database\" (TYPE duckdb)")
        connection.execute('USE "results database"')
        yield connection


class _Postgres:
    def __init__(self, cursor: "cursor") -> None:
        self._cursor = cursor

    def execute(self, sql: str, *values: str | int) -> list[tuple]:
        self._cursor.execute(sql.replace("?", "%s"), values)
        return self._cursor.fetchall() if self._cursor.description else []

    def append(self, table: str, rows: pa.Table) -> None:
        text = io.BytesIO()
        csv.write_csv(rows, text, csv.WriteOptions(include_header=False))
        text.seek(0)
        columns = ", ".join(map(quote, rows.column_names))
        self._cursor.copy_expert(f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)", text)


@contextmanager
def _in_postgres(url: "URL") -> Iterator[Transaction]:
    from ohdsi_rarefeat.cdm.engines.drivers import engine_for
    from ohdsi_rarefeat.cdm.engines.postgres import Postgres

    with closing(Postgres(engine_for(url, _DIALECT), _DIALECT)) as server:
        import psycopg2  # the line above has told the user if it is missing

        try:
            with server.connection.cursor() as cursor:
                yield _Postgres(cursor)
            server.connection.commit()
        except psycopg2.Error as error:
            raise DatabaseError(
                f"Nothing was uploaded to {server.label}: {first_line(error)}. "
                "The user must be allowed to create and change tables in the schema."
            ) from None
