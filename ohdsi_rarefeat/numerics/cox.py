"""Cox's proportional hazards model on a few dense columns, with Breslow's handling of ties."""

import numpy as np

PRIOR_PRECISION = 16.0
"""A ridge on standardised columns: a prior standard deviation of 0.25 keeps a small sample from extreme fits."""
_MAX_STEPS = 30
_TOLERANCE = 1e-7


def proportional_hazards(X: np.ndarray, step: np.ndarray, is_event: np.ndarray) -> np.ndarray:
    """Each row's fitted log hazard ratio against the average row.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_columns)
    step : ndarray of int, of shape (n_rows,)
        The rank of each row's time, from 0.
    is_event : ndarray of bool, of shape (n_rows,)
    """
    spread = X.std(axis=0)
    X = (X - X.mean(axis=0))[:, spread > 0] / spread[spread > 0]
    n_events = np.bincount(step, is_event)
    coef = np.zeros(X.shape[1])
    for _ in range(_MAX_STEPS):
        change = _newton_step(X, step, is_event, n_events, coef)
        largest = np.abs(change).max(initial=0)
        # A full step can overshoot while the fit is still far off.
        coef += change / max(1, 2 * largest)
        if largest < _TOLERANCE:
            break
    return X @ coef


def _newton_step(
    X: np.ndarray, step: np.ndarray, is_event: np.ndarray, n_events: np.ndarray, coef: np.ndarray
) -> np.ndarray:
    ratio = np.exp(X @ coef)
    at_risk = _sums_from_each_step(step, ratio)
    risk_set_means = np.array([_sums_from_each_step(step, ratio * column) for column in X.T]).reshape(-1, len(at_risk))
    risk_set_means /= at_risk
    expected_events = ratio * np.cumsum(n_events / at_risk)[step]
    gradient = X.T @ (is_event - expected_events) - PRIOR_PRECISION * coef
    information = (X.T * expected_events) @ X - (risk_set_means * n_events) @ risk_set_means.T
    return np.linalg.solve(information + PRIOR_PRECISION * np.eye(len(coef)), gradient)


def _sums_from_each_step(step: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.cumsum(np.bincount(step, values)[::-1])[::-1]
