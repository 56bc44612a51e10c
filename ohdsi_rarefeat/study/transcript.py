"""A CDM that writes down each statement that it is sent."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Self

import pyarrow as pa

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.dialect import purpose_of
from ohdsi_rarefeat.cdm.engines.base import Engine


@dataclass(frozen=True)
class LabellingCatalog(Catalog):
    """Remembers which template each query came from."""

    templates: dict[str, str] = field(default_factory=dict)

    @classmethod
    def like(cls, catalog: Catalog, templates: dict[str, str]) -> Self:
        return cls(**{each.name: getattr(catalog, each.name) for each in fields(Catalog)}, templates=templates)

    def sql(self, template: str, /, **parameters: str | int) -> str:
        text = super().sql(template, **parameters)
        self.templates[text] = template
        return text


class Transcript(Engine):
    """Passes everything on to another engine. `statements` holds each distinct one, in order, with its purpose."""

    def __init__(self, engine: Engine, templates: dict[str, str]) -> None:
        self.engine = engine
        self.templates = templates
        self.dialect = engine.dialect
        self.label = engine.label
        self.spans_databases = engine.spans_databases
        self.temporaries = engine.temporaries
        self.statements: dict[str, str] = {}

    def batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        # Only the catalog's own look-ups bypass it.
        template = self.templates.get(sql)
        self.statements[sql] = purpose_of(template) if template else "Finds the tables and their columns."
        return self.engine.batches(sql, schema)

    def execute(self, statement: str) -> None:
        if template := self.templates.get(statement):
            self.statements[statement] = purpose_of(template)
        elif statement.startswith("DROP"):
            self.statements[statement] = "Drops a temporary table that this session made."
        else:
            self.statements[statement] = (
                "Makes one step of an ATLAS cohort. It is temporary, and private to the session."
            )
        self.engine.execute(statement)

    def cancel(self) -> None:
        self.engine.cancel()

    def explain(self, error: Exception) -> str:
        return self.engine.explain(error)
