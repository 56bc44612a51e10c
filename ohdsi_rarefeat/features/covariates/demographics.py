"""Age, sex, race and ethnicity."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.features.covariates.base import Characteristic, Covariate, Rows, Values

MALE = 8507
FEMALE = 8532
WHITE = 8527
BLACK = 8516
HISPANIC = 38003563
CENTRAL_AGE = 65
YEARS_PER_UNIT = 20
OLDEST_AGE = 90
"""Nothing that leaves a site may tell apart the ages from this one up."""
AGE_CUTS = (50, 60, 70, 80)
AGE_POWERS = {"age": 1, "age_squared": 2, "age_cubed": 3}


@dataclass(frozen=True)
class AgePower(Covariate):
    """Age, centred and scaled, or a power of that."""

    name: str

    def values(self, rows: Rows) -> Values:
        return Values({self.name: ((rows.age - CENTRAL_AGE) / YEARS_PER_UNIT) ** AGE_POWERS[self.name]})

    def definition(self) -> str:
        scaled = f"(years \N{MINUS SIGN} {CENTRAL_AGE}) / {YEARS_PER_UNIT}"
        return {1: scaled, 2: "age²", 3: "age³"}[AGE_POWERS[self.name]]

    def characteristics(self, data: Dataset) -> Iterator[Characteristic]:
        if AGE_POWERS[self.name] == 1:
            yield Characteristic(self.name, np.minimum(data.rows.age.to_numpy(np.float64), OLDEST_AGE), "years")


@dataclass(frozen=True)
class AgeBand(Covariate):
    """A flag for each band of age. The band that holds the central age has none, and is the reference."""

    cuts: tuple[int, ...] = AGE_CUTS
    name: str = "age_bands"

    def values(self, rows: Rows) -> Values:
        flags = self.flags(rows.age)
        del flags[self._reference]
        return Values(flags)

    def definition(self) -> str:
        others = [name for name in self.band_names if name != self._reference]
        return f"1 or 0 for {', '.join(others)}, against {self._reference}"

    def characteristics(self, data: Dataset) -> Iterator[Characteristic]:
        for name, flag in self.flags(data.rows.age.to_numpy()).items():
            yield Characteristic(name, flag.astype(np.float64))

    @property
    def band_names(self) -> list[str]:
        """From the youngest, with the reference."""
        inner = (f"age_{first}_{following - 1}" for first, following in pairwise(self.cuts))
        return [f"age_under_{self.cuts[0]}", *inner, f"age_{self.cuts[-1]}_plus"]

    @property
    def _reference(self) -> str:
        return self.band_names[np.searchsorted(self.cuts, CENTRAL_AGE, side="right")]

    def flags(self, age: np.ndarray) -> dict[str, np.ndarray]:
        """A mask for each band, the reference among them."""
        band = np.searchsorted(self.cuts, age, side="right")
        return {name: band == number for number, name in enumerate(self.band_names)}


@dataclass(frozen=True)
class PersonConcept(Covariate):
    """Whether a column of the person table holds a concept."""

    name: str
    column: str
    concept: int
    with_descendants: bool = False

    def values(self, rows: Rows) -> Values:
        concepts = [self.concept]
        if self.with_descendants:
            concepts += vocabulary.descendants(rows.cohort.rules.sources.cdm, concepts).descendant.tolist()
        return Values({self.name: np.isin(rows.of_member(self.column), concepts)})

    def definition(self) -> str:
        return "1 or 0"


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
