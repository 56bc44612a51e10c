"""Random-effects meta-analysis of one estimate per site."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import chdtrc

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.stats.estimates import Estimate, symmetric_estimate
from ohdsi_rarefeat.stats.inputs import numbers


@dataclass(frozen=True)
class MetaAnalysis:
    """A pooled estimate, and how much the sites differ.

    Attributes
    ----------
    pooled : Estimate
        On the scale of the values given.
    n_sites : int
        The sites that had a finite value and a positive, finite standard error. The others are left out.
    tau_squared : float
        The variance of the true value between sites.
    i_squared : float
        The share of the spread, from 0 to 1, that is not sampling error.
    q, q_p_value : float
        Cochran's test of heterogeneity, on `n_sites` - 1 degrees of freedom.
    """

    pooled: Estimate = field(default_factory=Estimate)
    n_sites: int = 0
    tau_squared: float = math.nan
    i_squared: float = math.nan
    q: float = math.nan
    q_p_value: float = math.nan


def meta_analysis(values: ArrayLike, standard_errors: ArrayLike) -> MetaAnalysis:
    """Pool by REML, with a Hartung-Knapp interval that is never narrower than the usual one.

    Give values on a scale where they are about normal: the log of a risk ratio, the logit of an AUROC.

    Parameters
    ----------
    values : array-like of shape (n_sites,)
        Each site's estimate, or NaN.
    standard_errors : array-like of shape (n_sites,)
        On the same scale.

    Returns
    -------
    MetaAnalysis
        With one usable site, that site's estimate and no measure of heterogeneity.

    Examples
    --------
    >>> result = meta_analysis([0.0, 2.0], [1.0, 1.0])
    >>> round(result.pooled.value, 6), round(result.tau_squared, 6)
    (1.0, 1.0)
    """
    values, variances = _usable_sites(values, standard_errors)
    n = len(values)
    if n < 2:
        return MetaAnalysis(symmetric_estimate(values[0], variances[0]), 1) if n else MetaAnalysis()
    tau_squared = _reml(values, variances)
    weights = 1 / (variances + tau_squared)
    fixed_weights = 1 / variances
    # Sites that agree by chance would shrink Hartung and Knapp's factor towards 0, and the interval with it.
    inflation = max(1.0, _weighted_squares(values, weights) / (n - 1))
    pooled = symmetric_estimate(np.average(values, weights=weights), inflation / weights.sum(), n - 1)
    typical_variance = (n - 1) * fixed_weights.sum() / (2 * (fixed_weights[1:] * np.cumsum(fixed_weights)[:-1]).sum())
    q = _weighted_squares(values, fixed_weights)
    i_squared = float(tau_squared / (tau_squared + typical_variance))
    return MetaAnalysis(pooled, n, tau_squared, i_squared, q, float(chdtrc(n - 1, q)))


def _usable_sites(values: ArrayLike, standard_errors: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    values = numbers(values, "values", allow_nan=True)
    errors = numbers(standard_errors, "standard_errors", len(values), allow_nan=True)
    if (errors < 0).any():
        raise InputError("`standard_errors` holds a negative value. Give NaN for a site without an estimate.")
    usable = np.isfinite(values) & np.isfinite(errors) & (errors > 0)
    return values[usable], errors[usable] ** 2


def _weighted_squares(values: np.ndarray, weights: np.ndarray) -> float:
    return float((weights * (values - (values * weights).sum() / weights.sum()) ** 2).sum())


def _reml(values: np.ndarray, variances: np.ndarray) -> float:
    """The restricted likelihood can have several peaks, so find each on a grid and keep the highest."""

    def deviance(tau_squared: float) -> float:
        weights = 1 / (variances + tau_squared)
        return math.log(weights.sum()) - np.log(weights).sum() + _weighted_squares(values, weights)

    def gradient(tau_squared: ArrayLike) -> np.ndarray:
        """At one point or at many."""
        weights = 1 / np.add.outer(tau_squared, variances)
        total = weights.sum(axis=-1)
        residuals = values - ((weights * values).sum(axis=-1) / total)[..., None]
        return total - (weights**2).sum(axis=-1) / total - ((weights * residuals) ** 2).sum(axis=-1)

    grid = np.append(0, np.geomspace(variances.min() / 100, 10 * (np.ptp(values) ** 2 + variances.max()), 100))
    falling = gradient(grid) < 0
    turns = np.flatnonzero(falling[:-1] & ~falling[1:])
    return min([0.0, *(brentq(gradient, grid[i], grid[i + 1], xtol=grid[1] * 1e-12) for i in turns)], key=deviance)
