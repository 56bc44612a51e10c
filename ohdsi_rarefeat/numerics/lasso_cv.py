"""Choosing the lasso's penalty by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ohdsi_rarefeat.numerics.lasso import LassoPath, LassoProblem
from ohdsi_rarefeat.numerics.logistic import LinearFit
from ohdsi_rarefeat.numerics.ranking import precision_recall_area

GRID_RATIO = 0.01 ** (1 / 99)  # glmnet's spacing: 100 points span two decades
MAX_POINTS = 200
ROUGH_TOLERANCE = 1e-6  # enough for a fit that is only scored or averaged
PATIENCE = 10  # grid points
OVERFITTED, FAR_OVERFITTED = 15, 200  # rises of the held-out deviance
AUPRC_NOISE = 1.4  # relative to AUPRC, this over the root of the number of cases is about one standard error
WORST_LOG_LOSS = -np.log(1e-5)  # as in glmnet, so that one separated row cannot decide the choice


def deviance(y: np.ndarray, log_odds: np.ndarray, copies: np.ndarray | int = 1) -> float:
    """Twice the summed log loss, of rows that each count `copies` times.

    >>> round(deviance(np.array([0, 1]), np.zeros(2)), 3)
    2.773
    """
    return float(2 * (copies * np.log1p(np.exp(np.minimum((1 - 2 * y) * log_odds, WORST_LOG_LOSS)))).sum())


CRITERIA: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], float]] = {
    "auprc": lambda y, log_odds, copies: precision_recall_area(y.repeat(copies), log_odds.repeat(copies)),
    "deviance": lambda y, log_odds, copies: -deviance(y, log_odds, copies),
}


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The score (higher is better) of each penalty that was tried, strongest first."""

    strengths: np.ndarray
    scores: np.ndarray
    held_out: np.ndarray
    """Each row's log-odds at the best penalty, from the fit that left out its fold."""
    average: LinearFit
    """The mean of the folds' fits at the best penalty."""
    converged: bool

    @property
    def strength(self) -> float:
        return float(self.strengths[self.scores.argmax()])

    def refit(self, problem: LassoProblem) -> LinearFit:
        """The fit to all rows at the best penalty."""
        fit = LassoPath(problem).descend_to(self.strength).fit()
        return replace(fit, converged=fit.converged and self.converged)


def cross_validate(
    problem: LassoProblem, folds: np.ndarray, criterion: str = "deviance", stride: int = 1, n_points: int | None = None
) -> CrossValidation:
    """Walk all folds down every `stride`-th point of a grid of penalties, scoring their pooled held-out predictions.

    The walk ends when the fits are plainly overfitted, or after exactly `n_points` if that is given.

    >>> problem = LassoProblem([[1], [0]] * 10, [1, 0] * 9 + [0, 1])
    >>> bool(cross_validate(problem, np.arange(20) // 4).refit(problem).coef[0] > 0)
    True
    """
    fold_rows = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    paths = [LassoPath(problem, folds != fold, ROUGH_TOLERANCE) for fold in np.unique(folds)]
    strengths = max(path.max_strength for path in paths) * GRID_RATIO ** np.arange(0, n_points or MAX_POINTS, stride)
    scores: dict[str, list[float]] = {"deviance": [], criterion: []}
    held_out, best = np.empty(len(folds)), 0
    for point, strength in enumerate(strengths):
        predictions = np.empty(len(folds))
        for path, rows in zip(paths, fold_rows, strict=True):
            predictions[rows] = path.descend(strength).log_odds[rows]
        for name, history in scores.items():
            history.append(CRITERIA[name](problem.y, predictions, problem.copies))
        if point == 0 or scores[criterion][point] > scores[criterion][best]:
            best = point
            held_out = predictions
            fits = [path.fit() for path in paths]
        if n_points is None and stride * (point - best) >= PATIENCE and _overfitted(scores, problem.y):
            break
    converged = all(path.converged for path in paths)
    return CrossValidation(
        strengths[: point + 1], np.array(scores[criterion]), held_out, LinearFit.average(fits), converged
    )


def _overfitted(scores: dict[str, list[float]], y: np.ndarray) -> bool:
    """Waiting alone would not do: a score can stall for long while only a useless column is in the model."""
    rise = max(scores["deviance"]) - scores["deviance"][-1]
    areas = scores.get("auprc")
    may_recover = areas is not None and areas[-1] > (1 - AUPRC_NOISE / np.sqrt(y.sum())) * max(areas)
    return rise > (FAR_OVERFITTED if may_recover else OVERFITTED)
