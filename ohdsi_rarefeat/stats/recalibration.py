"""How well predicted risks match observed ones."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logit

from ohdsi_rarefeat.stats.estimates import Estimate, symmetric_estimate
from ohdsi_rarefeat.stats.inputs import labelled_scores, person_of_row, row_weights

_MAX_NEWTON_STEPS = 100


@dataclass(frozen=True)
class Calibration:
    """How well predicted risks match observed ones.

    Attributes
    ----------
    intercept : Estimate
        Calibration in the large: what to add to every log-odds. Ideally 0; above 0 the risks are too low.
    slope : Estimate
        The coefficient of the log-odds in a logistic refit. Ideally 1; below 1 the risks are too extreme.
    brier : float
        The mean squared error of the risks.
    """

    intercept: Estimate = field(default_factory=Estimate)
    slope: Estimate = field(default_factory=Estimate)
    brier: float = math.nan


def calibration(
    y: ArrayLike, log_odds: ArrayLike, person_ids: ArrayLike | None = None, *, weights: ArrayLike | None = None
) -> Calibration:
    """Intercept, slope and Brier score. Intervals are Wald's, with a sandwich variance for weights or repeats.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        1 for a case and 0 for a control.
    log_odds : array-like of shape (n_rows,)
        The logit of each predicted risk.
    person_ids : array-like of shape (n_rows,), optional
        The person of each row. By default every row is another person.
    weights : array-like of shape (n_rows,), optional
        How many rows each stands for, as `censoring_weights` gives them. They are taken as known.

    Returns
    -------
    Calibration
        The intercept and slope need cases, controls and finite log-odds. The slope is NaN if the scores are
        constant or separate the classes.

    Examples
    --------
    >>> calibration([0, 1, 0, 1], [0, 0, 0, 0]).brier
    0.25
    """
    is_case, log_odds = labelled_scores(y, log_odds, "log_odds")
    persons = person_of_row(person_ids, len(is_case))
    if not len(is_case):
        return Calibration()
    rows = _Rows(is_case, log_odds, persons, row_weights(weights, len(is_case)))
    brier = rows.mean((expit(log_odds) - is_case) ** 2)
    if is_case.all() or not is_case.any() or not np.isfinite(log_odds).all():
        return Calibration(brier=brier)
    return Calibration(_intercept(rows), _slope(rows), brier)


@dataclass(frozen=True)
class _Rows:
    is_case: np.ndarray
    log_odds: np.ndarray
    persons: np.ndarray
    weights: np.ndarray

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))


def _intercept(rows: _Rows) -> Estimate:
    log_odds = rows.log_odds
    prevalence = rows.mean(rows.is_case)
    low = logit(prevalence) - log_odds.max() - 1
    high = logit(prevalence) - log_odds.min() + 1
    shift = brentq(lambda shift: rows.mean(expit(log_odds + shift)) - prevalence, low, high, disp=False)
    return symmetric_estimate(shift, _variance(rows, expit(log_odds + shift), np.ones(len(log_odds))))


def _slope(rows: _Rows) -> Estimate:
    cases = rows.log_odds[rows.is_case]
    controls = rows.log_odds[~rows.is_case]
    if cases.min() >= controls.max() or cases.max() <= controls.min():
        return Estimate()  # the scores are constant or separate the classes, so the likelihood has no maximum
    scale = rows.log_odds.std()
    x = (rows.log_odds - rows.log_odds.mean()) / scale
    fit = _logistic_line(rows, x)
    if fit is None:
        return Estimate()
    risk = expit(fit[0] + fit[1] * x)
    # Centred with these weights, x is orthogonal to the intercept, whose uncertainty then drops out.
    centred = x - np.average(x, weights=rows.weights * risk * (1 - risk))
    return symmetric_estimate(fit[1] / scale, _variance(rows, risk, centred) / scale**2)


def _logistic_line(rows: _Rows, x: np.ndarray) -> np.ndarray | None:
    """Intercept and slope by Newton's method with step halving. None if that does not converge."""
    design = np.array([np.ones(len(x)), x])
    weighted = design * rows.weights
    sign = np.where(rows.is_case, 1.0, -1.0)
    line = np.array([logit(rows.mean(rows.is_case)), 0.0])
    for _ in range(_MAX_NEWTON_STEPS):
        fitted = line @ design
        risk = expit(fitted)
        step = np.linalg.lstsq((weighted * (risk * (1 - risk))) @ design.T, weighted @ (rows.is_case - risk))[0]
        if np.abs(step).max() < 1e-8 * (1 + np.abs(line).max()):
            return line + step
        floor = rows.mean(log_expit(sign * fitted)) * (1 + 1e-12)
        while rows.mean(log_expit(sign * ((line + step) @ design))) < floor:
            step /= 2
        line = line + step
    return None


def _variance(rows: _Rows, risk: np.ndarray, x: np.ndarray) -> float:
    """The variance of the logistic coefficient of `x`."""
    information = float((rows.weights * risk * (1 - risk) * x**2).sum())
    n_persons = int(rows.persons.max()) + 1
    if information == 0 or n_persons < 2:
        return math.nan
    if n_persons == len(rows.persons) and (rows.weights == 1).all():
        return 1 / information
    scores = np.bincount(rows.persons, rows.weights * (rows.is_case - risk) * x)
    return n_persons / (n_persons - 1) * float((scores**2).sum()) / information / information
