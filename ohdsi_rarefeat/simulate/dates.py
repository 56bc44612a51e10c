"""Dates are whole days since 1970, as Arrow and DuckDB store them."""

import numpy as np
import pyarrow as pa


def day(text: str) -> int:
    return int(np.datetime64(text, "D").astype(int))


def year_of(days: np.ndarray) -> np.ndarray:
    return days.astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970


def as_dates(days: np.ndarray) -> pa.Array:
    return pa.array(days.astype(np.int32), pa.date32())


FIRST_DAY = day("2002-01-01")
LAST_DAY = day("2022-12-31")
ICD10_SWITCH = day("2015-10-01")
NEVER = day("9999-12-31")
