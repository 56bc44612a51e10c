"""The generalized random forest."""

import numpy as np
from scipy import sparse
from scipy.special import logit

from ohdsi_rarefeat.numerics.forest import importance
from ohdsi_rarefeat.plugin import Model, TrainingData
from rarefeat_methods._constraints import RandomState
from rarefeat_methods._forest import FOREST_CONSTRAINTS, forest_for, inputs


class HonestForest(Model):
    """An honest random forest by the rules of R's grf: some persons place the splits and others fill the leaves.

    Cases weigh 1 / prevalence in the splits, and the risks are corrected for that. `feature_importances_` covers
    the features, then the covariates.

    Parameters
    ----------
    n_trees : how many trees to grow.
    """

    plain_name = "random forest"
    _parameter_constraints = FOREST_CONSTRAINTS

    def __init__(self, n_trees: int = 10_000, random_state: RandomState = 0, n_jobs: int | None = None) -> None:
        self.n_trees = n_trees
        self.random_state = random_state
        self.n_jobs = n_jobs

    def train(self, data: TrainingData) -> None:
        self.forest_ = forest_for(self, data)
        self.feature_importances_ = importance(self.forest_.split_counts)

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        return logit(self.forest_.risk(inputs(X, covariates), self.n_jobs))
