"""PostgreSQL. Through psycopg2, results are streamed by COPY."""

import io
from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa
import sqlalchemy
from pyarrow import csv

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.server import Server


def session_settings() -> str:
    """What precedes each SELECT in its transaction."""
    return f"SET TRANSACTION READ ONLY;\n{Dialect('postgresql').render('postgres_session')}"


class Postgres(Server):
    needs_self_test = False

    def _start_session(self, driver: sqlalchemy.Dialect) -> None:
        # In a caller's engine with autocommit, a setting would end before the query that it is for.
        driver.set_isolation_level(self.connection.dbapi_connection, "READ COMMITTED")
        self._can_copy = driver.driver == "psycopg2"
        if self._can_copy:
            self.connection.set_client_encoding("UTF8")

    def batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        if self._can_copy:
            return self._copied(sql, schema)
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(session_settings())
        return super().batches(sql, schema)

    def _copied(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        text = io.BytesIO()
        try:
            with self.connection.cursor() as cursor:
                cursor.execute(session_settings())
                cursor.copy_expert(f"COPY ({sql}) TO STDOUT (FORMAT csv)", text)
        finally:
            if not self.connection.closed:
                self.connection.rollback()
        if text.tell():
            yield from csv.open_csv(
                pa.BufferReader(text.getbuffer()),
                csv.ReadOptions(column_names=schema.names, block_size=1 << 24),
                csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
                csv.ConvertOptions(
                    column_types=schema, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
                ),
            )

    def execute(self, statement: str) -> None:
        super().execute(f"{self.dialect.render('postgres_session')}\n{statement}")
