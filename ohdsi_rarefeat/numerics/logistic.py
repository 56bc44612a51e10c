"""Logistic regression on a moderate number of columns, plain or with a normal prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, brentq, minimize
from scipy.special import expit, logit

MAX_STEPS = 200
_OUT_OF_STEPS = 1  # a status of L-BFGS-B
PRIOR_COLUMNS = 2  # the estimate of the prior's variance starts from this many imagined effects of size 1


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Log-odds as a linear function of sparse columns and covariates."""

    coef: np.ndarray
    covariate_coef: np.ndarray
    intercept: float
    converged: bool

    def log_odds(self, X: Any, covariates: np.ndarray) -> np.ndarray:
        return X @ self.coef + covariates @ self.covariate_coef + self.intercept

    @staticmethod
    def from_arrays(arrays: Mapping[str, Any]) -> "LinearFit":
        """The fit that `vars(fit)` described, after a trip through a checkpoint."""
        return LinearFit(
            arrays["coef"], arrays["covariate_coef"], float(arrays["intercept"]), bool(arrays["converged"])
        )

    @staticmethod
    def average(fits: Sequence["LinearFit"], shares: Any = None) -> "LinearFit":
        """The fit whose log-odds are the mean of these fits', in equal or in given shares."""
        shares = np.full(len(fits), 1 / len(fits)) if shares is None else np.asarray(shares)
        return LinearFit(
            shares @ [fit.coef for fit in fits],
            shares @ [fit.covariate_coef for fit in fits],
            float(shares @ [fit.intercept for fit in fits]),
            all(fit.converged for fit in fits),
        )


class Basis:
    """Uncorrelated directions of unit variance that span the intercept and the covariates.

    Constant and collinear covariates add none, so a solver never meets them.

    >>> Basis(np.array([[0.0, 0, 7], [1, 2, 7], [2, 4, 7]])).directions.shape
    (2, 3)
    """

    def __init__(self, covariates: np.ndarray) -> None:
        self._mean = covariates.mean(axis=0)
        deviation = covariates.std(axis=0)
        varies = deviation > 1e-12 * np.abs(self._mean)
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)
        standard = (covariates - self._mean) * scale
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        whiten = axes[:, variances > 1e-11] / np.sqrt(variances[variances > 1e-11])
        self._to_covariates = scale[:, None] * whiten
        self.directions = np.ascontiguousarray(np.vstack([np.ones(len(standard)), (standard @ whiten).T]))

    def linear_fit(self, coef: np.ndarray, converged: bool) -> LinearFit:
        """The fit whose coefficients are `coef`: the sparse columns', then these directions'."""
        columns, (constant,), others = np.split(coef, len(coef) - len(self.directions) + np.arange(2))
        slopes = self._to_covariates @ others
        return LinearFit(columns.copy(), slopes, float(constant - self._mean @ slopes), converged)


def typical_values(X: Any) -> np.ndarray:
    """The root mean square of each column's non-zero values: 1 for a binary or an empty column."""
    X = sparse.csr_array(X)
    squares = np.bincount(X.indices, X.data.astype(np.float64) ** 2, X.shape[1])
    counts = np.bincount(X.indices, X.data != 0, X.shape[1])
    return np.sqrt(np.divide(squares, counts, out=np.ones(X.shape[1]), where=counts > 0))


def intercept_for(log_odds: np.ndarray, risk: float) -> float:
    """What to add to some log-odds so that their mean risk is this one, which must lie between 0 and 1.

    >>> round(intercept_for(np.array([-1.0, 3.0]), 0.5), 6)
    -1.0
    """
    lowest = logit(risk) - log_odds.max() - 1
    highest = logit(risk) - log_odds.min() + 1
    return float(brentq(lambda shift: expit(log_odds + shift).mean() - risk, lowest, highest))


def fit_ridge(X: Any, y: np.ndarray, covariates: np.ndarray, prior_scale: float | None = None) -> LinearFit:
    """The posterior mode when each column's effect, at its typical value, is normal around 0.

    `prior_scale` is that normal's standard deviation in log-odds. Infinity gives plain logistic regression. None
    estimates it from the marginal likelihood, by MacKay's fixed point. The covariates are not penalised.
    `y` may hold risks in place of outcomes.

    >>> fit = fit_ridge([[0]] * 4 + [[1]] * 4, np.array([0, 0, 1, 1, 0, 1, 1, 1]), np.empty((8, 0)), np.inf)
    >>> np.exp(fit.coef).round(6).tolist()
    [3.0]
    """
    return fit_ridge_and_prior(X, y, covariates, prior_scale)[0]


def fit_ridge_and_prior(
    X: Any, y: np.ndarray, covariates: np.ndarray, prior_scale: float | None = None
) -> tuple[LinearFit, float]:
    """`fit_ridge`, and the variance of the prior that it ended with."""
    basis = Basis(covariates)
    unit = typical_values(X)
    X = sparse.csr_array(sparse.csr_array(X, dtype=np.float64) @ sparse.diags_array(1 / unit))
    n_columns = X.shape[1]
    variance = 1.0 if prior_scale is None else prior_scale**2
    coef = np.zeros(n_columns + len(basis.directions))
    coef[n_columns] = np.log(y.mean() / (1 - y.mean()))
    for _ in range(MAX_STEPS):
        precision = np.concatenate([np.full(n_columns, 1 / variance), np.zeros(len(basis.directions))])
        coef, gain, covariance = _newton_step(X, basis.directions, y, precision, coef)
        previous = variance
        if prior_scale is None:
            determined = n_columns - np.trace(covariance[:n_columns, :n_columns]) / variance
            variance = (coef[:n_columns] @ coef[:n_columns] + PRIOR_COLUMNS) / (determined + PRIOR_COLUMNS)
        if converged := bool(gain < 1e-8 and np.isclose(variance, previous, rtol=1e-3, atol=0)):
            break
    coef[:n_columns] /= unit
    return basis.linear_fit(coef, converged), float(previous)


def fit_to_totals(
    X: sparse.sparray, totals: np.ndarray, n_cases: float, precision: np.ndarray, signs: np.ndarray
) -> LinearFit:
    """Ridge logistic regression from `totals` = X'y and `n_cases` = the sum of y, which is all that it needs of y.

    `precision` is 1 over each column's prior variance, and must be positive. A coefficient keeps the sign in `signs`,
    or is free where that is 0.

    >>> flag = sparse.csr_array([[0]] * 4 + [[1]] * 4)
    >>> fit = fit_to_totals(flag, np.array([3.0]), 5, precision=np.array([1e-9]), signs=np.zeros(1))
    >>> np.exp(fit.coef).round(3).tolist()
    [3.0]
    """
    design = sparse.hstack([X, np.ones((X.shape[0], 1))], format="csr")
    totals = np.append(totals, n_cases)
    precision = np.append(precision, 0)
    signs = np.append(signs, 0)
    rate = n_cases / X.shape[0]
    scale = 1 / np.sqrt(rate * (1 - rate) * design.power(2).sum(axis=0) + precision)  # evens out the curvatures

    def loss_and_slope(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coef = scale * scaled
        log_odds = design @ coef
        loss = np.logaddexp(0, log_odds).sum() - totals @ coef + precision @ coef**2 / 2
        return loss, scale * (design.T @ expit(log_odds) - totals + precision * coef)

    start = np.append(np.zeros(X.shape[1]), logit(rate)) / scale
    bounds = Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    found = minimize(loss_and_slope, start, jac=True, bounds=bounds, options={"ftol": 1e-14, "gtol": 1e-4})
    coef = scale * found.x
    return LinearFit(coef[:-1], np.empty(0), float(coef[-1]), converged=found.status != _OUT_OF_STEPS)


def _newton_step(
    X: sparse.csr_array, directions: np.ndarray, y: np.ndarray, precision: np.ndarray, coef: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Better coefficients, the Newton decrement, and the inverse Hessian at the old ones."""

    def log_odds(at: np.ndarray) -> np.ndarray:
        return X @ at[: X.shape[1]] + at[X.shape[1] :] @ directions

    def objective(at: np.ndarray) -> float:
        eta = log_odds(at)
        return (np.logaddexp(0, eta) - y * eta).sum() + precision @ at**2 / 2

    risk = expit(log_odds(coef))
    curvature = risk * (1 - risk)
    weighted = sparse.diags_array(curvature) @ X
    cross = weighted.T @ directions.T
    hessian = np.block([[(X.T @ weighted).toarray(), cross], [cross.T, (directions * curvature) @ directions.T]])
    # The small floor keeps equal columns and separated rows from making the matrix singular.
    covariance = np.linalg.inv(hessian + np.diag(precision + 1e-10 * hessian.diagonal() + 1e-12))
    slope = np.concatenate([X.T @ (y - risk), directions @ (y - risk)]) - precision * coef
    step, start = covariance @ slope, objective(coef)
    length = next((t for t in 0.5 ** np.arange(50) if objective(coef + t * step) <= start + 1e-9), 0.0)
    return coef + length * step, float(slope @ step), covariance
