"""Tables as CSV files that a spreadsheet opens safely and that read back unchanged."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

# A spreadsheet runs a cell that starts like a formula. A leading quote keeps it text.
# A negative whole number is no formula. It needs no quote, and may be the database id that Strategus gave a site.
_STARTS = re.compile(r"(?!-[0-9]+\Z)(\s*[=+\-@]|['\t\r])")
# ResultModelManager reads a column as text only if its type is varchar. It would turn the code 250.00 into a number.
TEXT = "varchar"
# On DuckDB, SqlRender turns float into a type with three decimals, in which a small p value is 0.
NUMBER = "double precision"
DTYPES = {TEXT: "str", "bigint": "Int64", "int": "Int64", NUMBER: "float64"}
_ARROW_TYPES = {TEXT: pa.large_string(), "bigint": pa.int64(), "int": pa.int64(), NUMBER: pa.float64()}
UNBOUNDED = 1e300
"""Stands for infinity, as in an interval without an upper limit. ResultModelManager reads `inf` as text and fails."""


def to_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8, with an empty cell for a missing value.

    >>> to_csv(pd.DataFrame({"name": ["=1+1"], "n": [-5]}))
    b"name,n\\r\\n'=1+1,-5\\r\\n"
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    writer.writerow(frame.columns)
    writer.writerows(zip(*(_cells(column) for _, column in frame.items()), strict=True))
    return text.getvalue().encode("utf-8")


def _cells(column: pd.Series) -> list[object]:
    """Plain Python values. For the small tables of a study, pandas' own writer takes several times as long."""
    if column.dtype == np.float64:
        values = np.clip(column.to_numpy(), -UNBOUNDED, UNBOUNDED).astype(object)
    elif column.dtype.kind in "fM":  # as Python objects, short floats would gain digits and dates a time
        return column.astype("str").fillna("").tolist()
    else:
        values = column.to_numpy(dtype=object)
    values = np.where(pd.isna(values), "", values)
    return [f"'{value}" if isinstance(value, str) and _STARTS.match(value) else value for value in values]


def without_infinities(frame: pd.DataFrame) -> pd.DataFrame:
    """The numbers as files and databases hold them.

    >>> without_infinities(pd.DataFrame({"upper": [2.5, np.inf]})).upper.tolist()
    [2.5, 1e+300]
    """
    numbers = [name for name, dtype in frame.dtypes.items() if dtype == np.float64]
    return frame.assign(**{name: np.clip(frame[name].to_numpy(), -UNBOUNDED, UNBOUNDED) for name in numbers})


def from_csv(content: bytes, sql_types: Mapping[str, str]) -> pd.DataFrame:
    """What `to_csv` wrote. Raises `ValueError` or `KeyError` if it does not have these columns and types."""
    if content == header_only(sql_types):  # most tables of a study are empty, and pandas is slow for each column
        return _empty(tuple(sql_types.items())).copy(deep=False)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1),  # a row must lie within one block
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types={name: _ARROW_TYPES[kind] for name, kind in sql_types.items()}, null_values=[""]
        ),
    )
    if table.column_names != list(sql_types):
        raise ValueError("its columns are not those of the data model")
    return pd.DataFrame({name: _typed(table[name], kind) for name, kind in sql_types.items()}, copy=False)


def header_only(columns: Iterable[str]) -> bytes:
    """The file of a table without rows, whose columns have plain names."""
    return f"{','.join(columns)}\r\n".encode()


def _typed(cells: pa.ChunkedArray, sql_type: str) -> pd.api.extensions.ExtensionArray | np.ndarray:
    if sql_type == TEXT:
        return pd.array([text.removeprefix("'") for text in cells.to_pylist()], "str")
    if sql_type == NUMBER:
        numbers = cells.to_numpy()
        return np.where(np.abs(numbers) >= UNBOUNDED, np.copysign(np.inf, numbers), numbers)
    return pd.arrays.IntegerArray(cells.fill_null(0).to_numpy(), cells.is_null().to_numpy(), copy=True)


@lru_cache(maxsize=256)
def _empty(sql_types: tuple[tuple[str, str], ...]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.array([], DTYPES[kind]) for name, kind in sql_types}, copy=False)
