"""An open CDM: runs the query templates against the tables that were found."""

from __future__ import annotations

import hashlib
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.dialect import ALWAYS
from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.cdm.tables import TABLES

SIMULATED_HOLDER = "ohdsi_rarefeat simulate"


def layout(**kinds: type) -> pa.Schema:
    """A query's columns, in order, each `int` or `str`."""
    return pa.schema({name: pa.int64() if kind is int else pa.string() for name, kind in kinds.items()})


class Cdm:
    """What `connect` returns. Close it, or use it in a `with` block."""

    def __init__(self, engine: Engine, catalog: Catalog) -> None:
        self.engine, self.catalog = engine, catalog

    def frame(self, sql: str, columns: pa.Schema) -> pd.DataFrame:
        """A query's result. Integers are nullable, since floats would round 64-bit ids."""
        return self.engine.table(sql, columns).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)

    def number(self, sql: str) -> int | None:
        """The result of a query for one number."""
        return self.engine.table(sql, layout(n=int))["n"][0].as_py()

    def count(self, table: str, test: str = ALWAYS) -> int:
        """How many rows of a table's view pass a SQL test."""
        return self.number(self.catalog.sql("count_rows", rows=self.catalog.view(table), test=test)) or 0

    def last_day(self) -> int | None:
        """The end of the latest observation period, in days since 1970."""
        return self.number(self.catalog.sql("database_end"))

    def describe(self) -> dict[str, Any]:
        """The fields of OHDSI's `database_meta_data`, with the id that its name, holder and release give."""
        fields = list(TABLES["cdm_source"])
        rows = self.frame(self.catalog.sql("cdm_source"), layout(**dict.fromkeys(fields, str))).fillna("")
        described = dict(zip(fields, max(rows.to_numpy().tolist(), default=[""] * len(fields)), strict=True))
        versions = self.frame(self.catalog.sql("vocabulary_version"), layout(version=str)).version.fillna("")
        identity = "|".join(described[key] for key in ("cdm_source_name", "cdm_release_date", "cdm_holder"))
        last = self.last_day()
        return described | {
            "database_id": hashlib.sha256(identity.encode()).hexdigest()[:8],
            "vocabulary_version": max(versions, default=""),
            # Only the month: in a small database the day is one person's.
            "max_obs_period_end_date": "" if last is None else f"{np.datetime64(last, 'D').astype('M8[M]')}-01",
            "is_simulated": described["cdm_holder"] == SIMULATED_HOLDER,
        }

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Cdm({self.engine.label}, {len(self.catalog.found)} tables)"
