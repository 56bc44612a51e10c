"""Samples of rows, which keep the time and memory of each step in bounds."""

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.persons import Persons
from ohdsi_rarefeat.plugin import TrainingData

MAX_UNLABELLED_TRAINING_ROWS = 150_000
ENOUGH_UNLABELLED_ROWS = 60_000


def shuffled_rows(persons: Persons, rng: np.random.Generator) -> np.ndarray:
    """All rows in a random order, which does not depend on the order in which the persons came."""
    return rng.permutation(np.argsort(persons.of_row, kind="stable"))


def first_of_each_class(rows: np.ndarray, y: np.ndarray, limit: int) -> np.ndarray:
    """The first `limit` of `rows` with each outcome. In a logistic model, such thinning moves only the intercept."""
    return np.concatenate([rows[y[rows] == outcome][:limit] for outcome in (0, 1)])


def unlabelled_rows(data: TrainingData, rng: np.random.Generator) -> sparse.csr_array:
    """Rows that show which codes go together: training rows, topped up from the background. No outcome picks them."""
    own = data.binary[shuffled_rows(data.persons, rng)[:MAX_UNLABELLED_TRAINING_ROWS]]
    if data.background is None:
        return own
    room = max(ENOUGH_UNLABELLED_ROWS - own.shape[0], 0)
    return sparse.vstack([own, data.background[rng.permutation(data.background.shape[0])[:room]]], format="csr")
