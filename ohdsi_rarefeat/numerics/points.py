"""From the groups' effects to whole points."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.numerics.logistic import Basis, LinearFit, fit_ridge

MAX_POINTS = 20
WEAK_PRIOR_SCALE = 10  # in log-odds; it only keeps groups that repeat each other from making the fit singular
ROUNDING_LOSS = 0.004  # the share of the groups' variance in log-odds that coarser points may lose


@dataclass(frozen=True, eq=False)
class Points:
    """Whole points for each group, and the model whose only column is their total."""

    of_group: np.ndarray
    on_total: LinearFit


def imitate(X: sparse.sparray, covariates: np.ndarray, risks: np.ndarray) -> LinearFit:
    """The logistic model that comes closest to these risks. It keeps their calibration."""
    return fit_ridge(X, risks, covariates, WEAK_PRIOR_SCALE)


def whole_points(fit: LinearFit, ticks: sparse.csr_array, covariates: np.ndarray) -> Points:
    """The smallest whole numbers that stand for a fit to `ticks`, rows by groups. No outcome is looked at."""
    covariates = covariates * (fit.covariate_coef != 0)  # one that was too rare to share stays out
    points = _rounded(fit.coef, _scatter(ticks, covariates))
    totals = sparse.csr_array((ticks @ points)[:, None])
    return Points(points, imitate(totals, covariates, expit(fit.log_odds(ticks, covariates))))


def _scatter(ticks: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
    """The groups' sums of squares and products, less what the covariates explain."""
    explained = ticks.T @ Basis(covariates).directions.T
    return (ticks.T @ ticks.astype(np.float64)).toarray() - explained @ explained.T / ticks.shape[0]


def _rounded(effects: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """The coarsest rounding that loses no more than `ROUNDING_LOSS`, or else the one that loses least."""
    variance = effects @ scatter @ effects
    if variance <= 1e-12:
        return np.zeros(len(effects), dtype=np.int64)
    largest = np.arange(1, MAX_POINTS + 0.5, 0.125)
    roundings = np.rint(np.outer(largest, effects / np.abs(effects).max()))
    kept = (roundings @ scatter @ effects) ** 2 / (((roundings @ scatter) * roundings).sum(axis=1) + 1e-12)
    return roundings[np.minimum(kept / variance, 1 - ROUNDING_LOSS).argmax()].astype(np.int64)
