"""The rows on which a score imitates its teacher: training rows, and background rows of like risk."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods.selectors.risk_score.rows import shuffled_rows
from rarefeat_methods.selectors.risk_score.teacher import Teacher

MAX_ROWS = 15_000  # the teacher's predictions have no noise, so more rows would add little but time
MAX_MATCHES = 10  # background rows for each training row
MATCH_WITHIN = 0.25  # in log-odds
MIN_CURVATURE = 0.25  # as a share of the outcome's variance


@dataclass(frozen=True, eq=False)
class Lesson:
    """Rows with the teacher's log-odds, weighted so that a gain in squares is about one in their deviance."""

    X: sparse.csc_array
    covariates: np.ndarray
    log_odds: np.ndarray
    weights: np.ndarray


def prepare_lesson(data: TrainingData, teacher: Teacher, rng: np.random.Generator) -> Lesson:
    """At most `MAX_ROWS` rows. A background row has no covariates, so it borrows those of the row that it matches."""
    rows = shuffled_rows(data.persons, rng)[:MAX_ROWS]
    X = data.binary[rows]
    covariates = data.covariates[rows]
    if data.background is not None:
        n_each = min(MAX_MATCHES, MAX_ROWS // len(rows) - 1, data.background.shape[0] // len(rows))
        own, others = (teacher.code_log_odds(each) for each in (X, data.background))
        X = sparse.vstack([X, data.background[_matches(own, others, n_each, rng).ravel()]], format="csr")
        covariates = np.tile(covariates, (1 + n_each, 1))
    log_odds = teacher.log_odds(X, covariates)
    return Lesson(X.tocsc(), covariates, log_odds, _weights(log_odds, data.y))


def _matches(own: np.ndarray, others: np.ndarray, n_each: int, rng: np.random.Generator) -> np.ndarray:
    """`n_each` by `own`: the positions of `others` that have about the same value.

    Most of a database is healthier than a cohort. Unmatched rows would spend the groups on the wrong range of risks.
    """
    order = np.argsort(others, kind="stable")
    lowest = np.searchsorted(others[order], own - MATCH_WITHIN).clip(max=len(others) - 1)
    beyond = np.maximum(np.searchsorted(others[order], own + MATCH_WITHIN), lowest + 1)
    return order[rng.integers(lowest, beyond, size=(n_each, len(own)))]


def _weights(log_odds: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The root of the usual weight. That one would neglect the many rows of low risk, whose order matters too."""
    curvature = expit(log_odds) * expit(-log_odds) + 1e-12
    # A teacher that separates the classes has no curvature left, which would make every group look worthless.
    total = len(log_odds) * max(curvature.mean(), MIN_CURVATURE * y.var())
    weights = np.sqrt(curvature)
    return weights * (total / weights.sum())
