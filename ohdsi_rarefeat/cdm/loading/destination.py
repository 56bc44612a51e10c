"""Writing a DuckDB file so that it appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from ohdsi_rarefeat.cdm.loading.scratch import DRAFT_NAME, scratch_folder
from ohdsi_rarefeat.cdm.loading.tables import quoted
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.systems import make_private, when_closed

# DuckDB would write its own newest format, which older releases, such as the one in R, may not open.
STORAGE_VERSION = "v1.2.0"
_DATA_ENDINGS = (".zip", ".csv", ".tsv", ".txt", ".gz", ".parquet")
_WRITE_FAILURES = (OSError, duckdb.IOException, duckdb.TransactionException, duckdb.FatalException)


@contextmanager
def new_database(path: Path, *, overwrite: bool, private: bool) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """Yield a connection to an empty database and a private scratch folder. On success the database becomes `path`.

    The folder lies beside `path`: the system's temporary folder may be small, and is no place for patient data.
    A `private` database can be read by its owner alone. For any other, the umask decides.
    """
    _check_free(path, overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(path.parent) as folder:
            draft = folder / DRAFT_NAME
            with duckdb.connect(draft, config={"storage_compatibility_version": STORAGE_VERSION}) as database:
                # Written blocks would otherwise stay cached up to most of the machine's memory.
                database.execute("SET enable_progress_bar = false; SET memory_limit = '500MB'; SET threads = 2")
                yield database, folder
                database.execute("CHECKPOINT")
            if private:
                make_private(draft)
            _check_free(path, overwrite)
            # DuckDB would replay the log of the replaced database on the new one.
            path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
            when_closed(path, lambda: draft.replace(path))
    except _WRITE_FAILURES as error:
        raise InputError(f"Cannot write {path}: {error}. Check the folder's permissions and free space.") from error


def append(database: duckdb.DuckDBPyConnection, table: str, rows: pa.Table) -> None:
    # No table can have this name, which is not in snake case.
    database.register("new rows", rows)
    database.execute(f'INSERT INTO {quoted(table)} BY NAME SELECT * FROM "new rows"')
    database.unregister("new rows")


def _check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the database file to write, such as {path / 'cdm.duckdb'}.")
    if path.suffix.lower() in _DATA_ENDINGS:
        raise InputError(f"{path} is no name for the database to write. Choose one such as cdm.duckdb.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or replace it with --overwrite.")
