"""Tells whether two results come from one database, whichever thresholds they were shared under."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ohdsi_rarefeat.report.run import rows_of
from ohdsi_rarefeat.results.bundle import Results
from ohdsi_rarefeat.results.schema import RUN_KEYS

LEAST_ODDS = 1e6
"""Against two different databases agreeing so well. With less evidence, as for tiny cohorts, they count as two."""
ODDS_OF_ONE_DESCRIPTION = 1e3
"""Against two databases giving the same name, releases and last month. It is a cautious guess."""
_Key = tuple[object, ...]


@dataclass(frozen=True)
class _Range:
    """The values that a shared count can stand for."""

    least: int
    most: int


class SharedCounts:
    """What one site's results say of the size and make-up of its cohort."""

    def __init__(self, results: Results) -> None:
        self._threshold = int(results["study"].min_cell_count.iloc[0])
        self._counts = {key: self._range(n, 1) for key, n in _exact_counts(results) if n is not None}
        parts = dict(_split_counts(results))
        is_rounded = all(n % self._threshold == 0 for n in parts.values())  # as under censoring
        self._counts |= {key: self._range(n, self._threshold if is_rounded else 1) for key, n in parts.items()}
        self._description = rows_of(results["database_meta_data"].drop(columns=RUN_KEYS))
        codes = rows_of(results["common_codes"].dropna(subset="persons"))
        self._counts |= {(row.dataset, row.feature_id): self._range(row.persons, self._threshold) for row in codes}
        self._common_codes = {(row.dataset, row.feature_id) for row in rows_of(results["common_codes"])}

    def _range(self, count: int, step: int) -> _Range:
        return _Range(1, -count - 1) if count < 0 else _Range(count, count + (step - 1 if count else 0))

    def repeats(self, other: "SharedCounts") -> bool:
        """Whether no count contradicts the other's, and so many agree that it cannot be chance."""
        if self._has_codes_that_lack_in(other) or other._has_codes_that_lack_in(self):
            return False
        spans = set()  # a count that recurs, such as a total, is evidence only once
        for key in self._counts.keys() & other._counts.keys():
            mine = self._counts[key]
            theirs = other._counts[key]
            if mine.least > theirs.most or theirs.least > mine.most:
                return False
            spans.add(_Range(min(mine.least, theirs.least), max(mine.most, theirs.most)))
        odds_needed = LEAST_ODDS / (ODDS_OF_ONE_DESCRIPTION if self._description == other._description else 1)
        return sum(map(_log_odds_against, spans)) >= math.log(odds_needed)

    def _has_codes_that_lack_in(self, other: "SharedCounts") -> bool:
        lacking = (self._common_codes - other._common_codes) & self._counts.keys()
        return any(self._counts[key].least >= other._threshold for key in lacking)


def _exact_counts(results: Results) -> Iterator[tuple[_Key, int | None]]:
    for row in rows_of(results["attrition"]):
        yield ("attrition", "persons", row.step), row.persons
        yield ("attrition", "removed", row.step), row.removed
    for row in rows_of(results["cohort_characteristics"]):
        yield ("characteristic", row.characteristic, row.category), row.persons
    for row in rows_of(results["datasets"]):
        yield ("codes", results["study"].format_version.iloc[0], row.dataset), row.n_codes


def _split_counts(results: Results) -> Iterator[tuple[_Key, int]]:
    version = results["study"].format_version.iloc[0]  # each format splits the persons in its own way
    for row in rows_of(results["splits"].dropna(subset=["cases", "non_cases"])):
        yield ("cases", version, row.dataset, row.part), row.cases
        yield ("non-cases", version, row.dataset, row.part), row.non_cases


def _log_odds_against(span: _Range) -> float:
    """Against a count falling in a given span. Even in twin populations it would vary like a Poisson count."""
    spread = math.sqrt(2 * math.pi * span.least)
    return math.log(max(spread / (span.most - span.least + 1), 1))
