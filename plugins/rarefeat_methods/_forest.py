"""What the forest model and the forest selector share."""

from numbers import Integral
from typing import Protocol

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.numerics.forest import HonestForest, grow_forest
from ohdsi_rarefeat.plugin import TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints, Interval
from rarefeat_methods._constraints import N_JOBS, RandomState
from rarefeat_methods._linear import seeds

N_TREES = Interval(Integral, 1, 1_000_000, closed="both")
FOREST_CONSTRAINTS: Constraints = {"n_trees": [N_TREES], "random_state": ["random_state"], "n_jobs": N_JOBS}


def inputs(X: sparse.csr_array, covariates: np.ndarray) -> sparse.csr_array:
    """Features, then covariates."""
    return sparse.hstack([X, sparse.csr_array(covariates)], format="csr")


class GrowsForest(Protocol):
    random_state: RandomState
    n_jobs: int | None


def forest_for(method: GrowsForest, data: TrainingData, n_trees: int, max_depth: int | None = None) -> HonestForest:
    """Grow a forest with the seed and the workers of `method`."""
    data.require_cases(2, "An honest forest")
    X = inputs(data.X, data.covariates)
    seed = seeds(method.random_state, 1)[0]
    return grow_forest(X, data.y, data.persons.of_row, n_trees, seed, max_depth=max_depth, n_jobs=method.n_jobs)
