"""Choosing the lasso's penalty by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ohdsi_rarefeat.numerics.lasso import LassoPath, LassoProblem
from ohdsi_rarefeat.numerics.logistic import LinearFit
from ohdsi_rarefeat.numerics.ranking import precision_recall_area

GRID_RATIO = 0.01 ** (1 / 99)  # glmnet's spacing: 100 points span two decades
MAX_POINTS = 200
FOLD_TOLERANCE = 1e-6  # a fold's fit is only scored
PATIENCE = 10
OVERFITTED, FAR_OVERFITTED = 15, 200  # rises of the held-out deviance, summed over rows
AUPRC_NOISE = 1.4  # relative to AUPRC, this over the root of the number of cases is about one standard error
WORST_LOG_LOSS = -np.log(1e-5)  # as in glmnet, so that one separated row cannot decide the choice


def _minus_deviance(y: np.ndarray, log_odds: np.ndarray) -> float:
    return -2 * np.log1p(np.exp(np.minimum((1 - 2 * y) * log_odds, WORST_LOG_LOSS))).sum()


CRITERIA: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "auprc": precision_recall_area,
    "deviance": _minus_deviance,
}


@dataclass(frozen=True, eq=False)
class CrossValidatedLasso:
    """The fit to all rows at the best penalty, and the score (higher is better) of each penalty that was tried."""

    fit: LinearFit
    strengths: np.ndarray
    scores: np.ndarray

    @property
    def strength(self) -> float:
        return float(self.strengths[self.scores.argmax()])


def cross_validate(
    problem: LassoProblem, folds: np.ndarray, criterion: str = "deviance", n_points: int | None = None
) -> CrossValidatedLasso:
    """Walk all folds down a grid of penalties in step, scoring their pooled held-out predictions.

    The walk ends when the fits are plainly overfitted, or after exactly `n_points` if that is given.
    """
    whole = LassoPath(problem)
    held_out = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    paths = [LassoPath(problem, folds != fold, FOLD_TOLERANCE) for fold in np.unique(folds)]
    y = problem.y[np.concatenate(held_out)]
    strengths = whole.max_strength * GRID_RATIO ** np.arange(n_points or MAX_POINTS)
    scores: dict[str, list[float]] = {"deviance": [], criterion: []}
    for strength in strengths:
        predictions = [path.descend(strength).log_odds[rows] for path, rows in zip(paths, held_out, strict=True)]
        for name, history in scores.items():
            history.append(CRITERIA[name](y, np.concatenate(predictions)))
        if n_points is None and _past_the_best(scores, criterion, min(y.sum(), len(y) - y.sum())):
            break
    best = int(np.argmax(scores[criterion]))
    fit = whole.descend_to(strengths[best]).fit()
    fit = replace(fit, converged=fit.converged and all(path.converged for path in paths))
    return CrossValidatedLasso(fit, strengths[: len(scores[criterion])], np.array(scores[criterion]))


def _past_the_best(scores: dict[str, list[float]], criterion: str, n_cases: float) -> bool:
    """Waiting alone would not do: a score can stall for long while only a useless column is in the model."""
    history, rise = scores[criterion], max(scores["deviance"]) - scores["deviance"][-1]
    if len(history) - 1 - history.index(max(history)) < PATIENCE or rise < OVERFITTED:
        return False
    has_fallen = criterion == "deviance" or history[-1] < (1 - AUPRC_NOISE / np.sqrt(n_cases)) * max(history)
    return has_fallen or rise > FAR_OVERFITTED
