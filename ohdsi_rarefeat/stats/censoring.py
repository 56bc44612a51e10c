"""Risks at a horizon, when some persons were not followed that far.

Within one day the outcome comes first, then a competing event, then censoring: a person who is censored on a day was
observed through that day.
"""

import numpy as np
from numpy.typing import ArrayLike

from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.outcomes import CENSORED, OUTCOME, TimeToEvent
from ohdsi_rarefeat.numerics.cox import proportional_hazards

LEAST_FOLLOWED = 0.05
"""No weight is larger than 1 over this, and at least this share of the persons must be followed to the horizon."""


def cumulative_incidence(follow_up: TimeToEvent, times: ArrayLike | None = None) -> np.ndarray:
    """The Aalen-Johansen estimate of the risk of the outcome, which a competing event rules out.

    Parameters
    ----------
    follow_up : TimeToEvent
    times : array-like of shape (n_times,), optional
        By default the horizon alone.

    Returns
    -------
    ndarray of shape (n_times,)

    Examples
    --------
    >>> cumulative_incidence(TimeToEvent([1, 2, 3, 9], [2, 0, 1, 0], horizon=5)).tolist()
    [0.375]
    """
    days, day_of_row = np.unique(follow_up.time, return_inverse=True)
    at_risk = _at_or_after(np.bincount(day_of_row))
    outcomes = np.bincount(day_of_row, follow_up.event == OUTCOME)
    any_events = np.bincount(day_of_row, follow_up.event != CENSORED)
    free_before = np.append(1, np.cumprod(1 - any_events / at_risk)[:-1])
    risk = np.append(0, np.cumsum(free_before * outcomes / at_risk))
    return risk[np.searchsorted(days, [follow_up.horizon] if times is None else np.asarray(times), side="right")]


def censoring_weights(follow_up: TimeToEvent, predictors: ArrayLike | None = None) -> np.ndarray:
    """Weights by which the rows with a known outcome stand in for those that were censored before the horizon.

    A row's weight is 1 over its chance of staying under observation until its outcome was known. Any method for a 0/1
    outcome that takes these weights estimates the cumulative incidence at the horizon.

    Parameters
    ----------
    follow_up : TimeToEvent
    predictors : array-like of shape (n_rows, n_predictors), optional
        What censoring may depend on, such as age. They enter a Cox model of censoring. Without them the chances are
        Kaplan and Meier's, and the weighted share of cases is exactly `cumulative_incidence`.

    Returns
    -------
    ndarray of shape (n_rows,)
        0 for a censored row, and else from 1 to 20.

    Raises
    ------
    NotEstimableError
        If under 5% of the persons would be followed to the horizon.

    Examples
    --------
    >>> censoring_weights(TimeToEvent([1, 2, 3, 9], [2, 0, 1, 0], horizon=5)).round(2).tolist()
    [1.0, 0.0, 1.5, 1.5]
    """
    is_censored = np.isnan(follow_up.y)
    if not is_censored.any():
        return np.ones(len(follow_up))
    # Half a step later than the others of their day, so that those are no longer at risk of being censored.
    day = np.unique(np.minimum(follow_up.time, follow_up.horizon), return_inverse=True)[1]
    step = 2 * day + is_censored
    if _chance_of_staying(step, is_censored, np.ones(len(step)))[-1] < LEAST_FOLLOWED:
        raise NotEstimableError(
            f"Under {LEAST_FOLLOWED:.0%} of the persons are followed to the end of the risk window, so the risk by "
            "then cannot be estimated. Shorten the window."
        )
    hazard_ratio = np.ones(len(step))
    if predictors is not None:
        hazard_ratio = np.exp(proportional_hazards(_checked(predictors, len(step)), step, is_censored))
    chance = _chance_of_staying(step, is_censored, hazard_ratio)[step] ** hazard_ratio
    return np.where(is_censored, 0.0, 1 / np.maximum(chance, LEAST_FOLLOWED))


def _chance_of_staying(step: np.ndarray, is_censored: np.ndarray, hazard_ratio: np.ndarray) -> np.ndarray:
    """For each step, the chance of not having been censored by its end, at a hazard ratio of 1."""
    hazard = np.bincount(step, is_censored) / _at_or_after(np.bincount(step, hazard_ratio))
    return np.cumprod(1 - np.minimum(hazard, 1))


def _at_or_after(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts[::-1])[::-1]


def _checked(predictors: ArrayLike, n_rows: int) -> np.ndarray:
    values = np.asarray(predictors, dtype=np.float64)
    if values.ndim != 2 or len(values) != n_rows or not np.isfinite(values).all():
        raise InputError(f"The predictors must be finite numbers, in {n_rows} rows and any number of columns.")
    return values
