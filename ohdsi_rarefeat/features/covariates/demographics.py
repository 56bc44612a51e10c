"""Age, sex, race and ethnicity."""

from dataclasses import dataclass

import numpy as np

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.features.covariates.base import Covariate, Rows

MALE = 8507
FEMALE = 8532
WHITE = 8527
BLACK = 8516
HISPANIC = 38003563
CENTRAL_AGE = 65
YEARS_PER_UNIT = 20
AGE_CUTS = (50, 60, 70, 80)
AGE_POWERS = {"age": 1, "age_squared": 2, "age_cubed": 3}


@dataclass(frozen=True)
class AgePower(Covariate):
    """Age, centred and scaled, or a power of that."""

    name: str

    def values(self, rows: Rows) -> dict[str, np.ndarray]:
        return {self.name: ((rows.age - CENTRAL_AGE) / YEARS_PER_UNIT) ** AGE_POWERS[self.name]}


@dataclass(frozen=True)
class PersonConcept(Covariate):
    """Whether a column of the person table holds a concept."""

    name: str
    column: str
    concept: int
    with_descendants: bool = False

    def values(self, rows: Rows) -> dict[str, np.ndarray]:
        concepts = [self.concept]
        if self.with_descendants:
            concepts += vocabulary.descendants(rows.cohort.rules.sources.cdm, concepts).descendant.tolist()
        return {self.name: np.isin(rows.of_member(self.column), concepts)}


def values_at_age(age: float) -> dict[str, float]:
    """The covariates that are powers of age.

    >>> values_at_age(25)
    {'age': -2.0, 'age_squared': 4.0, 'age_cubed': -8.0}
    """
    return {name: ((age - CENTRAL_AGE) / YEARS_PER_UNIT) ** power for name, power in AGE_POWERS.items()}


def age_band(age: np.ndarray) -> np.ndarray:
    """0 under 50, then one band a decade, and 4 from 80.

    >>> age_band(np.array([49, 50, 79, 95])).tolist()
    [0, 1, 3, 4]
    """
    return np.searchsorted(AGE_CUTS, age, side="right")
