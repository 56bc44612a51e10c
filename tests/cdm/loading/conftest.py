from itertools import count

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ohdsi_rarefeat.cdm.loading import load
from ohdsi_rarefeat.core.errors import InputError


@pytest.fixture
def folder_of(tmp_path):
    """Write text, bytes or Arrow tables, by file name, into a new folder."""
    numbers = count()

    def write(files):
        folder = tmp_path / f"export{next(numbers)}"
        for name, content in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pa.Table):
                pq.write_table(content, path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    return write


@pytest.fixture
def loaded(tmp_path, folder_of):
    """Load files or a path, and return the rows of a query."""

    def run(source, query):
        load(folder_of(source) if isinstance(source, dict) else source, tmp_path / "cdm.duckdb", overwrite=True)
        with duckdb.connect(tmp_path / "cdm.duckdb") as database:
            return database.sql(query).fetchall()

    return run


@pytest.fixture
def refusal(tmp_path, folder_of):
    """The message with which files or a path are refused, having left nothing behind."""

    def run(source):
        with pytest.raises(InputError) as caught:
            load(folder_of(source) if isinstance(source, dict) else source, tmp_path / "out" / "cdm.duckdb")
        assert not list((tmp_path / "out").glob("*"))
        return str(caught.value)

    return run
