"""The covariate behind each entry of a data set's `covariates`, and the values of them all."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.measured import Measured
from ohdsi_rarefeat.features.covariate_settings import AgeBands, CovariateEntry, EventCovariate, MeasurementCovariate
from ohdsi_rarefeat.features.covariates.base import Covariate, Rows
from ohdsi_rarefeat.features.covariates.counted import EventInWindow, VisitCount
from ohdsi_rarefeat.features.covariates.demographics import (
    AGE_POWERS,
    BLACK,
    FEMALE,
    HISPANIC,
    WHITE,
    AgeBand,
    AgePower,
    PersonConcept,
)
from ohdsi_rarefeat.features.covariates.history import History
from ohdsi_rarefeat.features.covariates.measurements import LastValue
from ohdsi_rarefeat.features.covariates.members import DESCRIBED_CONDITIONS
from ohdsi_rarefeat.features.covariates.scores import SCORES
from ohdsi_rarefeat.features.settings import DatasetSettings

_BUILT_IN: dict[str, Covariate] = {
    **{name: AgePower(name) for name in AGE_POWERS},
    "age_bands": AgeBand(),
    "visit_count": VisitCount(),
    "female": PersonConcept("female", "gender_concept_id", FEMALE),
    "white": PersonConcept("white", "race_concept_id", WHITE, with_descendants=True),
    "black": PersonConcept("black", "race_concept_id", BLACK, with_descendants=True),
    "hispanic": PersonConcept("hispanic", "ethnicity_concept_id", HISPANIC, with_descendants=True),
    **{score.name: score for score in SCORES},
}
# Each with its formula, and a size that its values never pass.
_SCALED = {"age": ("(years - 65) / 20", 4), "chads2": ("points / 6", 1), "cha2ds2_vasc": ("points / 9", 1)}


def covariates_of(settings: DatasetSettings) -> list[Covariate]:
    """A data set's covariates, in the order of their columns."""
    return [_covariate(entry) for entry in settings.covariates]


def _covariate(entry: CovariateEntry) -> Covariate:
    match entry:
        case EventCovariate():
            return EventInWindow(entry)
        case MeasurementCovariate():
            return LastValue(entry)
        case AgeBands():
            return AgeBand(entry.age_bands)
        case _:
            return _BUILT_IN[entry]


def covariate_values(
    settings: DatasetSettings, cohort: Cohort, member: np.ndarray, day: np.ndarray, age: np.ndarray
) -> tuple[pd.DataFrame, dict[str, Measured]]:
    """A `Dataset`'s `covariates` and `measured`, for rows that are given as in `Rows`."""
    covariates = covariates_of(settings)
    history = History(
        cohort,
        event_requests=[request for each in covariates for request in each.needs.events],
        value_requests=[request for each in covariates for request in each.needs.values],
        has_records=bool(settings.record_days),
    )
    rows = Rows(cohort, member, day, age, history)
    columns: dict[str, np.ndarray] = {}
    measured: dict[str, Measured] = {}
    for each in covariates:
        values = each.values(rows)
        columns |= values.columns
        measured |= values.measured
    return pd.DataFrame(columns, pd.RangeIndex(len(member)), list(columns), dtype="float64"), measured


def conditions_of(datasets: Iterable[DatasetSettings]) -> list[str]:
    """The conditions that a study looks for: those that describe its cohort, and those of the scores that it names."""
    of_scores = (name for settings in datasets for each in covariates_of(settings) for name in each.needs.conditions)
    return list(dict.fromkeys([*DESCRIBED_CONDITIONS, *of_scores]))


def require_scaled(given: pd.DataFrame) -> None:
    """Refuse a user's own columns that bear the names of our covariates but are in years or points."""
    for name, (formula, largest) in _SCALED.items():
        if name in given and (given[name].abs() > largest).any():
            raise InputError(f"The model takes the covariate {name} as {formula}. Convert it.")
