"""What the statistics return. An undefined value is NaN."""

import math
from dataclasses import dataclass

from scipy.special import ndtr, ndtri, stdtr, stdtrit

Z_95 = float(ndtri(0.975))


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval.

    Attributes
    ----------
    value : float
    lower, upper : float
        The ends of the interval, which need not be symmetric.
    standard_error : float
    """

    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    standard_error: float = math.nan


@dataclass(frozen=True)
class Comparison:
    """A two-sided test of a difference.

    Attributes
    ----------
    difference : float
        The first argument's value less the second's.
    standard_error : float
        Of the difference.
    statistic : float
        z, t or chi-squared, as the test says.
    p_value : float
        Not adjusted for multiple testing.
    """

    difference: float = math.nan
    standard_error: float = math.nan
    statistic: float = math.nan
    p_value: float = math.nan


def symmetric_estimate(value: float, variance: float, degrees: float | None = None) -> Estimate:
    """An interval from the normal distribution, or from Student's with `degrees` of freedom."""
    value = float(value)
    error = math.sqrt(variance)
    margin = error * (Z_95 if degrees is None else float(stdtrit(degrees, 0.975)))
    return Estimate(value, value - margin, value + margin, error)


def compare_with_zero(difference: float, variance: float, degrees: float | None = None) -> Comparison:
    """A z test, or a t test with `degrees` of freedom. With no variance, p is 1 for no difference and else 0."""
    difference = float(difference)
    error = math.sqrt(variance)
    if error == 0:
        statistic = math.copysign(math.inf, difference) if difference else 0.0
        return Comparison(difference, 0.0, statistic, float(difference == 0))
    statistic = difference / error
    tail = ndtr(-abs(statistic)) if degrees is None else stdtr(degrees, -abs(statistic))
    return Comparison(difference, error, statistic, float(2 * tail))
