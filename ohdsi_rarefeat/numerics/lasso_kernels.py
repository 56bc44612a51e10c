"""The compiled inside of the logistic lasso: proximal Newton steps on a working set of sparse columns.

Each step minimises a quadratic model by coordinate descent. The intercept and the covariates move together as one
block, and every sparse column is centred implicitly, so that neither slows the descent.
"""

import math
from typing import NamedTuple

import numpy as np

from ohdsi_rarefeat.numerics.jit import kernel

MAX_SWEEPS = 1000
FAST = {"reassoc", "contract", "nsz", "arcp"}  # lets sums vectorise, and still honours NaN and infinity


class Problem(NamedTuple):
    """What every fit to one matrix shares. Unsigned indices spare numba a test for negative ones."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    children: np.ndarray
    """Each of the last `len(children)` columns is the sum of these two earlier ones."""
    penalty: np.ndarray
    basis: np.ndarray
    """The unpenalised directions by rows, the constant first."""
    y: np.ndarray


class State(NamedTuple):
    """One fit, changed in place. `coef` holds the columns' coefficients, then the basis's."""

    share: np.ndarray
    """Each row's weight in the loss. They sum to 1; a held-out row has 0."""
    coef: np.ndarray
    eta: np.ndarray
    gradient: np.ndarray
    residual: np.ndarray
    curvature: np.ndarray
    last_coef: np.ndarray


class Goal(NamedTuple):
    """What to solve for. With `u = penalty * coef`, the loss gains `strength * |u| + ridge * u^2 / 2`."""

    strength: float
    ridge: float
    tolerance: float


@kernel
def solve(problem: Problem, state: State, goal: Goal, screen: float, momentum: float, max_steps: int) -> bool:
    """Move `state` to the optimum. Returns whether it got there.

    Columns whose gradient exceeds `screen` times their weight are tried first. The start is the present solution,
    moved on by `momentum` times its last change.
    """
    penalty, coef, gradient = problem.penalty, state.coef, state.gradient
    working, is_working, n_working = np.empty(len(penalty), np.int64), np.empty(len(penalty), np.bool_), 0
    for j in range(len(penalty)):
        is_working[j] = coef[j] != 0 or abs(gradient[j]) >= screen * penalty[j]
        working[n_working] = j
        n_working += is_working[j]
    _extrapolate(problem, state, working[:n_working], momentum)
    for _ in range(max_steps):
        if not _newton_step(problem, state, working[:n_working], goal):
            continue
        _update_gradient(problem, state)
        before = n_working
        for j in range(len(penalty)):
            if abs(gradient[j]) > goal.strength * penalty[j] and not is_working[j]:
                working[n_working], is_working[j] = j, True
                n_working += 1
        if n_working == before:
            return True
    _update_gradient(problem, state)
    return False


@kernel
def _extrapolate(problem: Problem, state: State, working: np.ndarray, momentum: float) -> None:
    coef, last, n_columns = state.coef, state.last_coef, len(problem.penalty)
    change = np.empty(len(working) + len(problem.basis))
    for k in range(len(change)):
        j = working[k] if k < len(working) else n_columns + k - len(working)
        change[k] = momentum * (coef[j] - last[j])
        if j < n_columns and (coef[j] + change[k]) * coef[j] <= 0:
            change[k] = -coef[j]
    for j in range(len(coef)):
        last[j] = coef[j]
    _move(problem, state, working, change, _change_of_eta(problem, working, change), 1.0)


@kernel
def _newton_step(problem: Problem, state: State, working: np.ndarray, goal: Goal) -> bool:
    """Take one step that lowers the objective. Returns whether the working set is now solved."""
    strength, ridge, tolerance = goal
    change, settled = _minimise_model(problem, state, working, goal)
    direction = _change_of_eta(problem, working, change)
    gain, second, fourth, reach = 0.0, 0.0, 0.0, 0.0
    for i in range(len(direction)):
        square = direction[i] * direction[i]
        gain += state.residual[i] * direction[i]
        second += state.curvature[i] * square
        fourth += state.curvature[i] * square * square
        reach = max(reach, square)
    for k in range(len(working)):
        old, weight = state.coef[working[k]], problem.penalty[working[k]]
        gain -= strength * weight * (abs(old + change[k]) - abs(old))
        gain -= ridge * weight * weight * change[k] * (old + change[k] / 2)
    # Within one unit of log-odds the loss exceeds its tangent by under 0.72 * second, so the step is surely downhill.
    length = 1.0
    if second > tolerance and not (reach <= 1 and gain > 0.72 * second):
        length = _backtrack(problem.y, state, direction, gain)
    _move(problem, state, working, change, direction, length)
    # The model's error in the residuals is about half the squared change, which bounds what is left to gain.
    return settled and length == 1 and fourth < 4 * tolerance


@kernel
def _backtrack(y: np.ndarray, state: State, direction: np.ndarray, gain: float) -> float:
    """The longest of the steps 1, 1/2, 1/4... that keeps a fair part of the gain which the tangent promises."""
    length = 1.0
    for _ in range(60):
        excess = 0.0
        for i in range(len(y)):
            old, new = state.eta[i], state.eta[i] + length * direction[i]
            rise = max(new, 0.0) - max(old, 0.0) + math.log((1 + math.exp(-abs(new))) / (1 + math.exp(-abs(old))))
            excess += state.share[i] * rise + (state.residual[i] - state.share[i] * y[i]) * length * direction[i]
        if excess <= 0.9 * length * gain + 1e-15:
            return length
        length /= 2
    return 0.0


@kernel(fastmath=FAST)
def _minimise_model(problem: Problem, state: State, working: np.ndarray, goal: Goal) -> tuple[np.ndarray, bool]:
    """The changes of the working columns and the basis that minimise the penalised quadratic model."""
    starts, rows, values, _, penalty, basis, _ = problem
    strength, ridge, tolerance = goal
    coef, curvature, n_working = state.coef, state.curvature, len(working)
    residual, change = np.empty(len(curvature)), np.empty(n_working + len(basis))
    mass, spread, total = np.empty(n_working), np.empty(n_working), 1e-300
    for i in range(len(curvature)):
        residual[i] = state.residual[i]
        total += curvature[i]
    for k in range(len(change)):
        change[k] = 0.0
    for k in range(n_working):
        first, second = 0.0, 0.0
        for at in range(starts[working[k]], starts[working[k] + 1]):
            first += curvature[rows[at]] * values[at]
            second += curvature[rows[at]] * values[at] * values[at]
        mass[k], spread[k] = first, max(second - first * first / total, 1e-9 * second) + 1e-300
    inverse = _inverse_hessian(basis, curvature)
    _move_basis(basis, inverse, curvature, residual, 0.0, change[n_working:])
    for _ in range(MAX_SWEEPS):
        largest, shift = 0.0, 0.0
        for k in range(n_working):
            j, slope = working[k], shift * mass[k]
            for at in range(starts[j], starts[j + 1]):
                slope += residual[rows[at]] * values[at]
            pull = slope + spread[k] * (coef[j] + change[k])
            stiffness = spread[k] + ridge * penalty[j] * penalty[j]
            moved = math.copysign(max(abs(pull) - strength * penalty[j], 0.0), pull) / stiffness - coef[j]
            step, change[k] = moved - change[k], moved
            if step != 0:
                for at in range(starts[j], starts[j + 1]):
                    residual[rows[at]] -= step * values[at] * curvature[rows[at]]
                shift += step * mass[k] / total
                largest = max(largest, stiffness * step * step)
        if max(largest, _move_basis(basis, inverse, curvature, residual, shift, change[n_working:])) < tolerance:
            return change, True
    return change, False


@kernel(fastmath=FAST)
def _inverse_hessian(basis: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """By Gauss-Jordan sweeps. A direction that the fitted rows do not determine gets zeros, and so stays put."""
    size = len(basis)
    matrix = np.empty((size, size))
    for a in range(size):
        for b in range(a + 1):
            total = 0.0
            for i in range(len(curvature)):
                total += basis[a, i] * basis[b, i] * curvature[i]
            matrix[a, b] = matrix[b, a] = total
    negligible = 1e-12 * matrix[0, 0] + 1e-300
    for pivot in range(size):
        scale = 1 / matrix[pivot, pivot] if matrix[pivot, pivot] > negligible else 0.0
        matrix[pivot, pivot] = 1.0
        for b in range(size):
            matrix[pivot, b] *= scale
        for a in range(size):
            if a != pivot:
                factor, matrix[a, pivot] = matrix[a, pivot], 0.0
                for b in range(size):
                    matrix[a, b] -= factor * matrix[pivot, b]
    return matrix


@kernel(fastmath=FAST)
def _move_basis(
    basis: np.ndarray,
    inverse: np.ndarray,
    curvature: np.ndarray,
    residual: np.ndarray,
    shift: float,
    change: np.ndarray,
) -> float:
    """Settle the intercept's `shift` from centring, then minimise over the basis. Returns twice the gain."""
    change[0] -= shift
    for i in range(len(residual)):
        residual[i] += shift * curvature[i]
    slopes, gain = np.empty(len(basis)), 0.0
    for a in range(len(basis)):
        total = 0.0
        for i in range(len(residual)):
            total += basis[a, i] * residual[i]
        slopes[a] = total
    for a in range(len(basis)):
        step = 0.0
        for b in range(len(basis)):
            step += inverse[a, b] * slopes[b]
        change[a] += step
        gain += step * slopes[a]
        for i in range(len(residual)):
            residual[i] -= step * basis[a, i] * curvature[i]
    return gain


@kernel(fastmath=FAST)
def _change_of_eta(problem: Problem, working: np.ndarray, change: np.ndarray) -> np.ndarray:
    starts, rows, values, _, _, basis, y = problem
    direction = np.empty(len(y))
    for i in range(len(y)):
        direction[i] = change[len(working)]
    for a in range(1, len(basis)):
        step = change[len(working) + a]
        for i in range(len(y)):
            direction[i] += step * basis[a, i]
    for k in range(len(working)):
        step = change[k]
        if step != 0:
            for at in range(starts[working[k]], starts[working[k] + 1]):
                direction[rows[at]] += step * values[at]
    return direction


@kernel
def _move(
    problem: Problem, state: State, working: np.ndarray, change: np.ndarray, direction: np.ndarray, length: float
) -> None:
    share, coef, eta, _, residual, curvature, _ = state
    y = problem.y
    for k in range(len(change)):
        coef[working[k] if k < len(working) else len(problem.penalty) + k - len(working)] += length * change[k]
    for i in range(len(y)):
        eta[i] += length * direction[i]
        residual[i] = math.exp(-eta[i])
    for i in range(len(y)):
        risk = 1 / (1 + residual[i])
        residual[i], curvature[i] = share[i] * (y[i] - risk), share[i] * max(risk * (1 - risk), 1e-12)


@kernel(fastmath=FAST)
def _update_gradient(problem: Problem, state: State) -> None:
    starts, rows, values, children, _, _, _ = problem
    gradient, residual = state.gradient, state.residual
    n_plain = len(gradient) - len(children)
    for j in range(n_plain):
        total = 0.0
        for at in range(starts[j], starts[j + 1]):
            total += residual[rows[at]] * values[at]
        gradient[j] = total
    for i in range(len(children)):
        gradient[n_plain + i] = gradient[children[i, 0]] + gradient[children[i, 1]]
