"""The plain lasso."""

from typing import Any

import numpy as np

from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods._linear import CROSS_VALIDATION_CONSTRAINTS, LinearSelector, lasso_on_columns, report_convergence


class Lasso(LinearSelector):
    """The codes that a cross-validated logistic lasso keeps, strongest first. Covariates are not penalised.

    Parameters
    ----------
    n_folds : folds of persons, stratified by outcome.
    criterion : "deviance" or "auprc", the held-out score that chooses the penalty.
    random_state : seeds the folds.
    """

    _parameter_constraints = CROSS_VALIDATION_CONSTRAINTS

    def __init__(self, n_folds: int = 5, criterion: str = "deviance", random_state: Any = 0) -> None:
        self.n_folds = n_folds
        self.criterion = criterion
        self.random_state = random_state

    def select(self, data: TrainingData) -> np.ndarray:
        self.model_ = lasso_on_columns(data, self.n_folds, self.criterion, self.random_state)
        report_convergence(self, self.model_.converged)
        coef = self.model_.coef
        kept = np.argsort(-np.abs(coef), kind="stable")[: np.count_nonzero(coef)]
        self.group_directions_ = np.sign(coef[kept]).astype(np.int64)
        return kept
