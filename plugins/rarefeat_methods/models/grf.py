"""The generalized random forest."""

from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.special import logit

from ohdsi_rarefeat.numerics.forest import importance
from ohdsi_rarefeat.plugin import Model, TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints
from rarefeat_methods._constraints import RandomState
from rarefeat_methods._forest import FOREST_CONSTRAINTS, N_TREES, forest_for, inputs

FEW_INPUTS = 250  # among more, a split seldom meets a useful column, so the trees differ more
TREES_FOR_FEW = 2000
TREES_FOR_MANY = 10_000


class HonestForest(Model):
    """An honest random forest by the rules of R's grf: some persons place the splits and others fill the leaves.

    Cases weigh 1 / prevalence in the splits, and the risks are corrected for that. `feature_importances_` covers
    the features, then the covariates.

    Parameters
    ----------
    n_trees : how many trees to grow. None is 2,000 for up to 250 features and covariates, and 10,000 for more.
    """

    plain_name = "random forest"
    _parameter_constraints: ClassVar[Constraints] = FOREST_CONSTRAINTS | {"n_trees": [N_TREES, None]}

    def __init__(self, n_trees: int | None = None, random_state: RandomState = 0, n_jobs: int | None = None) -> None:
        self.n_trees = n_trees
        self.random_state = random_state
        self.n_jobs = n_jobs

    def train(self, data: TrainingData) -> None:
        has_few_inputs = data.X.shape[1] + data.covariates.shape[1] <= FEW_INPUTS
        self.n_trees_ = self.n_trees or (TREES_FOR_FEW if has_few_inputs else TREES_FOR_MANY)
        self.forest_ = forest_for(self, data, self.n_trees_)
        self.feature_importances_ = importance(self.forest_.split_counts)

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        return logit(self.forest_.risk(inputs(X, covariates), self.n_jobs))
