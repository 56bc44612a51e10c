"""Reading Parquet and DuckDB files, whose columns already have types."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ohdsi_rarefeat.cdm.loading.sources import File
from ohdsi_rarefeat.cdm.loading.tables import cdm_tables, quoted, snake_case
from ohdsi_rarefeat.cdm.tables import are_unnamed
from ohdsi_rarefeat.core.errors import InputError

_BATCH_ROWS = 65_536


def read_parquet(file: File) -> Iterator[pa.Table]:
    try:
        # Spark's timestamps would be read as nanoseconds, which wrap around after the year 2262.
        with pq.ParquetFile(file.path, coerce_int96_timestamp_unit="us", buffer_size=1 << 20) as parquet:
            if parquet.schema_arrow.names:
                yield parquet.schema_arrow.empty_table()
                for batch in parquet.iter_batches(_BATCH_ROWS):
                    batch.validate(full=True)  # Parquet's reader takes any bytes for text
                    yield pa.table(batch)
    except (OSError, pa.ArrowException) as error:
        is_text = "UTF8" in str(error)
        fault = "holds text that is not UTF-8" if is_text else "is unreadable, damaged or not a Parquet file"
        raise InputError(f"{file.name} {fault}. Export it again.") from None


def duckdb_tables(file: File) -> list[tuple[str, str]]:
    """The schema and name of each table, and of each view that stands for a CDM table."""
    with _opened(file) as database:
        found = database.execute(
            "SELECT table_schema, table_name, table_type FROM information_schema.tables "
            "WHERE table_catalog = 'source' ORDER BY ALL"
        ).fetchall()
    return [(schema, name) for schema, name, kind in found if kind != "VIEW" or snake_case(name) in cdm_tables()]


def read_duckdb(file: File, schema: str, name: str) -> Iterator[pa.Table]:
    with _opened(file) as database:
        rows = database.sql(f"FROM source.{quoted(schema)}.{quoted(name)}")
        if are_unnamed(rows.columns) and len(rows) == 1:
            yield pa.table([pa.array([], pa.string())] * len(rows.columns), names=list(map(str, rows.fetchall()[0])))
        else:
            reader = rows.to_arrow_reader(_BATCH_ROWS)
            yield reader.schema.empty_table()
            yield from map(pa.table, reader)


@contextmanager
def _opened(file: File) -> Iterator[duckdb.DuckDBPyConnection]:
    path = str(file.path.resolve()).replace("'", "''")
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False, "memory_limit": "1GB"}) as database:
            database.execute("SET enable_progress_bar = false; SET temp_directory = ''")
            database.execute(f"ATTACH '{path}' AS source (TYPE duckdb, READ_ONLY); USE source")
            database.execute("SET enable_external_access = false")  # a view could name any file on this machine
            yield database
    except (duckdb.Error, OSError):
        raise InputError(
            f"Cannot read {file.name}. It must be a DuckDB file that no program is writing to, "
            "and whose views read no other files."
        ) from None
