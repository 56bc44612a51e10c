"""Logistic regression."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.numerics.logistic import fit_ridge
from ohdsi_rarefeat.plugin import Model, TrainingData
from ohdsi_rarefeat.plugin.constraints import Interval, StrOptions
from rarefeat_methods._linear import CROSS_VALIDATION_CONSTRAINTS, lasso_on_columns, report_convergence

ALWAYS_FEW, NEVER_FEW = 50, 1000
MAX_DENSE_COLUMNS = 5000  # Newton's method inverts a columns-by-columns matrix
CERTAIN_LOG_ODDS = 14  # about a million to one
JSON_FORMAT = {"model": "logistic", "format_version": 1}


class Logistic(Model):
    """Logistic regression: lightly shrunk on a few features, a cross-validated lasso on many.

    Covariates are never penalised.

    Parameters
    ----------
    penalty : "ridge", "lasso", "none" or "auto". "auto" is the ridge up to 50 features, or up to one per person in
        the rarer class (at most 1,000), and the lasso beyond. `penalty_` tells which was used.
    prior_scale : the ridge's prior standard deviation of an effect, in log-odds. None estimates it from the data.
    n_folds, criterion, random_state : how the lasso's penalty is chosen.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CROSS_VALIDATION_CONSTRAINTS | {
        "penalty": [StrOptions({"auto", "ridge", "lasso", "none"})],
        "prior_scale": [Interval(Real, 1e-6, 1e6, closed="both"), None],
    }

    def __init__(
        self,
        penalty: str = "auto",
        prior_scale: float | None = None,
        n_folds: int = 5,
        criterion: str = "deviance",
        random_state: Any = 0,
    ) -> None:
        self.penalty = penalty
        self.prior_scale = prior_scale
        self.n_folds = n_folds
        self.criterion = criterion
        self.random_state = random_state

    def train(self, data: TrainingData) -> None:
        self.penalty_ = _suited_penalty(data) if self.penalty == "auto" else self.penalty
        if self.penalty_ == "lasso":
            fit = lasso_on_columns(data, self.n_folds, self.criterion, self.random_state)
        elif data.X.shape[1] > MAX_DENSE_COLUMNS:
            raise InputError(
                f"penalty={self.penalty!r} takes at most {MAX_DENSE_COLUMNS:,} features but got {data.X.shape[1]:,}. "
                "Select features first, or use penalty='lasso'."
            )
        else:
            fit = fit_ridge(data.X, data.y, data.covariates, np.inf if self.penalty_ == "none" else self.prior_scale)
        self.coef_, self.intercept_ = np.concatenate([fit.coef, fit.covariate_coef]), fit.intercept
        report_convergence(self, fit.converged)
        if np.abs(self.log_odds(data.X, data.covariates)).max() > CERTAIN_LOG_ODDS:
            self.notes_.append(
                "Some fitted risks are within a millionth of 0 or 1. An unpenalised column may separate the cases "
                "from the others, and then its coefficient means little."
            )

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        return X @ self.coef_[: X.shape[1]] + covariates @ self.coef_[X.shape[1] :] + self.intercept_

    def to_json(self) -> dict[str, Any]:
        """The fitted model: the intercept, and a coefficient for each feature and each covariate."""
        check_is_fitted(self)
        features, covariates = (part.tolist() for part in np.split(self.coef_, [self.n_features_in_]))
        terms = {"intercept": float(self.intercept_), "features": features, "covariates": covariates}
        return JSON_FORMAT | terms | {"classes": self.classes_.tolist()}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """A model that scores exactly as the one behind `to_json` did."""
        model = cls()
        try:
            features, covariates = document["features"], document["covariates"]
            terms = np.array([float(each) for each in [document["intercept"], *features, *covariates]])
            if any(document[key] != value for key, value in JSON_FORMAT.items()) or not np.isfinite(terms).all():
                raise ValueError
            model.classes_ = np.array(document["classes"]).reshape(2)
        except (ValueError, KeyError, TypeError, OverflowError):
            raise InputError(
                f"This is not a logistic model in format version {JSON_FORMAT['format_version']}, or it is damaged. "
                "Save it again with `to_json()`."
            ) from None
        model.intercept_, model.coef_ = float(terms[0]), terms[1:]
        model.n_features_in_, model.n_covariates_in_ = len(features), len(covariates)
        return model


def _suited_penalty(data: TrainingData) -> str:
    rarer_class = np.bincount(data.persons.is_case, minlength=2).min()
    return "ridge" if data.X.shape[1] <= np.clip(rarer_class, ALWAYS_FEW, NEVER_FEW) else "lasso"
