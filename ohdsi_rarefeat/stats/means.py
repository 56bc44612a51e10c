"""Tests and intervals for means."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.stats.estimates import Comparison, Estimate, compare_with_zero, symmetric_estimate
from ohdsi_rarefeat.stats.inputs import numbers


def paired_t_test(a: ArrayLike, b: ArrayLike) -> Comparison:
    """Student's test of the mean of `a - b`.

    Parameters
    ----------
    a, b : array-like of shape (n_pairs,)
        The two values of each pair.

    Returns
    -------
    Comparison
        The test needs two pairs.

    Examples
    --------
    >>> paired_t_test([3, 5], [2, 2]).statistic
    2.0
    """
    a = numbers(a, "a")
    with np.errstate(invalid="ignore"):
        mean, variance = _moments(a - numbers(b, "b", len(a)))
    return compare_with_zero(mean, variance / max(len(a), 1), len(a) - 1)


def welch_t_test(a: ArrayLike, b: ArrayLike) -> Comparison:
    """Welch's test of the means of two independent samples, whose variances may differ.

    Parameters
    ----------
    a : array-like of shape (n_a,)
    b : array-like of shape (n_b,)

    Returns
    -------
    Comparison
        The mean of `a` less that of `b`. The test needs two values in each sample.

    Examples
    --------
    >>> welch_t_test([3, 5], [2, 2, 2]).statistic
    2.0
    """
    a, b = numbers(a, "a"), numbers(b, "b")
    (mean_a, variance_a), (mean_b, variance_b) = _moments(a), _moments(b)
    if math.isnan(variance_a + variance_b):
        return Comparison(mean_a - mean_b)
    variance = variance_a / len(a) + variance_b / len(b)
    share = variance_a / len(a) / variance if variance else 0.5
    degrees = 1 / (share**2 / (len(a) - 1) + (1 - share) ** 2 / (len(b) - 1))
    return compare_with_zero(mean_a - mean_b, variance, degrees)


def cross_validated_mean(values: ArrayLike, n_folds: int) -> Estimate:
    """The mean of a measure over the folds of repeated cross-validation, with Nadeau and Bengio's interval.

    Parameters
    ----------
    values : array-like of shape (n_repeats * n_folds,)
        The measure on each fold of each repeat. NaN values are left out.
    n_folds : int
        The folds in one repeat, at least 2.

    Returns
    -------
    Estimate
        The interval needs two values.

    Examples
    --------
    >>> round(cross_validated_mean([0.7, 0.8, 0.9], n_folds=3).standard_error, 4)
    0.0913
    """
    return symmetric_estimate(*_corrected_moments(numbers(values, "values", allow_nan=True), n_folds))


def compare_cross_validated(a: ArrayLike, b: ArrayLike, n_folds: int) -> Comparison:
    """Nadeau and Bengio's corrected t test of two methods scored on the same folds.

    Parameters
    ----------
    a, b : array-like of shape (n_repeats * n_folds,)
        Each method's measure, fold by fold. A fold where either is NaN is left out.
    n_folds : int
        The folds in one repeat, at least 2.

    Returns
    -------
    Comparison
        The mean of `a - b`.

    Examples
    --------
    >>> round(compare_cross_validated([0.7, 0.8, 0.9], [0.7, 0.7, 0.7], n_folds=3).difference, 4)
    0.1
    """
    a = numbers(a, "a", allow_nan=True)
    with np.errstate(invalid="ignore"):
        return compare_with_zero(*_corrected_moments(a - numbers(b, "b", len(a), allow_nan=True), n_folds))


def _corrected_moments(values: np.ndarray, n_folds: int) -> tuple[float, float, int]:
    """The mean, its variance and the degrees of freedom. Folds share rows, so repeats never take it to 0."""
    if n_folds < 2:
        raise InputError(f"Cross-validation needs 2 or more folds, but n_folds is {n_folds}.")
    values = values[~np.isnan(values)]
    mean, variance = _moments(values)
    return mean, variance * (1 / max(len(values), 1) + 1 / (n_folds - 1)), len(values) - 1


def _moments(values: np.ndarray) -> tuple[float, float]:
    if not len(values) or not np.isfinite(values).all():
        return math.nan, math.nan
    # Shifting makes the variance of equal values exactly 0.
    shifted = values - values[0]
    return float(values[0] + shifted.mean()), float(shifted.var(ddof=1)) if len(values) > 1 else math.nan
