"""Cross-validated lassos and ridges on sets of codes, and how `tgl_hybrid` blends them.

The signal may lie in a few single codes, in a few sets, or thinly in many. So a lasso on the single codes competes
with a lasso on all sets, and the winner is blended with a ridge on all sets.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import column_counts
from ohdsi_rarefeat.core.parallel import run_tasks
from ohdsi_rarefeat.numerics.lasso import LassoPath, LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import ROUGH_TOLERANCE, cross_validate, deviance
from ohdsi_rarefeat.numerics.logistic import LinearFit
from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods.selectors._thinning import Thinning

GRID_STRIDE = 2
RIDGE_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)  # at most half: the folds score single lassos, and an average does better
PRIOR_VARIANCES = 3e-4 * 2.5 ** np.arange(10)  # of a set's effect times its penalty weight
RIDGE_OVERFITTED = 10  # the rise of one fold's deviance that ends its path

Arrays = dict[str, Any]


@dataclass(frozen=True, eq=False)
class FoldAverage:
    """The mean of the folds' fits at one penalty."""

    fit: LinearFit
    held_out: np.ndarray
    """Each row's log-odds from the fit that left it out."""


@dataclass(frozen=True, eq=False)
class TunedLasso:
    """A lasso at the penalty that cross-validation chose."""

    problem: LassoProblem
    strength: float
    gain: float
    """How far it lowers the held-out deviance of the covariates-only model."""
    average: FoldAverage


@dataclass(frozen=True, eq=False)
class Blend:
    """What cross-validation chose for `tgl_hybrid`."""

    lasso: TunedLasso
    ridge: LinearFit
    ridge_share: float


def set_problems(
    data: TrainingData, exposure: sparse.csr_array, n_single: int, weight_exponent: float, kept: Thinning
) -> tuple[LassoProblem, LassoProblem]:
    """The problem on all sets, and that on the first `n_single`, both on the `kept` rows.

    A set's penalty is its prevalence among all rows, to a power.
    """
    weights = (column_counts(exposure) / len(data.y)) ** weight_exponent
    values = exposure[kept.rows].tocsc()
    y = data.y[kept.rows]
    covariates = data.covariates[kept.rows]
    sets = LassoProblem(values, y, covariates, weights, copies=kept.copies)
    singles = LassoProblem(values[:, :n_single], y, covariates, weights[:n_single], copies=kept.copies)
    return sets, singles


def tune(sets: LassoProblem, singles: LassoProblem, folds: np.ndarray, n_jobs: int | None) -> Blend:
    """Choose between the two lassos, then the ridge and the share of it that go best with the winner."""
    lasso, (ridges,) = cross_validate_all([sets, singles], [sets], folds, n_jobs)

    def blended_deviance(choice: tuple[FoldAverage, float]) -> float:
        ridge, share = choice
        return deviance(sets.y, share * ridge.held_out + (1 - share) * lasso.average.held_out, sets.copies)

    ridge, share = min(((ridge, share) for ridge in ridges for share in RIDGE_SHARES), key=blended_deviance)
    return Blend(lasso, ridge.fit, share)


def cross_validate_all(
    lassos: Sequence[LassoProblem], ridges: Sequence[LassoProblem], folds: np.ndarray, n_jobs: int | None
) -> tuple[TunedLasso, list[list[FoldAverage]]]:
    """The best of the `lassos`, and for each of the `ridges` its fits from the strongest penalty to the weakest."""
    n_folds = folds.max() + 1
    tasks = [partial(_lasso, at=at) for at in range(len(lassos))]
    tasks += [partial(_ridge, at=len(lassos) + at, fold=fold) for at in range(len(ridges)) for fold in range(n_folds)]
    shared = ((*lassos, *ridges), folds)
    results = run_tasks(_call, shared, tasks, n_jobs=n_jobs, label="Tuning", resumable=True)
    problem, best = min(zip(lassos, results, strict=False), key=lambda pair: pair[1]["deviance"])
    average = FoldAverage(LinearFit.from_arrays(best), best["held_out"])
    lasso = TunedLasso(problem, float(best["strength"]), float(best["gain"]), average)
    firsts = range(len(lassos), len(results), n_folds)
    return lasso, [_join_folds(results[first : first + n_folds], folds) for first in firsts]


def _call(shared: tuple[tuple[LassoProblem, ...], np.ndarray], task: Callable[..., Arrays]) -> Arrays:
    return task(*shared)


def _lasso(problems: tuple[LassoProblem, ...], folds: np.ndarray, at: int) -> Arrays:
    found = cross_validate(problems[at], folds, stride=GRID_STRIDE)
    best = found.scores.max()
    scores = {"strength": found.strength, "deviance": -best, "gain": best - found.scores[0]}
    return vars(found.average) | scores | {"held_out": found.held_out}


def _ridge(problems: tuple[LassoProblem, ...], folds: np.ndarray, at: int, fold: int) -> Arrays:
    """One fold's path: each array has a row for each prior variance."""
    problem = problems[at]
    out = folds == fold
    path = LassoPath(problem, ~out, ROUGH_TOLERANCE)
    points = []
    for variance in PRIOR_VARIANCES:
        held_out = path.ridge(1 / (variance * problem.copies[~out].sum())).log_odds[out]
        loss = deviance(problem.y[out], held_out, problem.copies[out])
        points.append(vars(path.fit()) | {"held_out": held_out, "deviance": loss})
        if points[-1]["deviance"] > min(point["deviance"] for point in points) + RIDGE_OVERFITTED:
            break
    return {key: np.array([point[key] for point in points]) for key in points[0]}


def _join_folds(paths: Sequence[Arrays], folds: np.ndarray) -> list[FoldAverage]:
    """One average for each prior variance that every fold's path reached."""
    averages = []
    for point in range(min(len(path["held_out"]) for path in paths)):
        held_out = np.empty(len(folds))
        for fold, path in enumerate(paths):
            held_out[folds == fold] = path["held_out"][point]
        fits = [LinearFit.from_arrays({key: rows[point] for key, rows in path.items()}) for path in paths]
        averages.append(FoldAverage(LinearFit.average(fits), held_out))
    return averages
