"""Look-ups in the vocabulary tables. Where a CDM lacks them, every look-up finds nothing."""

import re
from collections.abc import Collection, Iterable, Iterator

import pandas as pd
import pyarrow as pa

from ohdsi_rarefeat.cdm.database import Cdm, layout
from ohdsi_rarefeat.cdm.tables import RELATIONSHIPS
from ohdsi_rarefeat.core.codes import ICD_VOCABULARIES

CLINICAL = ("ATC", "LOINC", "OMOP Extension", "RxNorm", "RxNorm Extension", "SNOMED")
"""The vocabularies whose concepts can be ancestors of any code. Others, such as SPL, differ from site to site."""
LICENSED = (
    "CDT", "CPT4", "DA_France", "ETC", "GPI", "GRR", "Gemscript", "ISBT", "ISBT Attribute", "Indication", "KDC",
    "LPD_Australia", "LPD_Belgium", "MedDRA", "Multilex", "SMQ", "SUS",
)  # fmt: skip
"""The vocabularies that need a licence of their own. Their names stay at the site."""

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


def ancestors(cdm: Cdm, ids: Iterable[int], *, also: Iterable[str] = ()) -> pd.DataFrame:
    """Pairs of ancestor and descendant for what is strictly above these concepts in the clinical vocabularies.

    `also` names further vocabularies to take ancestors from. Licensed ones are passed over.
    """
    wanted = cdm.catalog.dialect.among("vocabulary_id", {*CLINICAL, *filter(_is_plain_name, also)} - set(LICENSED))
    tests = _tests(cdm, "descendant_concept_id", ids)
    return _lookup(cdm, "clinical_ancestry", _PAIRS, tests, vocabulary_test=wanted).astype("int64")


def named_ancestors(cdm: Cdm, ids: Iterable[int]) -> pd.DataFrame:
    """descendant and ancestor, with the ancestor's vocabulary and code, for the clinical vocabularies."""
    columns = layout(descendant=int, ancestor=int, vocabulary=str, code=str)
    wanted = cdm.catalog.dialect.among("c.vocabulary_id", CLINICAL)
    return _lookup(cdm, "named_ancestry", columns, _tests(cdm, "a.descendant_concept_id", ids), vocabulary_test=wanted)


def count_descendants(cdm: Cdm, ids: Iterable[int]) -> dict[int, int]:
    """How many concepts lie strictly under each of these that has any."""
    found = _lookup(cdm, "count_descendants", layout(ancestor=int, n=int), _tests(cdm, "ancestor_concept_id", ids))
    return dict(zip(found.ancestor.tolist(), found.n.tolist(), strict=True))


def _is_plain_name(name: str) -> bool:
    """A site may call its own vocabulary anything, even what no query can hold."""
    return re.fullmatch(r"[\w .+-]+", name) is not None


def mappings(cdm: Cdm, ids: Collection[int]) -> dict[int, list[int]]:
    """The standard concepts that concept_relationship maps each of these concepts to."""
    if not ids:
        return {}
    tests = _tests(cdm, "concept_id_1", ids)
    pairs = _lookup(cdm, "mappings", layout(source=int, standard=int), tests, relationships=_relationships(cdm))
    return {source: rows.standard.tolist() for source, rows in pairs.groupby("source")}


def icd_sources(cdm: Cdm, ids: Collection[int]) -> pd.DataFrame:
    """The ICD codes that map to these concepts: standard, vocabulary, code, and how many concepts the code maps to."""
    columns = layout(standard=int, vocabulary=str, code=str, n_targets=int)
    view = _relationships(cdm) if ids else ""
    is_icd = cdm.catalog.dialect.among("c.vocabulary_id", ICD_VOCABULARIES)
    tests = _tests(cdm, "r.concept_id_2", ids)
    return _lookup(cdm, "icd_sources", columns, tests, relationships=view, vocabulary_test=is_icd)


def _relationships(cdm: Cdm) -> str:
    return cdm.catalog.including(RELATIONSHIPS).view("concept_relationship", RELATIONSHIPS["concept_relationship"])


def shareable_names(concepts: pd.DataFrame) -> pd.Series:
    """The names of a frame with vocabulary, code and name. A licensed concept goes by its code.

    >>> shareable_names(pd.DataFrame({"vocabulary": ["CPT4", "ATC"], "code": ["1", "C"], "name": "Heart"})).tolist()
    ['CPT4 1', 'Heart']
    """
    return concepts.name.mask(concepts.vocabulary.isin(LICENSED), concepts.vocabulary + " " + concepts.code)


def vocabularies(cdm: Cdm) -> set[str]:
    """The vocabularies of which `concept` holds anything."""
    return {name for (name,) in cdm.engine.texts(cdm.catalog.sql("vocabularies"), 1) if name}


def _tests(cdm: Cdm, column: str, values: Iterable[int] | Iterable[str]) -> Iterator[str]:
    distinct: list = sorted(set(values))
    for start in range(0, len(distinct), _LIST_LENGTH):
        yield cdm.catalog.dialect.among(column, distinct[start : start + _LIST_LENGTH])


def _lookup(cdm: Cdm, template: str, columns: pa.Schema, tests: Iterable[str], **parameters: str) -> pd.DataFrame:
    tables = [cdm.engine.table(cdm.catalog.sql(template, test=test, **parameters), columns) for test in tests]
    return pa.concat_tables([columns.empty_table(), *tables]).drop_null().to_pandas().drop_duplicates()


def _distinct_concepts(found: pd.DataFrame) -> pd.DataFrame:
    return found.sort_values(list(found.columns)).drop_duplicates("concept_id").reset_index(drop=True)
