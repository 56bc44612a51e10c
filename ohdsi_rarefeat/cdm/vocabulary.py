"""Look-ups in the vocabulary tables. Where a CDM lacks them, every look-up finds nothing."""

from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa

from ohdsi_rarefeat.cdm.database import Cdm, layout

_CONCEPTS = layout(concept_id=int, vocabulary=str, code=str, name=str)
_PAIRS = layout(ancestor=int, descendant=int)
_LIST_LENGTH = 10_000  # SQL Server fails to plan much longer lists


def concepts(cdm: Cdm, ids: Iterable[int]) -> pd.DataFrame:
    """concept_id, vocabulary, code and name of those ids that exist."""
    return _distinct_concepts(_lookup(cdm, "concepts", _CONCEPTS, _tests(cdm, "concept_id", ids)))


def concepts_by_code(cdm: Cdm, codes: Iterable[str]) -> pd.DataFrame:
    """The concepts, of any vocabulary, that have one of these codes."""
    return _distinct_concepts(_lookup(cdm, "concepts", _CONCEPTS, _tests(cdm, "concept_code", codes)))


def descendants(cdm: Cdm, ids: Iterable[int]) -> pd.DataFrame:
    """Pairs of ancestor and descendant for everything strictly under these concepts."""
    return _lookup(cdm, "ancestry", _PAIRS, _tests(cdm, "ancestor_concept_id", ids)).astype("int64")


def ancestors(cdm: Cdm, ids: Iterable[int]) -> pd.DataFrame:
    """Pairs of ancestor and descendant for everything strictly above these concepts."""
    return _lookup(cdm, "ancestry", _PAIRS, _tests(cdm, "descendant_concept_id", ids)).astype("int64")


def vocabularies(cdm: Cdm) -> set[str]:
    """The vocabularies of which `concept` holds anything."""
    return {name for (name,) in cdm.engine.texts(cdm.catalog.sql("vocabularies"), 1) if name}


def _tests(cdm: Cdm, column: str, values: Iterable[int] | Iterable[str]) -> Iterator[str]:
    distinct: list = sorted(set(values))
    for start in range(0, len(distinct), _LIST_LENGTH):
        yield cdm.catalog.dialect.among(column, distinct[start : start + _LIST_LENGTH])


def _lookup(cdm: Cdm, template: str, columns: pa.Schema, tests: Iterable[str]) -> pd.DataFrame:
    tables = [cdm.engine.table(cdm.catalog.sql(template, test=test), columns) for test in tests]
    return pa.concat_tables([columns.empty_table(), *tables]).drop_null().to_pandas().drop_duplicates()


def _distinct_concepts(found: pd.DataFrame) -> pd.DataFrame:
    return found.sort_values(list(found.columns)).drop_duplicates("concept_id").reset_index(drop=True)
