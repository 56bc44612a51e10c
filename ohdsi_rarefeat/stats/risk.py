"""The stratified risk ratio, with a score interval and Mantel-Haenszel weights."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtr

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.stats.estimates import Z_95, Estimate
from ohdsi_rarefeat.stats.inputs import flags, group_of_row, numbers

_LOG_RATIO_BOUND = 60.0  # beyond any limit that counts of persons can give


@dataclass(frozen=True)
class RiskRatio(Estimate):
    """A risk ratio with its interval and test.

    Attributes
    ----------
    value, lower, upper : float
        The Mantel-Haenszel ratio and its 95% score interval.
    standard_error : float
        Of the ratio's logarithm (Greenland and Robins), which is the scale to pool on.
    statistic, p_value : float
        The score test of a ratio of 1. The statistic is z.
    """

    statistic: float = math.nan
    p_value: float = math.nan


def risk_ratio(y: ArrayLike, exposed: ArrayLike, strata: ArrayLike | None = None) -> RiskRatio:
    """The risk of the exposed rows over that of the others, within strata. Rows must be independent.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        1 for a case and 0 for a control.
    exposed : array-like of shape (n_rows,)
        1 for an exposed row and 0 for another.
    strata : array-like of shape (n_rows,), optional
        The label of each row's stratum. By default there is one stratum.

    Returns
    -------
    RiskRatio
        0 if no exposed row is a case, and infinite if only exposed rows are.

    Examples
    --------
    >>> risk_ratio([1, 1, 1, 0], [1, 1, 0, 0]).value
    2.0
    """
    is_case = flags(y, "y")
    exposed = flags(exposed, "exposed", len(is_case))
    stratum = np.zeros(len(is_case), np.int64) if strata is None else group_of_row(strata, "strata", len(is_case))
    cells = (is_case & exposed, exposed, is_case & ~exposed, ~exposed)
    return risk_ratio_from_counts(*(np.bincount(stratum, weights=cell) for cell in cells))


def risk_ratio_from_counts(
    exposed_events: ArrayLike, exposed_total: ArrayLike, unexposed_events: ArrayLike, unexposed_total: ArrayLike
) -> RiskRatio:
    """The stratified risk ratio from counts. Strata with an empty side are left out.

    Parameters
    ----------
    exposed_events, exposed_total : float or array-like of shape (n_strata,)
        The cases among the exposed, and all the exposed.
    unexposed_events, unexposed_total : float or array-like of shape (n_strata,)
        The same for the others.

    Returns
    -------
    RiskRatio
        As from `risk_ratio`.

    Examples
    --------
    >>> ratio = risk_ratio_from_counts(8, 15, 4, 15)
    >>> round(ratio.lower, 2), ratio.value, round(ratio.upper, 2)
    (0.82, 2.0, 5.34)
    """
    table = _usable_strata(exposed_events, exposed_total, unexposed_events, unexposed_total)
    a, n, b, m = table
    if not len(a):
        return RiskRatio()
    if not (a + b).any():
        return RiskRatio(lower=0.0, upper=math.inf, statistic=0.0, p_value=1.0)
    numerator, denominator = float((a * m / (n + m)).sum()), float((b * n / (n + m)).sum())
    spread = float(((n * m * (a + b) - a * b * (n + m)) / (n + m) ** 2).sum())
    z = _score(0.0, table)
    return RiskRatio(
        value=numerator / denominator if denominator else math.inf,
        lower=_ratio_where_score_is(Z_95, table) if numerator else 0.0,
        upper=_ratio_where_score_is(-Z_95, table) if denominator else math.inf,
        standard_error=math.sqrt(max(spread, 0.0) / (numerator * denominator))
        if numerator and denominator
        else math.nan,
        statistic=z,
        p_value=float(2 * ndtr(-abs(z))),
    )


def _usable_strata(
    exposed_events: ArrayLike, exposed_total: ArrayLike, unexposed_events: ArrayLike, unexposed_total: ArrayLike
) -> np.ndarray:
    a = numbers(exposed_events, "exposed_events")
    n = numbers(exposed_total, "exposed_total", len(a))
    b = numbers(unexposed_events, "unexposed_events", len(a))
    m = numbers(unexposed_total, "unexposed_total", len(a))
    if ((a < 0) | (a > n) | (b < 0) | (b > m) | np.isinf(n) | np.isinf(m)).any():
        raise InputError("Each count of events must lie between 0 and its finite total. Masked counts cannot be used.")
    return np.array([a, n, b, m])[:, (n > 0) & (m > 0)]


def _score(log_ratio: float, table: np.ndarray) -> float:
    """The weighted contrast over its standard error, at the likeliest risks that have this ratio."""
    a, n, b, m = table
    ratio = math.exp(log_ratio)
    weight = n * m / (n + m)
    linear = ratio * (n + b) + a + m
    risk = 2 * (a + b) / (linear + np.sqrt(np.maximum(linear**2 - 4 * (n + m) * ratio * (a + b), 0)))
    variance = float((weight**2 * ratio * risk * ((1 - ratio * risk) / n + ratio * (1 - risk) / m)).sum())
    contrast = float((weight * (a / n - ratio * b / m)).sum())
    return contrast / math.sqrt(max(variance, 1e-300))


def _ratio_where_score_is(target: float, table: np.ndarray) -> float:
    return math.exp(brentq(lambda x: _score(x, table) - target, -_LOG_RATIO_BOUND, _LOG_RATIO_BOUND, maxiter=500))
