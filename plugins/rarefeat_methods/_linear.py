"""What the methods that end in a logistic model share."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from ohdsi_rarefeat.core.matrices import MatrixLike
from ohdsi_rarefeat.numerics.lasso import LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import CRITERIA, cross_validate
from ohdsi_rarefeat.numerics.logistic import LinearFit, typical_values
from ohdsi_rarefeat.plugin import Model, Selector, TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints, StrOptions
from rarefeat_methods._constraints import RandomState, at_least

CROSS_VALIDATION_CONSTRAINTS: Constraints = {
    "n_folds": [at_least(2)],
    "criterion": [StrOptions(set(CRITERIA))],
    "random_state": ["random_state"],
}


class LinearSelector(Selector):
    """A selector that also predicts, from the fit that `select` leaves in `model_`."""

    model_: LinearFit

    def decision_function(self, X: MatrixLike, covariates: ArrayLike | None = None) -> np.ndarray:
        """Each row's risk as log-odds."""
        X, covariates = self.check_new_rows(X, covariates)
        return self.model_.log_odds(self._model_columns(X), covariates)

    def _model_columns(self, X: sparse.csr_array) -> sparse.csr_array:
        return X


def seeds(random_state: RandomState, n: int) -> list[np.random.SeedSequence]:
    """Independent seeds. The first few are the same however many are asked for."""
    return np.random.SeedSequence(check_random_state(random_state).randint(2**31)).spawn(n)


def lasso_on_columns(data: TrainingData, n_folds: int, criterion: str, random_state: RandomState) -> LinearFit:
    """The cross-validated lasso that penalises each column's effect at its typical non-zero value."""
    data.require_cases(n_folds, f"A lasso with {n_folds}-fold cross-validation")
    problem = LassoProblem(data.X, data.y, data.covariates, typical_values(data.X))
    return cross_validate(problem, data.persons.folds(n_folds, seeds(random_state, 1)[0]), criterion).refit(problem)


def report_convergence(method: Selector | Model, converged: bool) -> None:
    """Set `converged_` and start `notes_`. Warns if the solver stopped early."""
    method.converged_ = converged
    method.notes_ = []
    if not converged:
        method.notes_.append(
            "The solver reached its step limit before it converged, so the coefficients are approximate. "
            "Look for covariates with extreme values and for columns that nearly repeat each other."
        )
        warnings.warn(f"{type(method).__name__}: {method.notes_[0]}", ConvergenceWarning, stacklevel=4)
