"""PostgreSQL through psycopg2, with results streamed by COPY."""

import io
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import csv
from sqlalchemy.engine import URL

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.server import Server


def session_settings() -> str:
    """What precedes each SELECT in its transaction."""
    return f"SET TRANSACTION READ ONLY;\n{Dialect('postgresql').render('postgres_session')}"


class Postgres(Server):
    def __init__(self, url: URL) -> None:
        timeout = {} if "connect_timeout" in url.query else {"connect_timeout": 30}
        url = url.set(drivername="postgresql+psycopg2")
        super().__init__(url, Dialect("postgresql"), application_name="rarefeat", client_encoding="UTF8", **timeout)

    def batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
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
