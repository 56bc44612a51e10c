"""The plain lasso."""

from typing import ClassVar

import numpy as np

from ohdsi_rarefeat.plugin import TrainingData
from ohdsi_rarefeat.plugin.blurring import blurred_fit
from ohdsi_rarefeat.plugin.constraints import Constraints
from rarefeat_methods._constraints import COUNT, RandomState
from rarefeat_methods._linear import CROSS_VALIDATION_CONSTRAINTS, LinearSelector, lasso_on_columns, report_convergence


class Lasso(LinearSelector):
    """The codes that a cross-validated logistic lasso keeps, strongest first. Covariates are not penalised.

    Parameters
    ----------
    n_folds : int, default 5
        Folds of persons, stratified by outcome.
    criterion : {"deviance", "auprc"}, default "deviance"
        The held-out score that chooses the penalty.
    random_state : int, RandomState or None, default 0
        Seeds the folds.
    min_cell_count : int, default 1
        Above 1, each code's number of cases is blurred by up to half this many persons, and a code that fewer persons
        have is dropped, so that the model can be shared.

    Attributes
    ----------
    coef_ : ndarray of shape (n_groups + n_covariates,)
        The coefficient of each kept code, in the order of `groups_`, then those of the covariates.
    intercept_ : float
    group_directions_ : ndarray of int of shape (n_groups,)
        The signs of the kept codes' coefficients.
    """

    plain_name = "codes chosen by lasso"
    is_baseline = True
    _parameter_constraints: ClassVar[Constraints] = CROSS_VALIDATION_CONSTRAINTS | {"min_cell_count": [COUNT]}

    def __init__(
        self, n_folds: int = 5, criterion: str = "deviance", random_state: RandomState = 0, min_cell_count: int = 1
    ) -> None:
        self.n_folds = n_folds
        self.criterion = criterion
        self.random_state = random_state
        self.min_cell_count = min_cell_count

    def select(self, data: TrainingData) -> np.ndarray:
        exact = lasso_on_columns(data, self.n_folds, self.criterion, self.random_state)
        report_convergence(self, exact.converged)
        self.model_ = blurred_fit(exact, data, self.min_cell_count, keep_signs=True)
        coef = self.model_.coef
        kept = np.argsort(-np.abs(coef), kind="stable")[: np.count_nonzero(coef)]
        self.group_directions_ = np.sign(coef[kept]).astype(np.int64)
        self.coef_ = np.concatenate([coef[kept], self.model_.covariate_coef])
        self.intercept_ = self.model_.intercept
        return kept
