"""The rows on which a score imitates its teacher: training rows, and background rows of like risk."""

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.numerics.group_search import Lesson
from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods.selectors.risk_score.rows import shuffled_rows
from rarefeat_methods.selectors.risk_score.teacher import Teacher

MAX_ROWS = 15_000  # the teacher's predictions have no noise, so more rows would add little but time
MAX_MATCHES = 10  # background rows for each training row
MATCH_WITHIN = 0.25  # in log-odds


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
    return Lesson.of(X, covariates, teacher.log_odds(X, covariates), data.y.var())


def _matches(own: np.ndarray, others: np.ndarray, n_each: int, rng: np.random.Generator) -> np.ndarray:
    """`n_each` by `own`: the positions of `others` that have about the same value.

    Most of a database is healthier than a cohort. Unmatched rows would spend the groups on the wrong range of risks.
    """
    order = np.argsort(others, kind="stable")
    lowest = np.searchsorted(others[order], own - MATCH_WITHIN).clip(max=len(others) - 1)
    beyond = np.maximum(np.searchsorted(others[order], own + MATCH_WITHIN), lowest + 1)
    return order[rng.integers(lowest, beyond, size=(n_each, len(own)))]
