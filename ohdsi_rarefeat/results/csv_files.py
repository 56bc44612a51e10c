"""Tables as CSV files that a spreadsheet opens safely and that read back unchanged."""

import io
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
import pandas as pd

# A spreadsheet runs a cell that starts like a formula. A leading quote keeps it text.
# A negative whole number is no formula. It needs no quote, and may be the database id that Strategus gave a site.
_STARTS = r"^(?!-[0-9]+\Z)(?=\s*[=+\-@]|['\t\r])"
# ResultModelManager reads a column as text only if its type is varchar. It would turn the code 250.00 into a number.
TEXT = "varchar"
# On DuckDB, SqlRender turns float into a type with three decimals, in which a small p value is 0.
NUMBER = "double precision"
DTYPES = {TEXT: "str", "bigint": "Int64", "int": "Int64", NUMBER: "float64"}
UNBOUNDED = 1e300
"""Stands for infinity, as in an interval without an upper limit. ResultModelManager reads `inf` as text and fails."""


def to_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8, with an empty cell for a missing value.

    >>> to_csv(pd.DataFrame({"name": ["=1+1"], "n": [-5]}))
    b"name,n\\r\\n'=1+1,-5\\r\\n"
    """
    texts = [name for name in frame if pd.api.types.is_string_dtype(frame[name])] if len(frame) else []
    quoted = {name: frame[name].astype(object).str.replace(_STARTS, "'", regex=True) for name in texts}
    return without_infinities(frame).assign(**quoted).to_csv(index=False, lineterminator="\r\n").encode("utf-8")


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
    frame = pd.read_csv(io.BytesIO(content), dtype="str", keep_default_na=False)
    if list(frame.columns) != list(sql_types):
        raise ValueError("its columns are not those of the data model")
    return pd.DataFrame({name: _typed(frame[name], kind) for name, kind in sql_types.items()})


def header_only(columns: Iterable[str]) -> bytes:
    """The file of a table without rows, whose columns have plain names."""
    return f"{','.join(columns)}\r\n".encode()


def _typed(cells: pd.Series, sql_type: str) -> pd.Series:
    if sql_type == TEXT:
        return cells.str.removeprefix("'")
    values = cells.replace("", None).astype(DTYPES[sql_type])
    if sql_type != NUMBER:
        return values
    numbers = values.to_numpy()
    return pd.Series(np.where(np.abs(numbers) >= UNBOUNDED, np.copysign(np.inf, numbers), numbers), cells.index)


@lru_cache(maxsize=256)
def _empty(sql_types: tuple[tuple[str, str], ...]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(dtype=DTYPES[kind]) for name, kind in sql_types})
