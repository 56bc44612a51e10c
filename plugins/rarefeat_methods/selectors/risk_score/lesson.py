"""The rows on which a score imitates its teacher: training rows, and background rows that look like them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods.selectors.risk_score.teacher import Teacher

MAX_ROWS = 20_000  # the teacher's predictions have no noise, so more rows would add little but time
MAX_LOOKALIKES = 10  # for each training row
SIMILARITIES_AT_ONCE = 4_000_000
MIN_CURVATURE = 0.25  # as a share of the outcome's variance


@dataclass(frozen=True, eq=False)
class Lesson:
    """Rows with the teacher's log-odds, weighted so that a gain in squares is about one in training deviance."""

    X: sparse.csc_array
    covariates: np.ndarray
    log_odds: np.ndarray
    weights: np.ndarray


def prepare_lesson(data: TrainingData, teacher: Teacher, rng: np.random.Generator) -> Lesson:
    """At most `MAX_ROWS` rows. A background row has no covariates, so it borrows those of its training row."""
    by_person = np.argsort(data.persons.of_row, kind="stable")
    rows = rng.permutation(by_person)[:MAX_ROWS]
    X = data.binary[rows]
    covariates = data.covariates[rows]
    if data.background is not None:
        n_each = min(MAX_LOOKALIKES, MAX_ROWS // len(rows) - 1, data.background.shape[0] // (2 * len(rows)))
        if n_each > 0:
            nearest = _nearest(teacher.embedding.of(X), teacher.embedding.of(data.background), n_each)
            X = sparse.vstack([X, data.background[nearest.T.ravel()]], format="csr")
            covariates = np.tile(covariates, (1 + n_each, 1))
    log_odds = teacher.log_odds(X, covariates)
    return Lesson(X.tocsc(), covariates, log_odds, _weights(log_odds, data.y))


def _nearest(own: np.ndarray, others: np.ndarray, n_each: int) -> np.ndarray:
    """For each row of `own`, the `n_each` closest rows of `others`, in no order."""
    half_squares = (others**2).sum(axis=1) / 2
    n_blocks = 1 + len(own) * len(others) // SIMILARITIES_AT_ONCE
    blocks = np.array_split(own, n_blocks)
    return np.vstack([np.argpartition(half_squares - block @ others.T, n_each)[:, :n_each].copy() for block in blocks])


def _weights(log_odds: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The root of the usual weight. That one would neglect the many rows of low risk, whose order matters too."""
    curvature = expit(log_odds) * expit(-log_odds) + 1e-12
    # A teacher that separates the classes has no curvature left, which would make every group look worthless.
    total = len(y) * max(curvature.mean(), MIN_CURVATURE * y.var())
    weights = np.sqrt(curvature)
    return weights * (total / weights.sum())
