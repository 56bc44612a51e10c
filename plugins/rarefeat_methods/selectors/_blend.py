"""How `tgl_hybrid` learns, by cross-validation, what kind of signal the data holds.

The signal may lie in a few single codes, in a few sets, or thinly in many. So a lasso on the single codes competes
with a lasso on all sets, and the winner is blended with a ridge on all sets.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ohdsi_rarefeat.core.parallel import run_tasks
from ohdsi_rarefeat.numerics.lasso import LassoPath, LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import ROUGH_TOLERANCE, cross_validate, deviance
from ohdsi_rarefeat.numerics.logistic import LinearFit

GRID_STRIDE = 2
RIDGE_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)  # at most half: the folds score single lassos, and an average does better
PRIOR_VARIANCES = 3e-4 * 2.5 ** np.arange(10)  # of a set's effect times its penalty weight
RIDGE_OVERFITTED = 10  # the rise of one fold's deviance that ends its path

Arrays = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Blend:
    """What cross-validation chose."""

    problem: LassoProblem
    strength: float
    gain: float
    """How far the lasso lowers the held-out deviance of the covariates-only model."""
    ridge: LinearFit
    ridge_share: float


def tune(sets: LassoProblem, singles: LassoProblem, folds: np.ndarray, n_jobs: int | None) -> Blend:
    """Choose between the two lassos, then both penalties and the ridge's share."""
    n_folds = folds.max() + 1
    tasks = [partial(_lasso, view=0), *(partial(_ridge, fold=fold) for fold in range(n_folds)), partial(_lasso, view=1)]
    results = run_tasks(_call, ((sets, singles), folds), tasks, n_jobs=n_jobs, label="Tuning", resumable=True)
    problem, lasso = min((sets, results[0]), (singles, results[-1]), key=lambda pair: pair[1]["deviance"])
    ridge, share = _best_ridge(results[1:-1], folds, sets.y, lasso["held_out"])
    return Blend(problem, float(lasso["strength"]), float(lasso["gain"]), ridge, share)


def _call(shared: tuple, task: Callable[..., Arrays]) -> Arrays:
    return task(*shared)


def _lasso(problems: tuple[LassoProblem, ...], folds: np.ndarray, view: int) -> Arrays:
    found = cross_validate(problems[view], folds, stride=GRID_STRIDE)
    best = found.scores.max()
    return {"strength": found.strength, "deviance": -best, "gain": best - found.scores[0], "held_out": found.held_out}


def _ridge(problems: tuple[LassoProblem, ...], folds: np.ndarray, fold: int) -> Arrays:
    """One fold's path: each array has a row for each prior variance."""
    y, out = problems[0].y, folds == fold
    path, points = LassoPath(problems[0], ~out, ROUGH_TOLERANCE), []
    for variance in PRIOR_VARIANCES:
        held_out = path.ridge(1 / (variance * np.sum(~out))).log_odds[out]
        points.append(vars(path.fit()) | {"held_out": held_out, "deviance": deviance(y[out], held_out)})
        if points[-1]["deviance"] > min(point["deviance"] for point in points) + RIDGE_OVERFITTED:
            break
    return {key: np.array([point[key] for point in points]) for key in points[0]}


def _best_ridge(paths: list[Arrays], folds: np.ndarray, y: np.ndarray, lasso: np.ndarray) -> tuple[LinearFit, float]:
    """The folds' average fit, and its share, that go best with the lasso's held-out log-odds."""
    reached = min(len(path["held_out"]) for path in paths)
    held_out = np.empty((reached, len(y)))
    for fold, path in enumerate(paths):
        held_out[:, folds == fold] = path["held_out"][:reached]
    scores = [[deviance(y, share * ridge + (1 - share) * lasso) for share in RIDGE_SHARES] for ridge in held_out]
    point, share = divmod(int(np.argmin(scores)), len(RIDGE_SHARES))
    fits = [LinearFit.from_arrays({key: rows[point] for key, rows in path.items()}) for path in paths]
    return LinearFit.average(fits), RIDGE_SHARES[share]
