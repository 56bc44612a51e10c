"""An open CDM: runs the query templates against the tables that were found."""

from __future__ import annotations

import hashlib
import json
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.dialect import ALWAYS
from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.cdm.tables import TABLES

SIMULATED_HOLDER = "ohdsi_rarefeat simulate"
_SAMPLE_ROWS = 200  # as in sql/earliest_*.sql: the translator takes only a literal after TOP


def layout(**kinds: type) -> pa.Schema:
    """A query's columns, in order, each `int` or `str`."""
    return pa.schema({name: pa.int64() if kind is int else pa.string() for name, kind in kinds.items()})


class Cdm:
    """What `connect` returns. Close it, or use it in a `with` block."""

    def __init__(self, engine: Engine, catalog: Catalog) -> None:
        self.engine = engine
        self.catalog = catalog

    def frame(self, sql: str, columns: pa.Schema) -> pd.DataFrame:
        """A query's result. Integers are nullable, since floats would round 64-bit ids."""
        return self.engine.table(sql, columns).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)

    def number(self, sql: str) -> int | None:
        """The result of a query for one number."""
        return self.engine.table(sql, layout(n=int))["n"][0].as_py()

    def count(self, table: str, test: str = ALWAYS) -> int:
        """How many rows of a table's view pass a SQL test."""
        return self.number(self.catalog.sql("count_rows", rows=self.catalog.view(table), test=test)) or 0

    def kept(self, select: str) -> str:
        """A query for the rows of `select`. An engine that would run it again for each use keeps them in a table."""
        dialect = self.catalog.dialect
        if not dialect.traits.keeps_matches:
            return select
        name = dialect.temporary(f"rarefeat_{hashlib.sha256(select.encode()).hexdigest()[:12]}")
        self.engine.keep(name, self.catalog.sql("keep_rows", name=name, rows=select))
        return f"SELECT * FROM {name}"

    def horizon(self) -> str | None:
        """SQL for the day after which a period's end only means "still observed". None if no period ends so late.

        That day is today, unless most periods start in the future, as they do where dates were shifted for privacy.
        """
        counts = self.frame(self.catalog.sql("future_periods"), layout(periods=int, starting=int, ending=int)).iloc[0]
        if counts.ending == 0:
            return None
        is_shifted = 2 * counts.starting > counts.periods
        return self.catalog.dialect.fill("DATEFROMPARTS(2900, 1, 1)" if is_shifted else "GETDATE()")

    def periods(self) -> str:
        """A subquery of the observation periods, in which those that are still open end with the database."""
        horizon = self.horizon()
        if horizon is None:
            return self.catalog.view("observation_period")
        return self.catalog.sql("closed_periods", horizon=horizon)

    def last_day(self) -> int | None:
        """The end of the latest observation period, in days since 1970."""
        return self.number(self.catalog.sql("database_end", periods=self.periods()))

    def describe(self) -> dict[str, Any]:
        """The fields of OHDSI's `database_meta_data`, with the default `database_id`."""
        fields = list(TABLES["cdm_source"])
        rows = self.frame(self.catalog.sql("cdm_source"), layout(**dict.fromkeys(fields, str))).fillna("")
        described = dict(zip(fields, max(rows.to_numpy().tolist(), default=[""] * len(fields)), strict=True))
        versions = self.frame(self.catalog.sql("vocabulary_version"), layout(version=str)).version.fillna("")
        last = self.last_day()
        return described | {
            "database_id": self._default_id(described["cdm_source_name"], described["cdm_holder"]),
            "vocabulary_version": max(versions, default=""),
            # Only the month: in a small database the day is one person's.
            "max_obs_period_end_date": "" if last is None else f"{np.datetime64(last, 'D').astype('M8[M]')}-01",
            "is_simulated": described["cdm_holder"] == SIMULATED_HOLDER,
        }

    def _default_id(self, name: str, holder: str) -> str:
        """A digest of the name, the holder and the earliest rows.

        Many databases have no name, or the one that their ETL's template gave them. Their earliest rows differ, and a
        refresh, which adds rows at the other end, seldom touches those. Eight digits are too few to give a row back.
        """
        periods = self._earliest("earliest_periods", layout(day=int, person=int))
        conditions = self._earliest(
            "earliest_conditions",
            layout(day=int, person=int, concept=int, value=str),
            short_value=self.catalog.sql("short_value"),
        )
        # A new vocabulary release changes concepts, so the source's own code stands for the row where there is one.
        values = conditions.value.fillna("").str.strip()
        codes = values.where(values != "", conditions.concept.fillna(0).astype("str"))
        samples = (periods, conditions[["day", "person"]].assign(code=codes))
        rows = [sorted(map(tuple, sample.drop_duplicates().astype("str").to_numpy())) for sample in samples]
        return hashlib.sha256(json.dumps([name, holder, rows]).encode()).hexdigest()[:8]

    def _earliest(self, template: str, columns: pa.Schema, **parameters: str) -> pd.DataFrame:
        """The first rows in order of day and person. The limit may cut through the last pair, so that is left out."""
        rows = self.frame(self.catalog.sql(template, **parameters), columns)
        if len(rows) < _SAMPLE_ROWS:
            return rows
        last = rows.sort_values(["day", "person"]).iloc[-1]
        return rows[(rows.day != last.day) | (rows.person != last.person)]

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Cdm({self.engine.label}, {len(self.catalog.found)} tables)"
