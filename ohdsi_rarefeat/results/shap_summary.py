"""Summaries of SHAP values from which no exact count follows.

Plain summaries give counts away. Where a term's value is a when present and b when absent, both a / b and the mean
absolute value give the exact share of rows that have it. Where its value depends on a second term, the mean and the
standard deviation give the size of their overlap.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.tables import SMALLEST_CELL

COLUMNS = ["mean_absolute", "mean_present", "sd_present", "mean_absent", "sd_absent"]


def shap_summary(values: np.ndarray, present: np.ndarray, persons: np.ndarray, min_cell_count: int) -> pd.DataFrame:
    """Summarise each term's SHAP values, where it is present and where it is absent.

    With a threshold k above 1, the k most extreme persons at either end of a side are drawn in to one value, and
    persons get secret weights. The two sides are then combined by their rounded sizes, and centred on 0.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_terms)
        SHAP values.
    present : ndarray of bool, of shape (n_rows, n_terms)
        Where each term is present.
    persons : ndarray of shape (n_rows,)
        Whose row each is.
    min_cell_count : int
        The threshold k.

    Returns
    -------
    DataFrame
        A row per term, with `COLUMNS` and the persons on its smaller side. If that is small, the values are missing.

    Examples
    --------
    >>> present = np.arange(100)[:, None] < [10, 14, 3]
    >>> shap_summary(present - present.mean(axis=0), present, np.arange(100), 5).mean_present.round(2).tolist()
    [0.88, 0.88, nan]
    """
    person = np.unique(persons, return_inverse=True)[1]
    rows = [
        _term(term_values.astype(np.float64), is_present, person, min_cell_count)
        for term_values, is_present in zip(values.T, present.T, strict=True)
    ]
    return pd.DataFrame(rows, columns=[*COLUMNS, SMALLEST_CELL])


@dataclass(frozen=True, eq=False)
class _Side:
    """A term's values in the rows that have it, or in those that lack it."""

    values: np.ndarray
    weights: np.ndarray
    n_persons: int

    @classmethod
    def of(cls, values: np.ndarray, person: np.ndarray, k: int) -> "_Side":
        is_member = np.bincount(person) > 0
        members = np.flatnonzero(is_member)
        member = (np.cumsum(is_member) - 1)[person]
        if k == 1 or len(members) < k:
            return cls(values, np.ones(len(values)), len(members))
        # Who is on this side is secret, and the same in every analysis, so averaging does not remove the weights.
        stream = hashlib.shake_256(members.astype("<i8").tobytes()).digest(2 * len(members))
        weights = 1.0 + np.frombuffer(stream, dtype="<u2")
        return cls(_without_extremes(values, member, k), weights[member], len(members))

    def average(self, values: np.ndarray) -> float:
        return float((values * self.weights).sum() / self.weights.sum()) if self.n_persons else np.nan

    @cached_property
    def mean(self) -> float:
        return self.average(self.values)

    @property
    def sd(self) -> float:
        is_constant = self.n_persons and np.ptp(self.values) == 0  # rounding errors in the mean must not show
        return 0.0 if is_constant else self.average((self.values - self.mean) ** 2) ** 0.5


def _term(values: np.ndarray, is_present: np.ndarray, person: np.ndarray, k: int) -> list[float]:
    present = _Side.of(values[is_present], person[is_present], k)
    absent = _Side.of(values[~is_present], person[~is_present], k)
    sides = sorted((side for side in (present, absent) if side.n_persons), key=lambda side: side.n_persons)
    smallest = sides[0].n_persons
    if smallest < k:
        return [np.nan] * len(COLUMNS) + [smallest]
    share = _rounded_rows(sides[0], k) / len(values) if len(sides) == 2 else 1.0
    shares = list(zip((share, 1 - share), sides, strict=False))
    centre = sum(part * side.mean for part, side in shares) if k > 1 else 0.0
    mean_absolute = sum(part * side.average(np.abs(side.values - centre)) for part, side in shares)
    return [mean_absolute, present.mean - centre, present.sd, absent.mean - centre, absent.sd, smallest]


def _rounded_rows(side: _Side, k: int) -> float:
    """The middle of the range of sizes that round down alike, in steps of about k persons."""
    step = k * round(len(side.values) / side.n_persons) if k > 1 else 1
    return len(side.values) // step * step + (step - 1) / 2


def _without_extremes(values: np.ndarray, person: np.ndarray, k: int) -> np.ndarray:
    """Values drawn in so far that k persons reach either end. If the ends would cross, all become the median."""
    smallest = np.full(person.max() + 1, np.inf)
    largest = -smallest
    np.minimum.at(smallest, person, values)
    np.maximum.at(largest, person, values)
    lowest = np.partition(smallest, k - 1)[k - 1]
    highest = np.partition(largest, -k)[-k]
    return np.clip(values, lowest, highest) if lowest <= highest else np.full(len(values), np.median(values))
