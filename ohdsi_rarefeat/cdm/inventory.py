"""Every way in which an event table spells a code, and what each spelling means.

One GROUP BY per table lists the spellings. What they mean is decided here, once, for concept sets, features and the
site check alike. Later queries only compare columns with the ids and values found.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from ohdsi_rarefeat.cdm.contexts import Contexts
from ohdsi_rarefeat.cdm.database import Cdm, layout
from ohdsi_rarefeat.cdm.dialect import Dialect, any_of
from ohdsi_rarefeat.cdm.source_values import Reading, read_source_values
from ohdsi_rarefeat.cdm.tables import value_column
from ohdsi_rarefeat.cdm.vocabulary import CLINICAL
from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, ICD_VOCABULARIES, code_tree, compact

SPELLINGS = layout(
    concept_id=int,
    value_concept_id=int,
    raw_source_id=int,
    source_concept_id=int,
    source_value=str,
    source_vocabulary=str,
    source_code=str,
    source_name=str,
    vocabulary=str,
    code=str,
    name=str,
    concept_class=str,
    n_rows=int,
)
FIRST_LOCAL_ID = 2_000_000_000
"""OMOP leaves the concept ids from here on to the sites."""
# Codes of these vocabularies are never read as ICD, even if they look like it or have local concept ids.
_LOOK_ALIKES = ("CCAM", "CPT4", "HCPCS", "ICDO3", "OPCS4", "OPS", "OXMIS", "Read", *CLINICAL)
_NO_SOURCE = {"source_concept_id": 0, "source_value": "", "source_vocabulary": "", "source_code": "", "source_name": ""}


class Inventory:
    """The spellings in each event table, read on first use.

    `inventory[table]` is a frame with a row per spelling. Anything missing is 0 or "". Its columns are:

    concept_id, vocabulary, code, name, concept_class
        The standard concept.
    value_concept_id
        The value_as_concept_id of an observation or a measurement.
    raw_source_id, raw_value, raw_vocabulary
        The source as the rows hold it. The value is there only if it could be a code that the concept does not give.
    source_concept_id, source_value, source_vocabulary, source_code, source_name
        The source, if it stands for the row. The id is 0 unless `concept` has it. A pair of codes is joined by "+".
    is_found_by_value
        Whether a query needs the source value to find these rows.
    is_icd, is_ambiguous
        Whether the source was read as an ICD diagnosis, and whether it could be either of two codes.
    is_set_aside
        Whether the standard concept contradicts the source, as family history does a disease. The source is then blank.
    except_concepts
        The standard concepts beside which the same source was set aside.
    n_rows
        The number of rows.
    """

    def __init__(self, cdm: Cdm, diagnosis_vocabularies: Sequence[str]) -> None:
        self.cdm = cdm
        self.diagnosis_vocabularies = diagnosis_vocabularies
        self._contexts = Contexts(cdm)
        self._tables: dict[str, pd.DataFrame] = {}

    def __getitem__(self, table: str) -> pd.DataFrame:
        if table not in self._tables:
            spellings = interpret(self.read(table), table, self.diagnosis_vocabularies)
            self._tables[table] = _set_aside(spellings, self._contexts.contradict_source(spellings))
        return self._tables[table]

    def read(self, table: str) -> pd.DataFrame:
        catalog = self.cdm.catalog
        sql = catalog.sql(
            "spellings",
            events=catalog.view(table),
            value=value_column(table),
            short_value=catalog.sql("short_value"),
            may_hide_code=_may_hide_code(catalog.dialect),
        )
        return self.cdm.frame(sql, SPELLINGS)


def _may_hide_code(dialect: Dialect) -> str:
    """A test for the source concepts `s` that are standard or local, and are no ICD or ATC codes."""
    is_standard = dialect.among("s.vocabulary_id", CLINICAL)
    is_code = dialect.among("s.vocabulary_id", [*ICD_VOCABULARIES, "ATC"])
    return f"({is_standard} OR s.concept_id >= {FIRST_LOCAL_ID}) AND NOT ({is_code})"


def interpret(spellings: pd.DataFrame, table: str, diagnosis_vocabularies: Sequence[str]) -> pd.DataFrame:
    """Read the source values, and spell every source code the way its tree does."""
    numbers = [name for name in SPELLINGS.names if SPELLINGS.field(name).type != "string"]
    frame = spellings.fillna(dict.fromkeys(SPELLINGS.names, "") | dict.fromkeys(numbers, 0))
    frame = frame.astype(dict.fromkeys(numbers, "int64")).sort_values(SPELLINGS.names, ignore_index=True)
    readings = _readings(frame, table, diagnosis_vocabularies)
    sources = list(zip(frame.source_vocabulary.tolist(), frame.source_code.tolist(), strict=True))
    spelled = {(name, code): [(name, code_tree(name).spell(code))] for name, code in set(sources)}
    keys = [reading.codes or spelled[source] for reading, source in zip(readings, sources, strict=True)]
    vocabularies = pd.Series([codes[0][0] for codes in keys], dtype="str")
    is_read = pd.Series([bool(reading.codes) for reading in readings], dtype=bool)
    has_no_concept = frame.source_concept_id == 0
    return frame.assign(
        raw_value=frame.source_value,
        raw_vocabulary=frame.source_vocabulary,
        source_vocabulary=vocabularies,
        source_code=pd.array(["+".join(code for _, code in codes) for codes in keys], dtype="str"),
        source_name=frame.source_name.where(~is_read, ""),
        is_found_by_value=is_read | has_no_concept,
        is_icd=vocabularies.isin(ICD_DIAGNOSES),
        is_ambiguous=has_no_concept & pd.Series([reading.is_ambiguous for reading in readings], dtype=bool),
    )


def _readings(frame: pd.DataFrame, table: str, diagnosis_vocabularies: Sequence[str]) -> list[Reading]:
    """What each source value stands for. The values behind each vocabulary's concepts are judged apart."""
    readings = [Reading()] * len(frame)
    company = {*frame.source_code.tolist(), *frame.source_value.tolist()}
    for name, rows in frame[frame.source_value != ""].groupby("source_vocabulary"):
        values = rows.source_value
        if name in _LOOK_ALIKES:
            values = values[values.map(compact) != rows.source_code.map(compact)]
        read = read_source_values(
            values.tolist(), table, diagnosis_vocabularies, source_codes=company if len(values) else ()
        )
        for position, value in zip(values.index.tolist(), values.tolist(), strict=True):
            readings[position] = read[value]
    return readings


def _set_aside(spellings: pd.DataFrame, contradicted: pd.Series) -> pd.DataFrame:
    """Blank these spellings' sources, so that nothing takes them for the disease, and note that beside the others."""
    exceptions: list[tuple[int, ...]] = [()] * len(spellings)
    if not contradicted.any():
        return spellings.assign(is_set_aside=False, except_concepts=pd.Series(exceptions, dtype=object))
    by_id: defaultdict[int, set[int]] = defaultdict(set)
    by_value: defaultdict[str, set[int]] = defaultdict(set)
    for row in spellings[contradicted].itertuples():
        by_id[row.raw_source_id].add(row.concept_id)
        if row.is_found_by_value:
            by_value[row.raw_value].add(row.concept_id)
    shares_source = spellings.raw_value.isin(by_value).where(
        spellings.is_found_by_value, spellings.raw_source_id.isin(by_id)
    )
    for row in spellings[shares_source & ~contradicted].itertuples():
        others = by_value[row.raw_value] if row.is_found_by_value else by_id[row.raw_source_id]
        exceptions[row.Index] = tuple(sorted(others - {row.concept_id}))
    blanked = {column: spellings[column].mask(contradicted, blank) for column, blank in _NO_SOURCE.items()}
    return spellings.assign(**blanked, is_set_aside=contradicted, except_concepts=pd.Series(exceptions, dtype=object))


class _Source(NamedTuple):
    """What a query needs to find a spelling's rows, under the names of the inventory's columns."""

    raw_source_id: int
    raw_value: str
    raw_vocabulary: str
    is_found_by_value: bool
    except_concepts: tuple[int, ...]


def source_test(dialect: Dialect, spellings: pd.DataFrame) -> str:
    """A test for the rows that have the source of one of these spellings, and mean the same by it."""
    by_exceptions = defaultdict(list)
    for source in map(_Source, *(spellings[column].tolist() for column in _Source._fields)):
        by_exceptions[source.except_concepts].append(source)
    tests = []
    for concepts, alike in sorted(by_exceptions.items()):
        test = any_of(_source_tests(dialect, alike))
        tests.append(f"({test} AND NOT ({dialect.among('COALESCE(concept_id, 0)', concepts)}))" if concepts else test)
    return any_of(tests)


def _source_tests(dialect: Dialect, sources: list[_Source]) -> Iterator[str]:
    yield dialect.among("source_concept_id", (each.raw_source_id for each in sources if not each.is_found_by_value))
    # The same value beside another source concept may mean something else.
    by_vocabulary = defaultdict(list)
    for source in sources:
        if source.is_found_by_value:
            by_vocabulary[source.raw_vocabulary].append(source)
    for _, alike in sorted(by_vocabulary.items()):
        beside = dialect.among("COALESCE(source_concept_id, 0)", (each.raw_source_id for each in alike))
        yield f"({beside} AND {dialect.among('source_value', (each.raw_value for each in alike))})"
