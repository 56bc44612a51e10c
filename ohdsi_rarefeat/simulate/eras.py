"""`condition_era` and `drug_era`: a person's records of one concept, joined across gaps of up to 30 days."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ohdsi_rarefeat.simulate.dates import as_dates
from ohdsi_rarefeat.simulate.vocabulary import vocabulary

PERSISTENCE_DAYS = 30


class _Spans(NamedTuple):
    """Of two spans of one person and concept, the one that starts later must not end earlier."""

    person: np.ndarray
    concept: np.ndarray
    start: np.ndarray
    end: np.ndarray

    def take(self, rows: np.ndarray) -> "_Spans":
        return _Spans(*(column[rows] for column in self))


class _Eras(NamedTuple):
    spans: _Spans
    records: np.ndarray
    gap_days: np.ndarray


def condition_eras(occurrences: pa.Table) -> pa.Table:
    """As in OHDSI's own scripts, a condition without an end date lasts until the next day."""
    start = _days(occurrences["condition_start_date"])
    spans = _Spans(
        occurrences["person_id"].to_numpy(), occurrences["condition_concept_id"].to_numpy(), start, start + 1
    )
    eras = _joined(spans.take(np.flatnonzero(spans.concept)))
    return pa.table(_columns("condition", eras.spans) | {"condition_occurrence_count": eras.records})


def drug_eras(exposures: pa.Table) -> pa.Table:
    """Eras are of ingredients, so a combination counts towards each of its own."""
    drugs, ingredients = _ingredients()
    own = ingredients[np.searchsorted(drugs, exposures["drug_concept_id"].to_numpy())]
    rows, which = np.nonzero(own)
    spans = _Spans(
        exposures["person_id"].to_numpy()[rows],
        own[rows, which],
        _days(exposures["drug_exposure_start_date"])[rows],
        _days(exposures["drug_exposure_end_date"])[rows],
    )
    eras = _joined(spans)
    return pa.table(_columns("drug", eras.spans) | {"drug_exposure_count": eras.records, "gap_days": eras.gap_days})


@cache
def _ingredients() -> tuple[np.ndarray, np.ndarray]:
    """The ids of all products and ingredients in order, and a row of ingredients for each, filled up with 0."""
    concepts = vocabulary().concepts
    found = {ingredient: [ingredient] for ingredient in concepts.of_class("Ingredient")}
    found |= {
        product: [parent for parent in concepts.parents[product] if parent in found]
        for product in concepts.of_class("Clinical Drug")
    }
    drugs = sorted(found)
    width = max(map(len, found.values()))
    return np.array(drugs), np.array([found[drug] + [0] * (width - len(found[drug])) for drug in drugs])


def _joined(spans: _Spans) -> _Eras:
    if not len(spans.person):
        return _Eras(spans, spans.person, spans.person)
    # One key sorts faster than three. A batch's persons and the days each fit in 16 bits, and concept ids in 31.
    series = (spans.person - spans.person.min()) << 31 | spans.concept
    order = np.argsort(series << 16 | spans.start)
    spans = spans.take(order)
    gaps = spans.start - np.roll(spans.end, 1)
    opens = (np.diff(series[order], prepend=-1) != 0) | (gaps > PERSISTENCE_DAYS)
    first = np.flatnonzero(opens)
    records = np.diff(first, append=len(opens))
    gap_days = np.add.reduceat(np.where(opens, 0, gaps.clip(0)), first)
    return _Eras(spans.take(first)._replace(end=spans.end[first + records - 1]), records, gap_days)


def _days(dates: pa.ChunkedArray) -> np.ndarray:
    return dates.cast(pa.int32()).to_numpy()


def _columns(prefix: str, eras: _Spans) -> dict[str, np.ndarray | pa.Array]:
    return {
        "person_id": eras.person,
        f"{prefix}_concept_id": eras.concept,
        f"{prefix}_era_start_date": as_dates(eras.start),
        f"{prefix}_era_end_date": as_dates(eras.end),
    }
