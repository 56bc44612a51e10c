"""Choosing the lasso's penalty by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ohdsi_rarefeat.numerics.lasso import LassoPath, LassoProblem
from ohdsi_rarefeat.numerics.logistic import LinearFit
from ohdsi_rarefeat.numerics.ranking import precision_recall_area

GRID_RATIO = 0.01 ** (1 / 99)  # glmnet's spacing: 100 points span two decades
MAX_POINTS = 200
WORST_LOG_LOSS = -np.log(1e-5)  # as in glmnet, so that one separated row cannot decide the choice


def _minus_deviance(y: np.ndarray, log_odds: np.ndarray) -> float:
    return -2 * np.log1p(np.exp(np.minimum((1 - 2 * y) * log_odds, WORST_LOG_LOSS))).mean()


CRITERIA: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "auprc": precision_recall_area,
    "deviance": _minus_deviance,
}
PATIENCE = {"auprc": 20, "deviance": 8}  # AUPRC is the noisier, so it gets longer to recover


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

    The walk ends when the score has stopped improving, or after exactly `n_points` if that is given.
    """
    whole = LassoPath(problem)
    held_out = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    paths = [LassoPath(problem, folds != fold) for fold in np.unique(folds)]
    y = problem.y[np.concatenate(held_out)]
    strengths = whole.max_strength * GRID_RATIO ** np.arange(n_points or MAX_POINTS)
    scores: list[float] = []
    best, converged = 0, True
    for point, strength in enumerate(strengths):
        predictions = [path.descend(strength).log_odds[rows] for path, rows in zip(paths, held_out, strict=True)]
        scores.append(CRITERIA[criterion](y, np.concatenate(predictions)))
        if scores[point] > scores[best]:
            best = point
        converged &= all(path.converged for path in paths)
        if n_points is None and point - best >= PATIENCE[criterion]:
            break
    for strength in strengths[best % 3 : best + 1 : 3]:  # only the end point is wanted, so take longer strides
        whole.descend(strength)
    fit = replace(whole.fit(), converged=converged and whole.converged)
    return CrossValidatedLasso(fit, strengths[: len(scores)], np.array(scores))
