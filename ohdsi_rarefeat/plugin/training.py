"""The validated inputs that a selector or a model learns from."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d, validate_data

from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import MatrixLike, presence
from ohdsi_rarefeat.core.outcomes import TimeToEvent
from ohdsi_rarefeat.core.persons import Persons
from ohdsi_rarefeat.plugin.censoring import repeated_rows, weights_of


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Treat every field as read-only: it may share memory with the caller's."""

    X: sparse.csr_array
    """Rows by columns, float32, with sorted indices and no stored zeros. It may have no columns."""
    y: np.ndarray
    """0.0 or 1.0 per row, with both present. All 0 for an unsupervised selector."""
    covariates: np.ndarray
    """Rows by covariates, float64. No columns where none were given."""
    hierarchy: Hierarchy | None
    persons: Persons
    """Draws subsamples and folds that keep each person on one side."""
    background: sparse.csr_array | None = None
    """Other persons' rows by the same columns, as presence and absence, for a selector that `uses_background`."""

    @cached_property
    def binary(self) -> sparse.csr_array:
        """`X` as presence and absence."""
        return self.X if (self.X.data == 1).all() else presence(self.X)

    def require_cases(self, n: int, purpose: str) -> None:
        """Refuse data with fewer than `n` persons on either side of the outcome."""
        if min(self.persons.is_case.sum(), (~self.persons.is_case).sum()) < n:
            raise NotEstimableError(
                f"{purpose} needs at least {n} persons with the outcome and {n} without it. "
                "Widen the cohort or the outcome."
            )


def check_matrix(estimator: BaseEstimator, X: MatrixLike, *, reset: bool, min_columns: int = 0) -> sparse.csr_array:
    """`X` as `TrainingData.X` describes it. With `reset` its width is remembered, else it is compared."""
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float32, ensure_min_features=min_columns)
    X = sparse.csr_array(X)
    if not X.has_canonical_format or not X.data.all():
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


def check_background(estimator: BaseEstimator, background: MatrixLike | None) -> sparse.csr_array | None:
    """Background rows as `TrainingData.background` describes them. None if there are no rows."""
    if background is None or np.shape(background)[:1] == (0,):
        return None
    try:
        return presence(check_matrix(estimator, background, reset=False))
    except (TypeError, ValueError):
        raise InputError(
            f"The background must be a matrix of finite numbers with the {estimator.n_features_in_} columns of X, "
            f"in their order. It has the shape {np.shape(background)}."
        ) from None


def covariate_names(covariates: ArrayLike | None) -> list[Hashable] | None:
    """The column labels of a DataFrame, or the name of a Series. None where the columns only have positions."""
    if not isinstance(covariates, pd.DataFrame | pd.Series):
        return None
    names = pd.DataFrame(covariates).columns.tolist()
    is_only_numbered = names == list(range(len(names)))
    return None if is_only_numbered else names


def in_fitted_order(covariates: ArrayLike | None, fitted_names: list[Hashable] | None) -> Any:
    """The covariates that `fit` saw, picked by name. If either side has no names, they stay as they are."""
    names = covariate_names(covariates)
    if fitted_names is None or names is None or names == fitted_names:
        return covariates
    for name in fitted_names:
        if name not in names:
            raise InputError(
                f"The covariate {name!r} is missing. This estimator was fitted with "
                f"{', '.join(map(repr, fitted_names))}. Pass columns with these names as `covariates=`."
            )
        if names.count(name) > 1 or fitted_names.count(name) > 1:
            raise InputError(f"Several covariates are called {name!r}. Give each column a name of its own.")
    return pd.DataFrame(covariates)[fitted_names]


def check_covariates(covariates: ArrayLike | None, n_rows: int, n_fitted: int | None = None) -> np.ndarray:
    """Covariates as `TrainingData.covariates` describes them, `n_fitted` of them if that is given."""
    try:
        values = np.empty((n_rows, 0)) if covariates is None else np.asarray(covariates, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("Covariates must be numbers. Encode categories as 0/1 columns.") from None
    values = values.reshape(-1, 1) if values.ndim == 1 else values
    if values.ndim != 2 or len(values) != n_rows:
        raise InputError(f"X has {n_rows} rows but the covariates have shape {values.shape}. Give a row for each.")
    if not np.isfinite(values).all():
        raise InputError("The covariates hold missing or infinite values. Fill them in, or drop those rows.")
    if n_fitted is not None and values.shape[1] != n_fitted:
        raise InputError(
            f"This estimator was fitted with {n_fitted} covariates but got {values.shape[1]}. "
            "Pass the same columns as `covariates=`."
        )
    return np.ascontiguousarray(values)


def check_outcome(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The two classes in sorted order, and 1.0 for each row of the second."""
    if y is None:
        raise InputError("This method requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(f"X has {n_rows} rows but y has {len(y)}. Give an outcome for each row.")
    if y.dtype.kind == "f" and np.isnan(y).any():
        raise InputError("y holds NaN. Keep only the rows with a known outcome.")
    classes, coded = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise NotEstimableError("The outcome has only one class, so there is nothing to learn. Widen the cohort.")
    if (kind := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
        raise InputError(f"Only binary classification is supported, but y is {kind}. Code the outcome as 0 or 1.")
    return classes, coded.astype(np.float64)


def training_data(
    X: sparse.csr_array,
    y: np.ndarray,
    covariates: ArrayLike | None,
    hierarchy: Hierarchy | None,
    person_ids: ArrayLike | None,
) -> TrainingData:
    """Check the remaining inputs against an already checked `X` and `y`."""
    n_rows, n_columns = X.shape
    if hierarchy is not None and hierarchy.n_columns != n_columns:
        raise InputError(
            f"X has {n_columns} columns but the hierarchy describes {hierarchy.n_columns}. "
            "After picking columns, pick the same ones with `hierarchy.take(columns)`."
        )
    n_ids = n_rows if person_ids is None else len(np.asarray(person_ids))
    if n_ids != n_rows:
        raise InputError(f"X has {n_rows} rows but there are {n_ids} person ids. Give one for each row.")
    return TrainingData(X, y, check_covariates(covariates, n_rows), hierarchy, Persons(n_rows, y, person_ids))


def supervised_data(
    X: sparse.csr_array, y: Any, covariates: ArrayLike | None, hierarchy: Hierarchy | None, person_ids: ArrayLike | None
) -> tuple[np.ndarray, TrainingData]:
    """The two classes, and the data. Follow-up becomes 0/1 outcomes of repeated rows, each still its person's."""
    if isinstance(y, TimeToEvent):
        if len(y) != X.shape[0]:
            raise InputError(f"X has {X.shape[0]} rows but y has {len(y)}. Give an outcome for each row.")
        everyone = training_data(X, y.y, covariates, hierarchy, person_ids)
        rows = repeated_rows(weights_of(y, X, everyone.covariates), y.y == 1)
        outcomes = y.y[rows].astype(np.int64)
        return supervised_data(X[rows], outcomes, everyone.covariates[rows], hierarchy, everyone.persons.of_row[rows])
    classes, coded = check_outcome(y, X.shape[0])
    return classes, training_data(X, coded, covariates, hierarchy, person_ids)
