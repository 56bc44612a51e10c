"""A site's update: how far its training persons move each common code and branch, beside the other sites' models.

It is a ridge model, one Newton step away from the others' log-odds. The outcomes enter only through each line's number
of cases, which is blurred just as for every other shared model.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, logit

from ohdsi_rarefeat.core.matrices import binary_product
from ohdsi_rarefeat.numerics.logistic import Basis, LinearFit, fit_ridge
from ohdsi_rarefeat.plugin.blurring import CellNoise, blurred_fit
from ohdsi_rarefeat.plugin.lines import Lines
from ohdsi_rarefeat.plugin.training import TrainingData

MAX_LINES = 3_000
PRECISION = 4  # of the effect of a line that 1% of the rows have
PRECISION_EXPONENT = 0.6  # commoner lines are held back more
DECIMALS = 2


@dataclass(frozen=True, eq=False)
class SiteUpdate:
    """`fit` has no columns. Its covariates are the study's, and last the other sites' log-odds."""

    fit: LinearFit
    lines: Lines
    chosen: np.ndarray
    """The positions of the commonest lines."""
    effects: np.ndarray


def fit_update(data: TrainingData, prior: np.ndarray, min_cell_count: int) -> SiteUpdate:
    """`prior` is each training row's log-odds from the other sites' models."""
    assert data.hierarchy is not None
    covariates = np.column_stack([data.covariates, prior])
    without_codes = replace(data, X=data.X[:, :0], covariates=covariates)
    fit = blurred_fit(fit_ridge(without_codes.X, data.y, covariates, np.inf), without_codes, min_cell_count)
    risk = expit(fit.log_odds(without_codes.X, covariates))

    lines = Lines.of(data, data.hierarchy, min_cell_count)
    enough_lack_it = np.flatnonzero(len(data.persons.is_case) - lines.n_persons >= min_cell_count)
    chosen = np.sort(enough_lack_it[np.argsort(-lines.n_persons[enough_lack_it], kind="stable")[:MAX_LINES]])
    ticks = binary_product(data.binary, lines.members[:, chosen].tocsr())
    effects = _newton_step(ticks, _excess_cases(ticks, risk, data, min_cell_count), risk, covariates)
    return SiteUpdate(fit, lines, chosen, effects.round(DECIMALS) + 0.0)


def cross_validated_step(
    ticks: sparse.csr_array, risks: np.ndarray, effects: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> float:
    """The multiple of the other sites' mean update that best fits a site's own cases, over all sites in turn.

    A site's excess of cases follows from its update, so this needs nothing further from it.

    Parameters
    ----------
    ticks : sparse array of shape (n_persons, n_lines)
        Persons who stand in for those of every site.
    risks : ndarray of shape (n_persons,)
        Their risks before the updates.
    effects : ndarray of shape (n_sites, n_lines)
    weights, rows : ndarray of shape (n_sites,)
        Each site's share of the mean, and its number of training rows.
    """
    root = np.sqrt(risks * (1 - risks) / len(risks))[:, None]
    free = np.linalg.qr(root * Basis(logit(risks)[:, None]).directions.T)[0]
    moves = root * (ticks @ effects.T)
    moves -= free @ (free.T @ moves)
    curvature = moves.T @ moves
    others = weights * (1 - np.eye(len(weights)))
    others /= np.maximum(others.sum(axis=1, keepdims=True), 1e-12)
    excess = rows[:, None] * curvature + (effects * _precision(ticks)) @ effects.T
    spent = rows @ ((others @ curvature) * others).sum(axis=1)
    return float((excess * others).sum() / spent) if spent > 1e-12 else 0.0


def _precision(ticks: sparse.csr_array) -> np.ndarray:
    shares = ticks.T @ np.ones(ticks.shape[0]) / ticks.shape[0]
    return PRECISION * (100 * shares) ** PRECISION_EXPONENT


def _excess_cases(ticks: sparse.csr_array, risk: np.ndarray, data: TrainingData, min_cell_count: int) -> np.ndarray:
    """Each line's blurred cases, less those that the risks lead one to expect."""
    expected = ticks.T @ risk
    cases = ticks.T @ data.y
    if min_cell_count == 1:
        return cases - expected
    noise = CellNoise(data, min_cell_count)
    keys = ticks.T @ noise.person_keys[data.persons.of_row].astype(np.float64)
    return noise.blurred_cases(cases, ticks.T @ np.ones(len(risk)), keys, expected=expected) - expected


def _newton_step(ticks: sparse.csr_array, excess: np.ndarray, risk: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """The lines' effects, with the intercept and the covariates free to follow them."""
    curvature = risk * (1 - risk)
    precision = _precision(ticks)
    free = Basis(covariates).directions
    cross = ticks.T @ (free * curvature).T
    follow = np.linalg.pinv((free * curvature) @ free.T) @ cross.T

    def times_hessian(step: np.ndarray) -> np.ndarray:
        return ticks.T @ (curvature * (ticks @ step)) - cross @ (follow @ step) + precision * step

    hessian = LinearOperator((len(excess), len(excess)), times_hessian, dtype=np.float64)
    return cg(hessian, excess, rtol=1e-4, M=sparse.diags_array(1 / (ticks.T @ curvature + precision)))[0]
