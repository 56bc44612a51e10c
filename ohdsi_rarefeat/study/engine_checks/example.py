"""The self-test's example: a few invented persons, what is asked about them, and the answers."""

from __future__ import annotations

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import yaml
from pydantic import BaseModel

from ohdsi_rarefeat.cdm.catalog import Catalog, Found, Tables
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.cohorts.settings import CohortSettings, ConceptSet, OutcomeSettings
from ohdsi_rarefeat.features.settings import DatasetSettings


class Check(NamedTuple):
    """One thing that the self-test asks of an engine."""

    name: str
    find: Callable[[], object]
    answer: object


class Expression(BaseModel):
    sql: str
    answer: str


class Example(BaseModel):
    """What `example.yaml` holds."""

    expressions: dict[str, Expression]
    tables: dict[str, str]
    seed: int
    concept_sets: dict[str, ConceptSet]
    cohort: CohortSettings
    repeated_entries: CohortSettings
    outcome: OutcomeSettings
    history: DatasetSettings
    records: DatasetSettings
    answers: dict[str, list[str]]

    def rows(self, table: str) -> list[list[str]]:
        """A table's header and rows."""
        return list(csv.reader(self.tables[table].splitlines(), skipinitialspace=True))


@cache
def example() -> Example:
    text = (files(__package__) / "example.yaml").read_text(encoding="utf-8")
    return Example.model_validate(yaml.safe_load(text))


def example_cdm(engine: Engine) -> Cdm:
    """A CDM on this engine whose tables are written out in each query. It reads none of the site's."""
    found = {}
    for table in example().tables:
        columns, *rows = example().rows(table)
        found[table] = Found(engine.dialect.constant_rows(columns, rows), dict.fromkeys(columns, "text"))
    return Cdm(engine, _ClosedCatalog(engine.dialect, "", "", found, engine))


@dataclass(frozen=True)
class _ClosedCatalog(Catalog):
    """Never looks for a table that it does not have."""

    def including(self, tables: Tables) -> Catalog:
        return self
