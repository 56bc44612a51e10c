"""The covariate behind each entry of a data set's `covariates`."""

from collections.abc import Iterable

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.features.covariates.base import Covariate
from ohdsi_rarefeat.features.covariates.demographics import (
    AGE_POWERS,
    BLACK,
    FEMALE,
    HISPANIC,
    WHITE,
    AgePower,
    PersonConcept,
)
from ohdsi_rarefeat.features.covariates.members import DESCRIBED_CONDITIONS
from ohdsi_rarefeat.features.covariates.scores import SCORES
from ohdsi_rarefeat.features.settings import DatasetSettings

_BUILT_IN: dict[str, Covariate] = {
    **{name: AgePower(name) for name in AGE_POWERS},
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
    return [_BUILT_IN[name] for name in settings.covariates]


def conditions_of(datasets: Iterable[DatasetSettings]) -> list[str]:
    """The conditions that a study looks for: those that describe its cohort, and those of the scores that it names."""
    of_scores = (name for settings in datasets for each in covariates_of(settings) for name in each.conditions)
    return list(dict.fromkeys([*DESCRIBED_CONDITIONS, *of_scores]))


def require_scaled(given: pd.DataFrame) -> None:
    """Refuse a user's own columns that bear the names of our covariates but are in years or points."""
    for name, (formula, largest) in _SCALED.items():
        if name in given and (given[name].abs() > largest).any():
            raise InputError(f"The model takes the covariate {name} as {formula}. Convert it.")
