"""Least angle regression (Efron et al. 2004) that computes only the covariances it needs."""

import numpy as np

from ohdsi_rarefeat.numerics.gram import Gram
from ohdsi_rarefeat.numerics.subset import COLLINEAR, first_best


def least_angle(gram: Gram, covariance: np.ndarray, k: int) -> np.ndarray:
    """The coefficients once `k` columns have entered, or earlier if the fit is complete. There is an intercept.

    `covariance` is each column's with the target. A column that those before it determine never enters.

    >>> from scipy import sparse
    >>> least_angle(Gram(sparse.csr_array([[1, 1], [1, 0], [0, 1], [0, 0]])), np.array([0.75, 0.25]), 1).tolist()
    [2.0, 0.0]
    """
    covariance = covariance.copy()
    unexplained = gram.variance.copy()
    floor = COLLINEAR * unexplained
    level = np.abs(covariance).max()  # the absolute covariance that all active columns share
    # Each entry adds a unit direction, orthogonal to the others. These are its covariances with the columns.
    loadings = np.zeros((k, len(unexplained)))
    pace, amounts = np.zeros(k), np.zeros(k)  # of each direction: its speed, and the distance gone
    falling = np.zeros(len(unexplained))  # how fast each column's covariance falls along the path
    lowest_level = COLLINEAR * level
    active: list[int] = []
    entering = first_best(np.abs(covariance))
    while (t := len(active)) < k and level > lowest_level:
        norm = np.sqrt(unexplained[entering])
        past = loadings[:t, entering]
        loadings[t] = (gram.rows(np.array([entering]))[0] - past @ loadings[:t]) / norm
        pace[t] = (np.sign(covariance[entering]) - falling[entering]) / norm
        falling += pace[t] * loadings[t]
        unexplained -= loadings[t] ** 2
        active.append(entering)
        entering, step = _next_to_enter(covariance, falling, level, unexplained > floor)
        amounts += step * pace
        covariance -= step * falling
        level -= step
    coefficients = np.zeros(len(unexplained))
    t = len(active)
    coefficients[active] = np.linalg.solve(np.triu(loadings[:t, active]), amounts[:t])
    return coefficients


def _next_to_enter(covariance: np.ndarray, falling: np.ndarray, level: float, usable: np.ndarray) -> tuple[int, float]:
    """The column that first catches up with the active ones, and how far their covariance has fallen by then."""
    steps = np.full(len(usable), level)
    for sign in (1, -1):
        closing = 1 - sign * falling
        gaps = np.maximum(level - sign * covariance, 0)
        np.minimum(steps, gaps / np.maximum(closing, COLLINEAR), out=steps, where=usable & (closing > COLLINEAR))
    entering = first_best(-steps)
    return entering, steps[entering]
