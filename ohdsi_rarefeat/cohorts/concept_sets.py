"""Resolves concept sets against one database's vocabulary and the codes that it really uses."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.concept_details import concept_details
from ohdsi_rarefeat.cdm.dialect import NEVER, Dialect, any_of
from ohdsi_rarefeat.cdm.inventory import Inventory, source_test
from ohdsi_rarefeat.cdm.tables import CONDITIONS, DIAGNOSIS_TABLES, DRUGS, PROCEDURES, VISITS
from ohdsi_rarefeat.cohorts.code_lists import (
    covered,
    has_source_code,
    in_use,
    read_codes,
    report_unseen,
    require_known_vocabularies,
)
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.core.codes import code_tree, has_tree
from ohdsi_rarefeat.core.codes.patterns import CodePattern, Credit

TABLES_OF_DOMAIN = {
    "diagnosis": DIAGNOSIS_TABLES,
    "condition": (CONDITIONS,),
    "procedure": (PROCEDURES,),
    "drug": (DRUGS,),
    "observation": ("observation",),
    "measurement": ("measurement",),
    "visit": (VISITS,),
}
SET_TABLES = (*DIAGNOSIS_TABLES, DRUGS, VISITS)
"""Every table in which a concept set can look."""


@dataclass(frozen=True)
class ResolvedSet:
    """What a concept set matches at this site."""

    concept_ids: frozenset[int]
    """Its concepts and those of its codes, with their descendants."""
    has_descendants: bool
    tests: Mapping[str, str]
    """By table, the SQL test for its rows. Tables without any are left out."""
    spellings: Mapping[str, pd.DataFrame] = field(default_factory=dict, compare=False, repr=False)
    """By table, the inventory's spellings of those rows."""
    code_concepts: frozenset[int] = frozenset()
    """The concepts of its codes."""
    unseen: tuple[CodePattern, ...] = ()
    """Its codes that no bundled list, no concept and no row has."""

    @property
    def n_rows(self) -> int:
        return sum(int(rows.n_rows.sum()) for rows in self.spellings.values())


@dataclass(frozen=True)
class _Members:
    """Some concepts and some codes. A row belongs to them by either."""

    ids: set[int]
    patterns: Sequence[CodePattern]

    def by_standard(self, spellings: pd.DataFrame) -> pd.Series:
        by_id = spellings.concept_id.isin(self.ids)
        return by_id | covered(self.patterns, spellings.vocabulary, spellings.code) if self.patterns else by_id

    def by_source(self, spellings: pd.DataFrame) -> pd.Series:
        by_id = spellings.source_concept_id.isin(self.ids)
        return by_id | has_source_code(self.patterns, spellings) if self.patterns else by_id


def resolve(sets: Mapping[str, ConceptSet], inventory: Inventory) -> dict[str, ResolvedSet]:
    """Resolve the sets together, so that the vocabulary tables are read only once.

    A malformed code is refused before any query, and an unknown one as soon as the database turns out to lack it.
    """
    resolver = _Resolver(sets, read_codes(sets), inventory)
    return {name: resolver.resolve(name) for name in sets}


def with_standard_concepts(ids: set[int], domains: Iterable[str], inventory: Inventory) -> ResolvedSet:
    """The rows whose standard concept is one of these, which is how ATLAS matches."""
    tables = (table for domain in domains for table in TABLES_OF_DOMAIN[domain])
    found = {table: inventory[table][inventory[table].concept_id.isin(ids)] for table in tables}
    spellings = {table: rows for table, rows in found.items() if len(rows)}
    dialect = inventory.cdm.catalog.dialect
    tests = {table: dialect.among("concept_id", rows.concept_id) for table, rows in spellings.items()}
    return ResolvedSet(frozenset(ids), has_descendants=False, tests=tests, spellings=spellings)


def table_tests(ids: set[int], patterns: Sequence[CodePattern], inventory: Inventory) -> dict[str, str]:
    """For each table that has rows with these concepts or codes, the SQL test for those rows."""
    dialect = inventory.cdm.catalog.dialect
    found = {
        table: _match(dialect, inventory[table], _Members(ids, patterns), _Members(set(), [])) for table in SET_TABLES
    }
    return {table: test for table, (test, rows) in found.items() if len(rows)}


@dataclass(frozen=True)
class _Resolver:
    sets: Mapping[str, ConceptSet]
    patterns: Mapping[str, list[CodePattern]]
    inventory: Inventory

    def resolve(self, name: str) -> ResolvedSet:
        concept_set = self.sets[name]
        tables = {table: self.inventory[table] for table in TABLES_OF_DOMAIN[concept_set.domain]}
        unseen = self._unseen(name, tables.values())
        excluded = self._excluded(concept_set)
        coded = self._concepts_of(self.patterns[name])
        ids = (self._under({*concept_set.concepts, *coded}) | set(concept_set.exact_concepts)) - excluded.ids
        wanted = _Members(ids, self.patterns[name])
        dialect = self.inventory.cdm.catalog.dialect
        found = {table: _match(dialect, spellings, wanted, excluded) for table, spellings in tables.items()}
        return ResolvedSet(
            concept_ids=frozenset(ids),
            has_descendants=bool(self._ancestry.ancestor.isin(concept_set.concepts).any()),
            tests={table: test for table, (test, rows) in found.items() if len(rows)},
            spellings={table: rows for table, (_, rows) in found.items() if len(rows)},
            code_concepts=frozenset(coded),
            unseen=unseen,
        )

    def _unseen(self, name: str, tables: Collection[pd.DataFrame]) -> tuple[CodePattern, ...]:
        patterns = self.patterns[name]
        unsure = [each for each in patterns if each.credit is not Credit.SURE and not self._concepts_of([each])]
        used = set().union(*(in_use(unsure, spellings) for spellings in tables))
        unseen = tuple(each for each in unsure if each not in used)
        require_known_vocabularies(name, patterns, unseen, self.inventory.cdm)
        report_unseen(name, unseen)
        return unseen

    def _excluded(self, concept_set: ConceptSet) -> _Members:
        """An excluded ICD concept also stands for its code, with the sub-codes that concept_ancestor does not hold."""
        concepts = self._excluded_concepts
        concepts = concepts[concepts.concept_id.isin(concept_set.excluded_concepts)]
        keys = zip(concepts.vocabulary, concepts.code, strict=True)
        patterns = [CodePattern(name, code_tree(name).spell(code)) for name, code in keys if has_tree(name)]
        return _Members(
            self._under(set(concept_set.excluded_concepts)) | set(concept_set.excluded_exact_concepts), patterns
        )

    def _concepts_of(self, patterns: Sequence[CodePattern]) -> set[int]:
        return set().union(*(self._concepts_by_pattern[pattern] for pattern in patterns))

    def _under(self, concepts: set[int]) -> set[int]:
        return concepts | set(self._ancestry.descendant[self._ancestry.ancestor.isin(concepts)].tolist())

    @cached_property
    def _concepts_by_pattern(self) -> dict[CodePattern, set[int]]:
        """The concepts of the codes. Drugs reach an ATC range only through concept_ancestor, so it needs them all."""
        cdm = self.inventory.cdm
        patterns = {pattern for each in self.patterns.values() for pattern in each}
        by_code = defaultdict(list)
        for concept in vocabulary.concepts_by_code(cdm, {each.code for each in patterns if not each.last}).itertuples():
            by_code[concept.code].append((concept.vocabulary, concept.concept_id))
        found = {each: {id_ for name, id_ in by_code[each.code] if each.applies_to(name)} for each in patterns}
        ranges = [each for each in patterns if each.last]
        classes = concept_details(cdm, vocabularies={each.vocabulary for each in ranges} & {"ATC"})
        for each in ranges:
            found[each] = set(classes.index[covered([each], classes.vocabulary_id, classes.concept_code)].tolist())
        return found

    @cached_property
    def _excluded_concepts(self) -> pd.DataFrame:
        ids = {concept for each in self.sets.values() for concept in each.excluded_concepts}
        return vocabulary.concepts(self.inventory.cdm, ids)

    @cached_property
    def _ancestry(self) -> pd.DataFrame:
        listed = {concept for each in self.sets.values() for concept in (*each.concepts, *each.excluded_concepts)}
        return vocabulary.descendants(self.inventory.cdm, listed.union(*self._concepts_by_pattern.values()))


def _match(dialect: Dialect, spellings: pd.DataFrame, wanted: _Members, excluded: _Members) -> tuple[str, pd.DataFrame]:
    """The SQL test for one table's rows, and their spellings."""
    by_standard = wanted.by_standard(spellings)
    matches = by_standard | wanted.by_source(spellings)
    if not matches.any():
        return NEVER, spellings[:0]
    by_standard = by_standard[matches]
    spellings = spellings[matches]
    is_excluded = excluded.by_source(spellings)
    # A source that leads to a matching standard concept wherever it is used adds nothing to the test.
    test = any_of(
        [
            dialect.among("concept_id", spellings.concept_id[by_standard]),
            source_test(dialect, spellings[~by_standard]),
        ]
    )
    if is_excluded.any():  # NOT would also drop the rows whose source is NULL
        test = f"({test} AND CASE WHEN {source_test(dialect, spellings[is_excluded])} THEN 1 ELSE 0 END = 0)"
    return test, spellings[~is_excluded]
