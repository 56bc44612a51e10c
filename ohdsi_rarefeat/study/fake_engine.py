"""A fake SQL engine for `queries`. It runs nothing, and answers just enough for a study to send every query."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.contexts import FAMILY
from ohdsi_rarefeat.cdm.engines.base import Engine, first_line
from ohdsi_rarefeat.cdm.tables import DIAGNOSIS_TABLES
from ohdsi_rarefeat.cohorts.concept_sets import SET_TABLES, TABLES_OF_DOMAIN
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.features.coding import TABLE_NUMBER

Row = dict[str, int | str]
_SOME_CONCEPT: Row = {"concept_id": 1}
_SOME_ANCESTOR = 3
_SOME_DIAGNOSIS: Row = {
    "source_concept_id": 2,
    "raw_source_id": 2,
    "source_vocabulary": "ICD10CM",
    "source_code": "Z95.1",
}
_SOME_FAMILY_HISTORY: Row = _SOME_DIAGNOSIS | {"concept_id": FAMILY.concepts[0]}


class FakeEngine(Engine):
    """One member, who has each concept and code of the concept sets, and one other person."""

    label = "the example database"

    def __init__(self, catalog: Catalog, sets: Mapping[str, ConceptSet], templates: Mapping[str, str]) -> None:
        self.catalog = catalog
        self.dialect = catalog.dialect
        self.sets = sets
        self.templates = templates

    def batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        blank = {column.name: 0 if column.type == pa.int64() else "" for column in schema}
        yield pa.RecordBatch.from_pylist([blank | row for row in self._rows(sql)], schema)

    def execute(self, statement: str) -> None:
        pass

    def explain(self, error: Exception) -> str:
        return first_line(error)

    def _rows(self, sql: str) -> list[Row]:
        match self.templates.get(sql) or " ".join(sql.split()[:2]):
            case "spellings":
                tables = [table for table in SET_TABLES if self.catalog.is_read(table, sql)]
                return [row | {"n_rows": 1} for table in tables for row in self._spellings(table)]
            case "code_events":
                return [
                    row | {"table_number": number, "windows": 1}
                    for table, number in TABLE_NUMBER.items()
                    for row in self._spellings(table)
                ]
            case "cohort" | "count_rows":
                return [{"n": 2}]
            case "named_ancestry":
                return [{"descendant": _SOME_CONCEPT["concept_id"], "ancestor": _SOME_ANCESTOR}]
            case "icd_sources":
                return [{"standard": _SOME_ANCESTOR, "vocabulary": "ICD10CM", "code": "Z95.1"}]
            case "background":
                return [{"person_id": 1}]
            case "database_end" | "future_periods":
                return [{}]
            case "SHOW SCHEMAS" | "SHOW TABLES":
                return [{"0": self.catalog.cdm_schema.rpartition(".")[2], "1": "person"}]
            case _:
                return []

    def _spellings(self, table: str) -> list[Row]:
        sets = [each for each in self.sets.values() if table in TABLES_OF_DOMAIN[each.domain]]
        ids = {concept for each in sets for concept in (*each.concepts, *each.exact_concepts)}
        codes = {code.split("-")[0] for each in sets for listed in each.codes.values() for code in listed}
        rows = [_SOME_CONCEPT]
        if table in DIAGNOSIS_TABLES:
            rows.append(_SOME_DIAGNOSIS)
        if table == "observation":
            rows.append(_SOME_FAMILY_HISTORY)
        rows += [{"concept_id": concept} for concept in sorted(ids)]
        rows += [{"source_value": code} for code in sorted(codes)]
        return rows
