"""The commonest codes among the rows of a concept set, to show what it really matches."""

from typing import NamedTuple

import pandas as pd

from ohdsi_rarefeat.cdm.database import Cdm, layout
from ohdsi_rarefeat.cdm.inventory import source_test
from ohdsi_rarefeat.cohorts.concept_sets import ResolvedSet
from ohdsi_rarefeat.core.codes import code_tree

N_SHOWN = 3
_N_CANDIDATES = 10


class Match(NamedTuple):
    vocabulary: str
    code: str
    name: str


class _Candidate(NamedTuple):
    match: Match
    table: str
    test: str
    n_rows: int


def leading_matches(cdm: Cdm, resolved: ResolvedSet, min_persons: int) -> list[Match]:
    """The codes with the most rows, among those that at least `min_persons` persons have."""
    candidates = [each for table, rows in resolved.spellings.items() for each in _candidates(cdm, table, rows)]
    candidates = sorted((each for each in candidates if each.n_rows >= min_persons), key=lambda each: -each.n_rows)
    candidates = candidates[:_N_CANDIDATES]
    persons: dict[_Candidate, int] = {}
    for table in dict.fromkeys(each.table for each in candidates):
        persons |= _count_persons(cdm, [each for each in candidates if each.table == table], resolved.tests[table])
    return list(dict.fromkeys(each.match for each in candidates if persons[each] >= min_persons))[:N_SHOWN]


def _candidates(cdm: Cdm, table: str, spellings: pd.DataFrame) -> list[_Candidate]:
    """One table's commonest codes. A row goes by its source code, or else by its standard concept."""
    dialect = cdm.catalog.dialect
    has_source = spellings.source_code != ""
    found = []
    for (vocabulary, code), rows in _commonest(spellings[has_source], ["source_vocabulary", "source_code"]):
        match = Match(vocabulary, code, rows.source_name.max() or code_tree(vocabulary).name(code))
        found.append(_Candidate(match, table, source_test(dialect, rows), int(rows.n_rows.sum())))
    for (vocabulary, code), rows in _commonest(spellings[~has_source & (spellings.code != "")], ["vocabulary", "code"]):
        match = Match(vocabulary, code, rows.name.max())
        found.append(_Candidate(match, table, dialect.among("concept_id", rows.concept_id), int(rows.n_rows.sum())))
    return found


def _commonest(spellings: pd.DataFrame, key: list[str]) -> list[tuple[tuple[str, str], pd.DataFrame]]:
    groups = spellings.groupby(key)
    return [(each, groups.get_group(each)) for each in groups.n_rows.sum().nlargest(_N_CANDIDATES).index]


def _count_persons(cdm: Cdm, candidates: list[_Candidate], set_test: str) -> dict[_Candidate, int]:
    """One pass over the table that all these candidates are in."""
    columns = {f"n_{number}": each for number, each in enumerate(candidates)}
    counts = (f"COUNT(DISTINCT CASE WHEN {each.test} THEN person_id END) AS {name}" for name, each in columns.items())
    events = cdm.catalog.view(candidates[0].table)
    sql = cdm.catalog.sql("count_persons", counts=",\n  ".join(counts), events=events, test=set_test)
    row = cdm.frame(sql, layout(**dict.fromkeys(columns, int))).iloc[0]
    return {each: int(row[name]) for name, each in columns.items()}
