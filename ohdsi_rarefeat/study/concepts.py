"""Searches a site's concepts and codes, and counts the persons that each would find as a concept set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.concept_search import SearchText
from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.cdm.database import layout
from ohdsi_rarefeat.cdm.dialect import ALWAYS
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.concept_sets import SET_TABLES, ResolvedSet, table_tests
from ohdsi_rarefeat.cohorts.events import EventSources
from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, code_tree, has_tree
from ohdsi_rarefeat.core.codes.patterns import CodePattern
from ohdsi_rarefeat.core.errors import InputError, suggest
from ohdsi_rarefeat.results.gate import Gate

MAX_LIMIT = 200
_STANDING = {"S": "standard", "C": "class"}


class _Hit(NamedTuple):
    concept_id: int | None
    vocabulary: str
    code: str
    name: str
    domain: str
    standing: str


def search_concepts(
    text: str,
    cdm: CdmLike,
    *,
    limit: int = 25,
    min_cell_count: int | None = None,
    source_vocabularies: Sequence[str] = ("ICD9CM", "ICD10CM"),
) -> pd.DataFrame:
    """The concepts and codes that match a text, with the number of persons who have each.

    Parameters
    ----------
    text : str
        Words of a name in any order, the start of a code, or a concept id.
    cdm : Cdm, path or URL
        The database.
    limit : int, default 25
        How many to return. Exact matches are taken first, then those with the most rows at the site.
    min_cell_count : int, optional
        The site's threshold, if it is above 5.
    source_vocabularies : sequence of str
        How rows with only a source value are read, as in a study file.

    Returns
    -------
    DataFrame
        concept_id, vocabulary, code, name, domain, standing and persons, with the most persons first. `persons`
        includes descendants and sub-codes, and is minus the threshold for a count under it. A code that only source
        values hold has no concept_id. `attrs["n_matches"]` is the number of matches before the limit.
    """
    wanted = SearchText(text)
    gate = Gate.stricter(5, min_cell_count)
    _check_options(limit, source_vocabularies)
    with opened(cdm) as database:
        site = _Site(Inventory(database, source_vocabularies), wanted)
        hits = sorted(site.hits, key=lambda hit: (not _is_exact(hit, wanted), -site.n_rows(hit), hit[1:3]))
        persons = [-gate.min_cell_count if gate.is_small(n) else n for n in site.count_persons(hits[:limit])]
    found = pd.DataFrame(hits[:limit], columns=_Hit._fields, dtype=object).assign(persons=persons)
    found = found.astype(dict.fromkeys(_Hit._fields, "str") | {"concept_id": "Int64", "persons": "int64"})
    # The order must not tell which of two masked counts is the larger.
    found = found.sort_values(["vocabulary", "code"]).sort_values("persons", key=_size, ascending=False, kind="stable")
    found.attrs["n_matches"] = len(hits)
    return found.reset_index(drop=True)


def _check_options(limit: int, source_vocabularies: Sequence[str]) -> None:
    if not 1 <= limit <= MAX_LIMIT:
        raise InputError(f"The limit must be from 1 to {MAX_LIMIT}.")
    for name in source_vocabularies:
        if name not in ICD_DIAGNOSES:
            raise InputError(f"There is no source vocabulary named {name!r}. {suggest(name, ICD_DIAGNOSES)}")


def _is_exact(hit: _Hit, wanted: SearchText) -> bool:
    return wanted.is_exactly(hit.name, hit.code) or (hit.concept_id is not None and hit.concept_id == wanted.concept_id)


def _size(persons: pd.Series) -> pd.Series:
    """A masked count lies between 0 and the others."""
    return persons.mask(persons < 0, 1)


class _Site:
    """The matches of one text in a database, and how much the database uses each."""

    def __init__(self, inventory: Inventory, wanted: SearchText) -> None:
        self.inventory = inventory
        self._rows_by_concept: Counter[int] = Counter()
        self._rows_by_code: Counter[tuple[str, str]] = Counter()
        for table in SET_TABLES:
            self._add_rows(inventory[table])
        concepts = wanted.concepts(inventory.cdm)
        self.hits = list(_as_hits(concepts))
        self.hits += self._codes_without_concepts(wanted)
        pairs = vocabulary.descendants(inventory.cdm, concepts.index)
        used = pairs[pairs.descendant.isin(self._rows_by_concept)]
        self._used_descendants = {concept: set(rows.descendant) for concept, rows in used.groupby("ancestor")}

    def n_rows(self, hit: _Hit) -> int:
        by_concept = sum(self._rows_by_concept[each] for each in self._ids(hit))
        return max(by_concept, self._rows_by_code[hit.vocabulary, hit.code])

    def count_persons(self, hits: Sequence[_Hit]) -> list[int]:
        """One query, which reads each table once."""
        used = {f"set_{n}": hit for n, hit in enumerate(hits) if self.n_rows(hit)}
        if not used:
            return [0] * len(hits)
        cdm = self.inventory.cdm
        sources = EventSources(cdm, {}, {name: self._resolved(hit) for name, hit in used.items()})
        counts = (f"COUNT(DISTINCT CASE WHEN in_{n} = 1 THEN person_id END) AS {name}" for n, name in enumerate(used))
        events = f"({sources.matches(list(used))})"
        sql = cdm.catalog.sql("count_persons", counts=",\n  ".join(counts), events=events, test=ALWAYS)
        row = cdm.frame(sql, layout(**dict.fromkeys(used, int))).iloc[0]
        return [int(row.get(f"set_{n}", 0)) for n in range(len(hits))]

    def _add_rows(self, spellings: pd.DataFrame) -> None:
        for row in spellings.itertuples():
            self._rows_by_concept.update(dict.fromkeys({row.concept_id, row.source_concept_id} - {0}, row.n_rows))
            for code in _with_headings(row.source_vocabulary, row.source_code):
                self._rows_by_code[row.source_vocabulary, code] += row.n_rows

    def _codes_without_concepts(self, wanted: SearchText) -> list[_Hit]:
        """The site's ICD and ATC codes that match by their bundled names, or that the concept table lacks."""
        known = {(hit.vocabulary, hit.code) for hit in self.hits}
        hits = (_Hit(None, name, code, code_tree(name).name(code), "", "") for name, code in self._rows_by_code)
        return [hit for hit in hits if (hit.vocabulary, hit.code) not in known and wanted.matches(hit.name, hit.code)]

    def _ids(self, hit: _Hit) -> set[int]:
        return set() if hit.concept_id is None else {hit.concept_id, *self._used_descendants.get(hit.concept_id, ())}

    def _resolved(self, hit: _Hit) -> ResolvedSet:
        ids = self._ids(hit)
        patterns = [CodePattern(hit.vocabulary, hit.code)] if has_tree(hit.vocabulary) else []
        return ResolvedSet(frozenset(ids), len(ids) > 1, table_tests(ids, patterns, self.inventory))


def _as_hits(concepts: pd.DataFrame) -> Iterator[_Hit]:
    for row in concepts.itertuples():
        standing = "retired" if row.invalid_reason else _STANDING.get(row.standard_concept, "")
        yield _Hit(int(row.Index), row.vocabulary_id, row.concept_code, row.concept_name, row.domain_id, standing)


def _with_headings(vocabulary_id: str, codes: str) -> Iterator[str]:
    """An ICD or ATC code, or each of a pair, and the shorter codes above it. Blocks and chapters are no codes."""
    if not has_tree(vocabulary_id):
        return
    for each in codes.split("+"):
        code: str | None = each
        while code and each.startswith(code) and (len(code) > 1 or vocabulary_id == "ATC"):
            yield code
            code = code_tree(vocabulary_id).parent(code)
