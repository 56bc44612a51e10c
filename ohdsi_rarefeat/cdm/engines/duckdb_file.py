"""A DuckDB file, opened read-only through DuckDB's own API."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow as pa

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import BAD_VALUE, BATCH_ROWS, Engine, first_line
from ohdsi_rarefeat.core.errors import DatabaseError
from ohdsi_rarefeat.core.files import file_state

_KEPT_BYTES = 128 * 2**20
"""So much of what was read may stay in memory, which spares the next query from reading it again."""
_COARSEST_FILE_TIME = 2
"""In seconds. On some disks, two writes so close together leave the same time of modification."""


class DuckDbFile(Engine):
    dialect = Dialect("duckdb")
    spans_databases = False

    def __init__(self, path: Path) -> None:
        self.label = str(path)
        if path.is_dir() or path.suffix.lower() in (".zip", ".csv", ".tsv", ".gz", ".parquet"):
            raise DatabaseError(f"{path} is not a database. Make one from it with `rarefeat load {path} cdm.duckdb`.")
        if not path.exists():
            raise DatabaseError(f"There is no file {path}. Make one with `rarefeat load` or `rarefeat simulate`.")
        self._path = path.resolve()
        self._state_when_opened = self._settled_state()
        # Attaching keeps our settings apart from any connection that the caller has to the same file.
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        try:
            self.connection.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
            self.connection.execute("SET temp_directory = ''")  # no spill until a private folder is named
            [(self._memory_limit,)] = self.connection.execute("SELECT current_setting('memory_limit')").fetchall()
            quoted = str(self._path).replace("'", "''")
            self.connection.execute(f"ATTACH '{quoted}' AS rarefeat_cdm (TYPE duckdb, READ_ONLY); USE rarefeat_cdm")
        except duckdb.Error as error:
            self.connection.close()
            raise DatabaseError(
                f"Cannot open {path}: {first_line(error)}. It must be a DuckDB file that no program is writing to."
            ) from None

    def data_state(self) -> str | None:
        """That of the file and of its write-ahead log. A view can read other files, so a file with one has none."""
        views = "SELECT view_name FROM duckdb_views() WHERE NOT internal AND NOT temporary"
        state = self._settled_state()
        return state if state == self._state_when_opened and not self.texts(views, 1) else None

    def _settled_state(self) -> str | None:
        files = (self._path, self._path.with_name(f"{self._path.name}.wal"))
        if any(path.exists() and time.time() - path.stat().st_mtime < _COARSEST_FILE_TIME for path in files):
            return None
        return repr([(str(path), file_state(path)) for path in files])

    def batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        yield from self.connection.sql(sql).to_arrow_reader(BATCH_ROWS)
        self._release_memory()

    def _release_memory(self) -> None:
        """DuckDB would keep every block that it has read, until it held 80% of the machine's memory."""
        [(held,)] = self.connection.execute("SELECT SUM(memory_usage_bytes) FROM duckdb_memory()").fetchall()
        if held < _KEPT_BYTES:
            return
        with suppress(duckdb.OutOfMemoryException):  # temp tables cannot be released
            self.connection.execute("SET memory_limit = '32MB'")
        self.connection.execute("SET memory_limit = ?", [self._memory_limit])

    def execute(self, statement: str) -> None:
        self.connection.execute(statement)

    def spill_to(self, folder: Path) -> None:
        # DuckDB refuses to move a folder that it has already spilled to, and then keeps using that one.
        with suppress(duckdb.NotImplementedException):
            self.connection.execute("SET temp_directory = ?", [str(folder.resolve())])

    def cancel(self) -> None:
        self.connection.interrupt()

    def explain(self, error: Exception) -> str:
        line = first_line(error)
        if line.startswith(("Conversion Error", "Out of Range Error", "Invalid Input Error")):
            return BAD_VALUE
        if line.startswith("Out of Memory"):
            return "the query does not fit in memory. Use `rarefeat run`, which spills to its output folder."
        return f"{line}."

    def close(self) -> None:
        self.connection.close()
