"""The logistic lasso with a weight per column and unpenalised covariates.

It minimises the mean log loss plus `strength * sum(weight_j * |coef_j|)`. Columns are not standardised and the
weights are not rescaled.
"""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr

from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.numerics.lasso_kernels import Goal, Problem, State, solve
from ohdsi_rarefeat.numerics.linkage import Dendrogram
from ohdsi_rarefeat.numerics.logistic import Basis, LinearFit

TOLERANCE = 1e-8
STRIDE = 0.85
WARM_SCREEN = 0.8  # on other rows, the columns whose gradient had this share of the penalty are tried first
MAX_NEWTON_STEPS = 100
_PROHIBITIVE = 1e100  # finite, so that a weight of 0 still means no penalty


class LassoProblem:
    """Data and penalty weights, laid out once for any number of paths.

    With a `forest` over the columns of `X`, the lasso has a column for each node: the sum of the leaves under it.
    `weights` then has an entry per node. A weight of 0 leaves a column unpenalised.
    With `copies`, each row counts as that many equal rows.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        covariates: np.ndarray | None = None,
        weights: Any = None,
        forest: Dendrogram | None = None,
        copies: np.ndarray | None = None,
    ) -> None:
        columns = sparse.csc_array(X, dtype=np.float32)
        columns = columns if forest is None else columns @ forest.members()
        n_rows, n_columns = columns.shape
        self.y = np.array(y, dtype=np.float64)
        self.copies = np.ones(n_rows, np.int64) if copies is None else copies
        self.weights = np.ones(n_columns) if weights is None else np.array(weights, dtype=np.float64)
        covariates = np.empty((n_rows, 0)) if covariates is None else covariates
        if self.y.shape != (n_rows,) or len(covariates) != n_rows:
            raise InputError(f"X has {n_rows} rows. Give an outcome and a row of covariates for each.")
        if self.weights.shape != (n_columns,) or not (np.isfinite(self.weights) & (self.weights >= 0)).all():
            raise InputError(f"Give a finite penalty weight of 0 or more for each of the {n_columns} columns.")
        self.basis = Basis(covariates)
        children = np.empty((0, 2), np.int64) if forest is None else forest.children
        starts, rows = columns.indptr.astype(np.uint32), columns.indices.astype(np.uint32)
        self.arrays = Problem(starts, rows, columns.data, children, self.weights, self.basis.directions, self.y)


class LassoPath:
    """A fit to the rows that the mask `rows` picks, which follows the penalty down from the covariates-only model.

    It has converged when no coordinate can gain more than `tolerance` times the null deviance, as in glmnet.

    >>> path = LassoPath(LassoProblem([[1, 0], [1, 1], [0, 1], [0, 0]], [1, 1, 0, 0]))
    >>> round(path.max_strength, 6), np.flatnonzero(path.descend(0.1).fit().coef).tolist()
    (0.25, [0])
    """

    def __init__(
        self,
        problem: LassoProblem,
        rows: np.ndarray | None = None,
        tolerance: float = TOLERANCE,
        max_steps: int = MAX_NEWTON_STEPS,
    ) -> None:
        share = _shares(problem, rows)
        rate, n_columns = share @ problem.y, len(problem.weights)
        coef = np.zeros(n_columns + len(problem.basis.directions))
        coef[n_columns] = np.log(rate / (1 - rate))
        eta = np.full_like(share, coef[n_columns])
        self._state = State(share, coef, eta, np.zeros(n_columns), np.empty_like(eta), np.empty_like(eta), coef.copy())
        self._problem, self._max_steps, self._last_fall = problem, max_steps, 0.0
        self.converged = True
        """Whether every solution so far was reached within `max_steps`."""
        self._tolerance = tolerance * 2 * (entr(rate) + entr(1 - rate))
        self._solve(_PROHIBITIVE, _PROHIBITIVE, 0.0)
        penalised = problem.weights > 0
        ratios = np.abs(self._state.gradient[penalised]) / problem.weights[penalised]
        self.max_strength = self.strength = float(ratios.max(initial=0))
        """The weakest penalty that keeps every penalised column out."""

    @property
    def log_odds(self) -> np.ndarray:
        """The present prediction for every row, held-out ones included. The next step overwrites it."""
        return self._state.eta

    def descend(self, strength: float) -> "LassoPath":
        """Solve at a weaker penalty. Small steps are the fastest way down."""
        if strength < self.strength * (1 - 1e-9):
            fall = 1 - strength / self.strength
            momentum = float(min(fall / self._last_fall, 1.0)) if self._last_fall and self.converged else 0.0
            self._solve(strength, max(2 * strength - self.strength, 0.9 * strength), momentum)
            self.strength, self._last_fall = strength, fall
        return self

    def descend_to(self, strength: float) -> "LassoPath":
        """Solve at a much weaker penalty, by way of rough solutions in between."""
        tolerance, self._tolerance = self._tolerance, 1000 * self._tolerance
        while STRIDE * self.strength > strength > 0:
            self.descend(STRIDE * self.strength * (1 + 1e-6))
        self._tolerance = tolerance
        return self.descend(strength)

    def on_rows(self, rows: np.ndarray, strength: float) -> "LassoPath":
        """The fit to other rows, at a penalty near the present one. It sets out from this fit, which stays as it is."""
        path = copy.copy(self)
        path._state = State(_shares(self._problem, rows), *(array.copy() for array in self._state[1:]))
        path._solve(strength, WARM_SCREEN * strength, 0.0)
        path.strength = strength
        path._last_fall = 0.0
        return path

    def ridge(self, strength: float, lasso_strength: float = 0.0) -> "LassoPath":
        """Leave the lasso's path for good, and solve with the penalty `strength * sum((weight_j * coef_j)^2) / 2`.

        With a `lasso_strength`, the lasso's penalty is added to that: the elastic net.
        """
        self._solve(lasso_strength, 0.9 * lasso_strength, 0.0, strength)
        self.strength = 0.0
        return self

    def fit(self) -> LinearFit:
        """The present coefficients."""
        return self._problem.basis.linear_fit(self._state.coef, self.converged)

    def _solve(self, strength: float, screen: float, momentum: float, ridge: float = 0.0) -> None:
        goal = Goal(float(strength), float(ridge), float(self._tolerance))
        self.converged &= solve(self._problem.arrays, self._state, goal, float(screen), momentum, self._max_steps)


def _shares(problem: LassoProblem, rows: np.ndarray | None) -> np.ndarray:
    """Each row's weight in the mean loss over the rows that the mask picks."""
    copies = problem.copies if rows is None else problem.copies * rows
    if not 0 < copies @ problem.y < copies.sum():
        raise NotEstimableError("The lasso needs rows with and without the outcome. Widen the cohort.")
    return copies / copies.sum()
