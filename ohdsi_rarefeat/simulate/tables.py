"""Turning a batch's chart into rows of the CDM's tables."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ohdsi_rarefeat.simulate import vocabulary as words
from ohdsi_rarefeat.simulate.chart import Chart
from ohdsi_rarefeat.simulate.concepts import with_constants
from ohdsi_rarefeat.simulate.dates import NEVER, as_dates
from ohdsi_rarefeat.simulate.eras import condition_eras, drug_eras

# Domain: table, prefix of its columns, date column.
_EVENT_TABLES = {
    "Condition": ("condition_occurrence", "condition", "condition_start_date"),
    "Observation": ("observation", "observation", "observation_date"),
    "Procedure": ("procedure_occurrence", "procedure", "procedure_date"),
    "Measurement": ("measurement", "measurement", "measurement_date"),
    "Drug": ("drug_exposure", "drug", "drug_exposure_start_date"),
}
_DAYS_SUPPLY = 30


class _CodeColumns(NamedTuple):
    """By code number. Row 0 of the last two is for a code's first standard concept, row 1 for its second."""

    value: pa.Array
    source: np.ndarray
    value_concept: np.ndarray
    standard: np.ndarray
    domain: np.ndarray


@cache
def _code_columns() -> _CodeColumns:
    concepts = words.vocabulary().concepts
    domains = {name: number for number, name in enumerate(_EVENT_TABLES)}
    standard = [(*code.standard, 0, 0)[:2] for code in concepts.codes]
    domain = [
        [domains[concepts.by_id[target].domain_id if target else code.domain] for target in targets]
        for code, targets in zip(concepts.codes, standard, strict=True)
    ]
    return _CodeColumns(
        value=pa.array([code.value for code in concepts.codes]),
        source=np.array([code.source for code in concepts.codes]),
        value_concept=np.array([code.value_concept for code in concepts.codes]),
        standard=np.array(standard).T,
        domain=np.array(domain, np.int8).T,
    )


def chart_tables(chart: Chart, written: Counter[str]) -> dict[str, pa.Table]:
    """Ids go on from the number of rows that each table has been given so far."""
    person_ids = written["person"] + 1 + np.arange(len(chart.start))
    visits, visit_ids = _visits(chart, person_ids, written["visit_occurrence"])
    numbered = {"observation_period": _periods(chart, person_ids), "visit_occurrence": visits}
    numbered |= _events(chart, person_ids, visit_ids)
    numbered["condition_era"] = condition_eras(numbered["condition_occurrence"])
    numbered["drug_era"] = drug_eras(numbered["drug_exposure"])
    tables = {"person": _persons(chart, person_ids), "death": _deaths(chart, person_ids)}
    for name, table in numbered.items():
        tables[name] = table.append_column(f"{name}_id", pa.array(written[name] + 1 + np.arange(len(table))))
    return tables


def _typed(columns: dict, prefix: str) -> pa.Table:
    return with_constants(pa.table(columns), {f"{prefix}_type_concept_id": words.vocabulary().record_type})


def _joined(parts: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _in_order(person: np.ndarray, day: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Sort `rows` by person, day and position. Packing all three in one key is faster than a stable argsort."""
    keys = (person[rows].astype(np.int64) << 46) | (day[rows].astype(np.int64) << 30) | rows
    return np.sort(keys) & (2**30 - 1)


def _persons(chart: Chart, ids: np.ndarray) -> pa.Table:
    rng = chart.rng
    size = len(ids)
    return pa.table(
        {
            "person_id": ids,
            "gender_concept_id": np.where(chart.female, words.FEMALE, words.MALE),
            "year_of_birth": chart.birth_year,
            "month_of_birth": rng.integers(1, 13, size),
            "race_concept_id": rng.choice([words.WHITE, words.BLACK, 0], size, p=[0.72, 0.16, 0.12]),
            "ethnicity_concept_id": rng.choice([words.HISPANIC, words.NOT_HISPANIC, 0], size, p=[0.1, 0.84, 0.06]),
        }
    )


def _deaths(chart: Chart, ids: np.ndarray) -> pa.Table:
    dead = chart.death != NEVER
    return _typed({"person_id": ids[dead], "death_date": as_dates(chart.death[dead])}, "death")


def _periods(chart: Chart, ids: np.ndarray) -> pa.Table:
    person, start, end = _joined([*chart.earlier_periods, (np.arange(len(ids)), chart.start, chart.end)])
    rows = _in_order(person, start, np.arange(len(person)))
    columns = {
        "person_id": ids[person[rows]],
        "observation_period_start_date": as_dates(start[rows]),
        "observation_period_end_date": as_dates(end[rows]),
    }
    return _typed(columns, "period")


def _visits(chart: Chart, ids: np.ndarray, written: int) -> tuple[pa.Table, np.ndarray]:
    """The table, and the id of each of the chart's visits. The extra last id, 0, is for events without a visit."""
    person, start, end, concept = _joined(chart.visits)
    rows = _in_order(person, start, np.flatnonzero(start <= chart.end[person]))
    visit_ids = np.zeros(len(person) + 1, np.int64)
    visit_ids[rows] = written + 1 + np.arange(len(rows))
    columns = {
        "person_id": ids[person[rows]],
        "visit_concept_id": concept[rows],
        "visit_start_date": as_dates(start[rows]),
        "visit_end_date": as_dates(np.minimum(end, chart.end[person])[rows]),
    }
    return _typed(columns, "visit"), visit_ids


def _events(chart: Chart, ids: np.ndarray, visit_ids: np.ndarray) -> Iterator[tuple[str, pa.Table]]:
    codes = _code_columns()
    person, day, visit, code, value_only = _joined(chart.events)
    rows = _in_order(person, day, np.flatnonzero(day <= chart.end[person]))
    rows = np.repeat(rows, 1 + ((codes.standard[1, code[rows]] > 0) & ~value_only[rows]))
    is_second = (np.diff(rows, prepend=-1) == 0).astype(np.intp)
    domain = codes.domain[is_second, code[rows]]
    for number, (table, prefix, date_column) in enumerate(_EVENT_TABLES.values()):
        here = np.flatnonzero(domain == number)
        own = rows[here]
        own_codes = code[own]
        own_visits = visit_ids[visit[own]]
        mapped = ~value_only[own]
        columns = {
            "person_id": ids[person[own]],
            f"{prefix}_concept_id": codes.standard[is_second[here], own_codes] * mapped,
            date_column: as_dates(day[own]),
            "visit_occurrence_id": pa.array(own_visits, mask=own_visits == 0),
            f"{prefix}_source_value": codes.value.take(own_codes),
            f"{prefix}_source_concept_id": codes.source[own_codes] * mapped,
        }
        if prefix == "observation":
            values = codes.value_concept[own_codes] * mapped
            columns["value_as_concept_id"] = pa.array(values, mask=values == 0)
        if prefix == "drug":
            last = np.minimum(day[own] + _DAYS_SUPPLY - 1, chart.end[person[own]])
            columns |= {"drug_exposure_end_date": as_dates(last), "days_supply": np.full(len(own), _DAYS_SUPPLY)}
        yield table, _typed(columns, prefix)
