"""Fewer rows that say nearly as much: of the rows whose outcome is no surprise, a few stand in for the rest.

A row moves a logistic fit in proportion to its residual, and most non-cases have almost none. Such a row is kept with
a chance of 1 in k and then counts k times. So the loss is, on average, that of all rows, whatever chose each k.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ohdsi_rarefeat.numerics.lasso import LassoPath, LassoProblem
from ohdsi_rarefeat.plugin import TrainingData

MANY_ROWS = 10_000  # up to this many, all are kept
MAX_RESIDUAL = 0.1  # of a row's copies together
AMPLE_ROWS = 50_000  # beyond this many, precision is cheap, and `MAX_RESIDUAL` grows with the root of their number
MAX_COPIES = 16
PILOT_VARIANCE = 0.1  # of a code's effect, in the rough model that gives the residuals
PILOT_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Thinning:
    """The rows that are kept, in order, and how many rows each stands for."""

    rows: np.ndarray
    copies: np.ndarray

    @staticmethod
    def draw(data: TrainingData, rng: np.random.Generator) -> "Thinning":
        """Every row with the rarer outcome is kept. The draw does not depend on the order of the persons."""
        n_rows = len(data.y)
        if n_rows <= MANY_ROWS:
            return Thinning(np.arange(n_rows), np.ones(n_rows, np.int64))
        limit = MAX_RESIDUAL * max(1, np.sqrt(n_rows / AMPLE_ROWS))
        copies = np.floor(limit / _residuals(data).clip(min=1e-9)).clip(1, MAX_COPIES).astype(np.int64)
        commoner_outcome = round(data.y.mean())
        copies[data.y != commoner_outcome] = 1
        draws = np.empty(n_rows)
        draws[np.argsort(data.persons.of_row, kind="stable")] = rng.random(n_rows)
        rows = np.flatnonzero(draws * copies < 1)
        return Thinning(rows, copies[rows])


def _residuals(data: TrainingData) -> np.ndarray:
    """Their sizes, under a ridge on the single codes."""
    path = LassoPath(LassoProblem(data.binary, data.y, data.covariates), tolerance=PILOT_TOLERANCE)
    path.ridge(1 / (PILOT_VARIANCE * len(data.y)))
    return np.abs(data.y - expit(path.log_odds))
