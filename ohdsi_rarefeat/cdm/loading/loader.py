"""From a folder, a zip or a file to a DuckDB database."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from os import PathLike

import duckdb
import pandas as pd
import pyarrow as pa

from ohdsi_rarefeat.cdm.loading.destination import append, new_database
from ohdsi_rarefeat.cdm.loading.parts import Part, parts_by_table
from ohdsi_rarefeat.cdm.loading.sources import find_files
from ohdsi_rarefeat.cdm.loading.tables import cdm_tables, column_names, column_types, empty_table, quoted
from ohdsi_rarefeat.cdm.loading.values import Converter
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.progress import Advance, stage
from ohdsi_rarefeat.core.systems import result_of

_INSERT_BYTES = 32 << 20


def load(source: str | PathLike[str], destination: str | PathLike[str], *, overwrite: bool = False) -> pd.DataFrame:
    """Load the CSV, TSV, Parquet and DuckDB files of a folder or zip into a new DuckDB file.

    Parameters
    ----------
    source : str or path
        A folder, a zip or one file.
    destination : str or path
        The file to write. Only its owner may read it.
    overwrite : bool, default False
        Whether an existing `destination` may be replaced.

    Returns
    -------
    DataFrame
        A row per table: its name (`table`), its number of `rows`, and the number of `files` that they came from.

    Raises
    ------
    InputError
        If any row cannot be loaded. `destination` is then left as it was.

    Examples
    --------
    >>> folder = getfixture("tmp_path")
    >>> _ = (folder / "Person.csv").write_text("PERSON_ID,YEAR_OF_BIRTH\\n1,1950\\n2,1948\\n")
    >>> load(folder, folder / "cdm.duckdb")
        table  rows  files
    0  person     2      1
    """
    source = user_path(source)
    destination = user_path(destination)
    if not source.exists():
        raise InputError(f"There is no folder or file {source}. Name the folder or zip that holds the CDM's files.")
    if source.resolve() == destination.resolve():
        raise InputError(f"{source} is both the source and the destination. Name a new file to write.")
    with new_database(destination, overwrite=overwrite, private=True) as (database, scratch):
        replaced = destination.resolve()
        tables = parts_by_table([file for file in find_files(source, scratch) if file.path.resolve() != replaced])
        if not tables:
            raise InputError(f"Found no CSV, TSV, Parquet or DuckDB file in {source}. Name files like person.csv.")
        with stage("Loading files", sum(map(len, tables.values()))) as advance:
            summary = [(name, _load_table(database, parts, advance), len(parts)) for name, parts in tables.items()]
    return pd.DataFrame(summary, columns=["table", "rows", "files"])


def _load_table(database: duckdb.DuckDBPyConnection, parts: list[Part], advance: Advance) -> int:
    writer = _Writer(database, parts[0].table)
    database.begin()  # rows then go straight to the file, and not through the log first
    for part in parts:
        _copy(part, writer)
        advance()
    if not writer.types:
        message = f"{parts[0].label} is empty and has no header. Check that its export did not fail."
        warnings.warn(message, RarefeatWarning, stacklevel=2)
        if parts[0].table in cdm_tables():
            writer.write(empty_table(parts[0].table), parts[0])
    database.commit()
    return writer.count


def _copy(part: Part, writer: "_Writer") -> None:
    """The next rows are parsed while the last ones are written."""
    pieces = _gathered(_batches(part))
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, pieces, None)
        while (rows := result_of(coming)) is not None:
            coming = reader.submit(next, pieces, None)
            writer.write(rows, part)


def _batches(part: Part) -> Iterator[pa.Table]:
    converter = Converter(part.label)
    for rows in part.read():
        names = column_names(rows.column_names, part.table, part.label)
        rows = rows.rename_columns(names).replace_schema_metadata(rows.schema.metadata)
        for name, value in part.constants:
            if name not in names:
                rows = rows.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(rows)))
        yield converter.typed(rows, column_types(part.table, rows.column_names))


def _gathered(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Few large inserts are quicker than many small ones."""
    held = []
    size = 0
    for rows in batches:
        held.append(rows)
        size += rows.nbytes
        if size >= _INSERT_BYTES:
            yield pa.concat_tables(held)
            held = []
            size = 0
    if held:
        yield pa.concat_tables(held)


class _Writer:
    """Fills one table. Its parts may order their columns differently, and may differ in the optional ones."""

    def __init__(self, database: duckdb.DuckDBPyConnection, table: str) -> None:
        self.database = database
        self.table = table
        self.types: dict[str, str] = {}
        self.count = 0
        self._first: Part | None = None

    def write(self, rows: pa.Table, part: Part) -> None:
        types = self._sql_types(rows, part)
        if self._first is None:
            columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in types.items())
            self.database.execute(f"CREATE TABLE {quoted(self.table)} ({columns})")
            self.types = types
            self._first = part
        self._check_alike(types, self._first, part)
        for name in [name for name in types if name not in self.types]:
            self.database.execute(f"ALTER TABLE {quoted(self.table)} ADD COLUMN {quoted(name)} {types[name]}")
        self.types |= types
        append(self.database, self.table, rows)
        self.count += len(rows)

    def _sql_types(self, rows: pa.Table, part: Part) -> dict[str, str]:
        try:
            relation = self.database.from_arrow(rows.slice(0, 0))
        except duckdb.Error:
            raise InputError(f"{part.label} has a column of a type that DuckDB lacks. Export it as text.") from None
        return dict(zip(relation.columns, map(str, relation.types), strict=True))

    def _check_alike(self, types: dict[str, str], first: Part, part: Part) -> None:
        known = cdm_tables().get(self.table, {})
        for name in sorted(types.keys() | self.types.keys()):
            is_in_both = name in types and name in self.types
            is_optional = name in known and known[name].status != "required"
            is_alike = types[name] == self.types[name] if is_in_both else is_optional
            if not is_alike:
                raise InputError(
                    f"{first.label} and {part.label} differ in the column {name}. "
                    "Export all parts of a table with the same columns and types."
                )
