"""Groups and concept sets as rows of one table, which the exported SQL joins to a database's codes.

The rules name vocabularies and codes, and never a site's own concept ids, so one export serves every database.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from ohdsi_rarefeat.cohorts.code_lists import patterns_of
from ohdsi_rarefeat.cohorts.concept_sets import TABLES_OF_DOMAIN
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.core.codes import compact, has_tree
from ohdsi_rarefeat.core.codes.patterns import CodePattern
from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.exports.groups import Columns, Days, code_ranges
from ohdsi_rarefeat.features.atc import ATC
from ohdsi_rarefeat.features.coding import TABLES_OF_BLOCK, UNNAMED

NO_VOCABULARY = "None"
"""The vocabulary of a source value that is no code."""
Counts = Literal["any", "parts", "codes"]
"""What a group's value is: 1 for any record, the number of its items that a person has, or of their codes."""


@dataclass(frozen=True)
class Match:
    """Some codes or concepts."""

    match_by: Literal["code", "range", "concept"]
    vocabulary_id: str = NO_VOCABULARY
    code: str = ""
    last_code: str = ""
    concept_id: int = 0
    with_descendants: bool = False
    """Whether concept_ancestor adds to them."""


@dataclass(frozen=True)
class Rule:
    """A part of a set has the records that meet any of its included rules and none of its excluded ones."""

    set_id: int
    part_id: int
    looks_at: str
    """`columns` for a data set's columns, or the name of a table."""
    days: Days
    match: Match
    is_excluded: bool = False
    is_fallback: bool = False
    """Whether it applies only where the vocabulary has no descendants of the set's concepts."""
    counts: Counts = "any"

    def as_row(self) -> dict[str, object]:
        row = dict(vars(self))
        del row["days"], row["match"]
        row |= vars(self.match) | {"first_day": self.days.first, "last_day": self.days.last}
        return {name: int(value) if isinstance(value, bool) else value for name, value in row.items()}


@dataclass
class CodeRules:
    """Collects the sets of one export, and numbers them from 1."""

    columns: Columns
    rules: list[Rule] = field(default_factory=list)
    tables: dict[str, Days] = field(default_factory=dict)
    """The days on which the rules look at each table."""
    n_sets: int = 0

    def add_group(self, parts: Sequence[Expression], counts: Counts) -> int:
        """Add a group, as the parts of a `ModelInputs`, and return its number."""
        self.n_sets += 1
        placed = ((part, days, here) for part in parts for days, here in self.columns.by_window(part))
        for part_id, (part, days, here) in enumerate(placed, 1):
            self._look_at([table for block in self.columns.settings.blocks for table in TABLES_OF_BLOCK[block]], days)
            self.rules += [
                Rule(self.n_sets, part_id, "columns", days, match, item.excluded, counts=_counts_of(part, counts))
                for item in here.items
                for match in self._of_item(item)
            ]
        return self.n_sets

    def add_concept_set(self, concept_set: ConceptSet, days: Days, *, codes_are_fallback: bool = False) -> int:
        """Add a concept set, and return its number."""
        self.n_sets += 1
        tables = TABLES_OF_DOMAIN[concept_set.domain]
        self._look_at(tables, days)
        included = _of_concepts(concept_set.concepts, concept_set.exact_concepts)
        excluded = _of_concepts(concept_set.excluded_concepts, concept_set.excluded_exact_concepts)
        coded = [match for pattern in patterns_of(concept_set) for match in _of_pattern(pattern)]
        for table in tables:
            self.rules += [Rule(self.n_sets, 1, table, days, match) for match in included]
            self.rules += [Rule(self.n_sets, 1, table, days, match, is_excluded=True) for match in excluded]
            self.rules += [Rule(self.n_sets, 1, table, days, match, is_fallback=codes_are_fallback) for match in coded]
        return self.n_sets

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame([{"rule_id": number, **rule.as_row()} for number, rule in enumerate(self.rules, 1)])

    def _look_at(self, tables: Sequence[str], days: Days) -> None:
        for table in tables:
            known = self.tables.get(table, days)
            self.tables[table] = Days(min(known.first, days.first), max(known.last, days.last))

    def _of_item(self, item: Item) -> list[Match]:
        if item.with_descendants and self.columns.follows_tree(item):
            return [_range(item.vocabulary, first, last) for first, last in code_ranges(item)]
        if item.with_descendants and item.vocabulary == UNNAMED and item.code.isdecimal():
            return _of_concepts([int(item.code)], [])
        code = compact(item.code) if has_tree(item.vocabulary) else item.code
        return [Match("code", item.vocabulary, code, with_descendants=item.with_descendants)]


def _counts_of(part: Expression, counts: Counts) -> Counts:
    """A model's lone code counts once, however many of its equivalents a person has. A given group counts them all."""
    is_lone = not part.items[0].with_descendants and part.equivalents_outside is None
    return "parts" if counts == "codes" and is_lone else counts


def _of_concepts(with_descendants: Sequence[int], alone: Sequence[int]) -> list[Match]:
    return [
        *(Match("concept", concept_id=each, with_descendants=True) for each in with_descendants),
        *(Match("concept", concept_id=each) for each in alone),
    ]


def _of_pattern(pattern: CodePattern) -> Iterator[Match]:
    if has_tree(pattern.vocabulary):
        for vocabulary in pattern.vocabularies:
            yield _range(vocabulary, compact(pattern.code), compact(pattern.last or pattern.code))
    else:
        yield Match("code", pattern.vocabulary, pattern.code, with_descendants=True)
        yield Match("code", NO_VOCABULARY, pattern.code.upper())


def _range(vocabulary: str, first: str, last: str) -> Match:
    """Drugs reach an ATC class through concept_ancestor, which holds no ICD diagnoses."""
    return Match("range", vocabulary, first, last, with_descendants=vocabulary == ATC)
