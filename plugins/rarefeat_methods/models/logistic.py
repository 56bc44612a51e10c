"""Logistic regression."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.numerics.logistic import LinearFit, fit_ridge_and_prior
from ohdsi_rarefeat.plugin import Model, TrainingData
from ohdsi_rarefeat.plugin.blurring import blurred_fit
from ohdsi_rarefeat.plugin.constraints import Constraints, Interval, StrOptions
from rarefeat_methods._constraints import COUNT, RandomState
from rarefeat_methods._linear import CROSS_VALIDATION_CONSTRAINTS, lasso_on_columns, report_convergence
from rarefeat_methods.models._documents import common_fields, is_list_of, reading, require, restore_common_fields

ALWAYS_FEW = 50
NEVER_FEW = 1000
MAX_DENSE_COLUMNS = 5000  # Newton's method inverts a columns-by-columns matrix
CERTAIN_LOG_ODDS = 14  # about a million to one


class Logistic(Model):
    """Logistic regression: lightly shrunk on a few features, a cross-validated lasso on many.

    Covariates are not penalised, except by the weak prior that blurring puts on every term.

    Parameters
    ----------
    penalty : "ridge", "lasso", "none" or "auto". "auto" is the ridge up to 50 features, or up to one per person in
        the rarer class (at most 1,000), and the lasso beyond. `penalty_` tells which was used.
    prior_scale : the ridge's prior standard deviation of an effect, in log-odds. None estimates it from the data.
    n_folds, criterion, random_state : how the lasso's penalty is chosen.
    min_cell_count : above 1, the coefficients are blurred so that they give away no count under it.
    """

    plain_name = "logistic regression"
    _parameter_constraints: ClassVar[Constraints] = CROSS_VALIDATION_CONSTRAINTS | {
        "penalty": [StrOptions({"auto", "ridge", "lasso", "none"})],
        "prior_scale": [Interval(Real, 1e-6, 1e6, closed="both"), None],
        "min_cell_count": [COUNT],
    }

    def __init__(
        self,
        penalty: str = "auto",
        prior_scale: float | None = None,
        n_folds: int = 5,
        criterion: str = "deviance",
        random_state: RandomState = 0,
        min_cell_count: int = 1,
    ) -> None:
        self.penalty = penalty
        self.prior_scale = prior_scale
        self.n_folds = n_folds
        self.criterion = criterion
        self.random_state = random_state
        self.min_cell_count = min_cell_count

    def train(self, data: TrainingData) -> None:
        self.penalty_ = _suited_penalty(data) if self.penalty == "auto" else self.penalty
        fit = self._lasso(data) if self.penalty_ == "lasso" else self._ridge(data)
        self.coef_ = np.concatenate([fit.coef, fit.covariate_coef])
        self.intercept_ = fit.intercept
        report_convergence(self, fit.converged)
        if np.abs(self.log_odds(data.X, data.covariates)).max() > CERTAIN_LOG_ODDS:
            self.notes_.append(
                "Some fitted risks are within a millionth of 0 or 1. An unpenalised column may separate the cases "
                "from the others, and then its coefficient means little."
            )

    def _lasso(self, data: TrainingData) -> LinearFit:
        fit = lasso_on_columns(data, self.n_folds, self.criterion, self.random_state)
        return blurred_fit(fit, data, self.min_cell_count, keep_signs=True)

    def _ridge(self, data: TrainingData) -> LinearFit:
        if data.X.shape[1] > MAX_DENSE_COLUMNS:
            raise InputError(
                f"penalty={self.penalty!r} takes at most {MAX_DENSE_COLUMNS:,} features but got {data.X.shape[1]:,}. "
                "Select features first, or use penalty='lasso'."
            )
        prior_scale = np.inf if self.penalty_ == "none" else self.prior_scale
        fit, variance = fit_ridge_and_prior(data.X, data.y, data.covariates, prior_scale)
        return blurred_fit(fit, data, self.min_cell_count, precision=1 / variance)

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        return X @ self.coef_[: X.shape[1]] + covariates @ self.coef_[X.shape[1] :] + self.intercept_

    def to_json(self) -> dict[str, Any]:
        """The fitted model: the intercept, and a coefficient for each feature and each covariate."""
        check_is_fitted(self)
        features, covariates = (part.tolist() for part in np.split(self.coef_, [self.n_features_in_]))
        terms = {"intercept": float(self.intercept_), "features": features, "covariates": covariates}
        return common_fields(self, "logistic") | terms

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """A model that scores exactly as the one behind `to_json` did."""
        model = cls()
        with reading("a logistic model"):
            require(is_list_of(document["features"], int | float) and is_list_of(document["covariates"], int | float))
            model.n_features_in_ = len(document["features"])
            model.n_covariates_in_ = len(document["covariates"])
            model.coef_ = np.array(document["features"] + document["covariates"], dtype=np.float64)
            model.intercept_ = float(document["intercept"])
            require(np.isfinite(model.coef_).all() and np.isfinite(model.intercept_))
            restore_common_fields(model, document, "logistic")
        return model


def _suited_penalty(data: TrainingData) -> str:
    rarer_class = np.bincount(data.persons.is_case, minlength=2).min()
    return "ridge" if data.X.shape[1] <= np.clip(rarer_class, ALWAYS_FEW, NEVER_FEW) else "lasso"
