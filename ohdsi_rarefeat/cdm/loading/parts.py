"""Which table each file belongs to, and how it is read."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import dropwhile
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from ohdsi_rarefeat.cdm.loading.delimited import read_delimited
from ohdsi_rarefeat.cdm.loading.sources import File
from ohdsi_rarefeat.cdm.loading.stored import duckdb_tables, read_duckdb, read_parquet
from ohdsi_rarefeat.cdm.loading.tables import cdm_tables, snake_case
from ohdsi_rarefeat.core.errors import InputError

_ENDING = re.compile(r"(\.(snappy|gz|gzip|zstd))?\.(?P<parquet>parquet|pq)$|\.(?P<text>csv|tsv|txt)(\.gz)?$", re.I)
# person, person_2, person.part-003, person_1_of_4
_TABLE_FILE = re.compile(r"(?P<table>[a-z_]+?)(?P<number>[-_.]?(part|chunk)?[-_.]?\d[-\d_.of]*)?")
# What Spark, DuckDB, Snowflake and BigQuery call the files in a table's folder.
_NAMELESS = re.compile(r"(part|data|chunk)[-_.]?\d.*|\d+([-_].*)?")
_OTHER_FORMATS = {".xls", ".xlsx", ".sas7bdat", ".dta", ".rds", ".feather", ".avro", ".orc", ".bz2", ".xz", ".zst"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    """Some or all of the rows of a table."""

    table: str
    label: str
    read: Callable[[], Iterator[pa.Table]]  # at least one batch, unless there are no column names either
    folder: PurePosixPath  # the same for all parts of one table
    number: str = ""  # different for each part
    constants: tuple[tuple[str, str | None], ...] = ()  # from folders named column=value


def parts_by_table(files: list[File]) -> dict[str, list[Part]]:
    tables = defaultdict(list)
    for file in files:
        for part in _parts(file):
            tables[part.table].append(part)
    for parts in tables.values():
        _check_one_copy(parts)
    for file in files:
        _check_not_overlooked(file, set(tables))
    return dict(sorted(tables.items()))


def _parts(file: File) -> Iterator[Part]:
    if file.name.suffix.lower() in (".duckdb", ".ddb"):
        for schema, name in duckdb_tables(file):
            read = partial(read_duckdb, file, schema, name)
            yield Part(snake_case(name), f"{file.name} ({schema}.{name})", read, file.name)
    elif ending := _ENDING.search(file.name.name):
        table, folder, number = _place(file.name, file.name.name[: ending.start()].lower())
        # A .txt file under any other name is a read-me or a log.
        if table in cdm_tables() or (ending["text"] or "").lower() != "txt":
            _check_not_stray(file, table)
            read = partial(read_parquet, file) if ending["parquet"] else partial(read_delimited, file, table)
            yield Part(table, str(file.name), read, folder, number, _constants(file.name.relative_to(folder)))


def _place(name: PurePosixPath, stem: str) -> tuple[str, PurePosixPath, str]:
    """The table, the folder that holds all of its parts, and what tells this part from the others."""
    folder = next(dropwhile(lambda above: "=" in above.name, name.parents))
    within = name.parent.relative_to(folder)
    if _NAMELESS.fullmatch(stem) and folder.name:
        return _named(_ENDING.sub("", folder.name).removesuffix(".zip").lower())[0], folder, str(within / stem)
    table, number = _named(stem)
    return table, folder, str(within / number)


def _named(stem: str) -> tuple[str, str]:
    for bare in (stem, re.sub(r"^(\w+\.|cdm_|omop_)", "", stem)):
        if (found := _TABLE_FILE.fullmatch(bare)) and found["table"] in cdm_tables():
            return found["table"], found["number"] or ""
    return snake_case(stem) or "unnamed", ""


def _constants(name: PurePosixPath) -> tuple[tuple[str, str | None], ...]:
    pairs = (folder.split("=", 1) for folder in name.parent.parts)
    return tuple((snake_case(key), None if value == _NULL_PARTITION else unquote(value)) for key, value in pairs)


def _check_one_copy(parts: list[Part]) -> None:
    """Two exports of one table would double its rows, or mix up the persons of two databases."""
    numbers: dict[str, Part] = {}
    for part in parts:
        other = parts[0] if part.folder != parts[0].folder else numbers.setdefault(part.number, part)
        if other is not part:
            raise InputError(
                f"{other.label} and {part.label} both hold the table {part.table}. Remove one. If they are parts of "
                f"one table, put them in one folder and number them: {part.table}_1, {part.table}_2."
            )


def _check_not_stray(file: File, table: str) -> None:
    """As a table of its own, `death 2.csv` would be lost to studies. As a part, a file manager's copy would double."""
    meant, number = _named(table)
    if number:
        raise InputError(f"{file.name} may be a copy or a part of the table {meant}. Remove it, or name it {table}.")


def _check_not_overlooked(file: File, tables: set[str]) -> None:
    if "_delta_log" in file.name.parts:
        raise InputError(f"{file.name} belongs to a Delta table, whose files include deleted rows. Export it first.")
    table = _place(file.name, file.name.name.partition(".")[0].lower())[0]
    is_data = file.name.suffix.lower() in {*_OTHER_FORMATS, ".gz", ".json", ""} and not file.name.name.startswith("_")
    if is_data and table in cdm_tables() and table not in tables:
        raise InputError(f"{file.name} is in a format that cannot be loaded. Save it as .csv, .csv.gz or .parquet.")
