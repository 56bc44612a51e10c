"""Covariates that are measured values. They have a unit, and some rows lack them."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

MISSING_SUFFIX = "_missing"
"""Ends the name of the 0/1 column that says which rows have no value."""
STAND_IN_DIGITS = 2


@dataclass(frozen=True)
class Measured:
    """What a measured covariate's numbers mean."""

    unit: str
    """Empty if no row has a value and the study names no unit."""
    stand_in: float = math.nan
    """The value of the rows that have none. It is NaN until it has been learned from training rows."""


def learned_stand_in(values: np.ndarray, person_ids: np.ndarray, min_persons: int) -> float:
    """The mean of the middle half of the persons' values, rounded. 0 if under `min_persons` would be averaged.

    It leaves the site inside a saved model, which a median could not: that is one person's value.

    >>> learned_stand_in(np.array([20, 26.4, 28, 900, np.nan]), np.arange(5), min_persons=2)
    27.0
    """
    from scipy.stats import trim_mean  # slow to import, and a study file is read without it

    by_person = pd.Series(values).groupby(person_ids).mean().dropna()
    if len(by_person) < 2 * min_persons:
        return 0.0
    return float(f"{trim_mean(by_person.to_numpy(), 0.25):.{STAND_IN_DIGITS}g}")


def recorded_values(covariates: pd.DataFrame, name: str) -> pd.Series:
    """A measured covariate with NaN for the rows that have no value, even where a stand-in has taken its place."""
    flag = name + MISSING_SUFFIX
    return covariates[name].mask(covariates[flag] == 1) if flag in covariates else covariates[name]
