"""Selection by a generalized random forest's importance."""

from typing import ClassVar

import numpy as np

from ohdsi_rarefeat.numerics.forest import IMPORTANCE_DEPTH, importance
from ohdsi_rarefeat.plugin import Selector, TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints
from rarefeat_methods._constraints import RandomState, at_least
from rarefeat_methods._forest import FOREST_CONSTRAINTS, forest_for


class ForestImportance(Selector):
    """The codes that an honest forest splits on most often near its roots, most important first.

    Covariates compete for the splits but are never selected. `importance_` has a value for each code.

    Parameters
    ----------
    n_features : how many codes to keep. A code that no tree splits on is never kept.
    n_trees : how many trees to grow.
    """

    plain_name = "codes chosen by forest"
    _parameter_constraints: ClassVar[Constraints] = FOREST_CONSTRAINTS | {"n_features": [at_least(0)]}

    def __init__(
        self, n_features: int = 100, n_trees: int = 10_000, random_state: RandomState = 0, n_jobs: int | None = None
    ) -> None:
        self.n_features = n_features
        self.n_trees = n_trees
        self.random_state = random_state
        self.n_jobs = n_jobs

    def select(self, data: TrainingData) -> np.ndarray:
        forest = forest_for(self, data, self.n_trees, max_depth=IMPORTANCE_DEPTH)  # deeper splits do not count
        self.importance_ = importance(forest.split_counts)[: data.X.shape[1]]
        n_used = np.count_nonzero(self.importance_)
        shortfall = f"Only {n_used} of the {self.n_features} features exist: the forest's top splits use no other code."
        self.notes_ = [shortfall] if n_used < self.n_features else []
        return np.argsort(-self.importance_, kind="stable")[: min(self.n_features, n_used)]
