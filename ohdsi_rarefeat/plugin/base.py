"""The three kinds of method. Each validates its inputs here, so that a subclass holds only its idea.

Parameters follow scikit-learn: `__init__` stores its arguments unchanged. Declaring `_parameter_constraints`
has them checked before a study runs any query. A study sets `random_state` and `n_jobs` where a method has them.
"""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils._param_validation import InvalidParameterError
from sklearn.utils.validation import check_is_fitted

from ohdsi_rarefeat.core.errors import InputError, PluginError
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.plugin import display
from ohdsi_rarefeat.plugin.training import (
    TrainingData,
    check_covariates,
    check_matrix,
    check_outcome,
    training_data,
)


class Method(BaseEstimator):
    """What selectors, aggregators and models share."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {}
    n_covariates_in_: int

    def check_parameters(self) -> None:
        """Raise `InputError` for a parameter outside its constraints."""
        try:
            self._validate_params()
        except InvalidParameterError as error:
            raise InputError(str(error)) from None

    def check_new_rows(self, X: Any, covariates: Any) -> tuple[sparse.csr_array, np.ndarray]:
        """Rows to score, in the form and with the widths that `fit` saw."""
        check_is_fitted(self)
        X = check_matrix(self, X, reset=False)
        return X, check_covariates(covariates, X.shape[0], self.n_covariates_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Selector(SelectorMixin, Method):
    """Chooses groups of columns. Implement `select`.

    A fitted selector has `groups_`, a list of arrays of column indices. `select` may also set any of:

    - `group_names_`, `group_directions_` (+1 raises the risk, -1 lowers it), `group_stability_` (0 to 1): one
      entry per group;
    - `selection_frequency_` (per column) and `coselection_frequency_` (sparse, columns by columns);
    - `converged_`, and `notes_`: sentences for the report, which must hold no counts of persons.

    A selector that predicts by itself also defines `decision_function(X, covariates=None)`, in log-odds.
    """

    supervised: ClassVar[bool] = True
    keeps_duplicates: ClassVar[bool] = False
    """Whether a study passes on columns that equal another on the training rows, because their place in the
    hierarchy matters."""
    keeps_every_code: ClassVar[bool] = False
    """True for a baseline that selects nothing. A study then does not list its codes."""

    def select(self, data: TrainingData) -> Iterable[Any]:
        """Return the groups: each a column index, or a sequence of them."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        covariates: Any = None,
        hierarchy: Hierarchy | None = None,
        person_ids: Any = None,
    ) -> Self:
        self.check_parameters()
        X = check_matrix(self, X, reset=True, min_columns=1)
        y = check_outcome(y, X.shape[0])[1] if self.supervised else np.zeros(X.shape[0])
        data = training_data(X, y, covariates, hierarchy, person_ids)
        self.n_covariates_in_ = data.covariates.shape[1]
        self.groups_ = [self._checked(group) for group in self.select(data)]
        self._nodes = None if hierarchy is None else hierarchy.nodes
        return self

    def groups_table(self) -> pd.DataFrame:
        """A row per group: its name, size and codes, and its direction and stability if the method gives them.

        Codes and names come from the hierarchy that `fit` was given, or else from the columns of a DataFrame.
        """
        check_is_fitted(self, "groups_")
        return display.groups_table(self, getattr(self, "_nodes", None))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return display.notebook_views(self) if hasattr(self, "groups_") else super()._repr_mimebundle_(**options)

    def _checked(self, group: Any) -> np.ndarray:
        members = np.atleast_1d(group)
        if not (
            members.size and members.dtype.kind in "iu" and 0 <= members.min() <= members.max() < self.n_features_in_
        ):
            raise PluginError(
                f"{type(self).__name__}.select must return groups that each hold one or more column indices "
                f"from 0 to {self.n_features_in_ - 1}."
            )
        return members.astype(np.int64)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "groups_")
        mask = np.zeros(self.n_features_in_, dtype=bool)
        for group in self.groups_:
            mask[group] = True
        return mask

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.supervised
        if self.supervised:  # scikit-learn's checks read this to know that y must be binary
            tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


class Aggregator(Method):
    """Turns groups of columns into the features that a model sees. It learns nothing."""

    def aggregate(self, X: Any, groups: Sequence[np.ndarray]) -> sparse.csr_array:
        """A matrix with the rows of `X` and a column for each entry of `sources(groups)`."""
        raise NotImplementedError

    def sources(self, groups: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The columns of `X` behind each output column."""
        return list(groups)


class Model(ClassifierMixin, Method):
    """Predicts a binary outcome from features and covariates. Implement `train` and `log_odds`.

    Either the features or the covariates may have no columns. `train` may set `converged_` and `notes_`, as a
    selector may. A model may also define `shap_values(X, covariates=None)`: a rows-by-inputs array in log-odds,
    features first, then covariates. A linear model has `coef_` in that order, and `intercept_`.
    """

    def train(self, data: TrainingData) -> None:
        raise NotImplementedError

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        """Each row's risk as log-odds, corrected for any weighting or upsampling in training."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, *, covariates: Any = None, person_ids: Any = None) -> Self:
        self.check_parameters()
        X = check_matrix(self, X, reset=True, min_columns=0 if covariates is not None else 1)
        self.classes_, y = check_outcome(y, X.shape[0])
        data = training_data(X, y, covariates, None, person_ids)
        self.n_covariates_in_ = data.covariates.shape[1]
        self.train(data)
        return self

    def decision_function(self, X: Any, covariates: Any = None) -> np.ndarray:
        return self.log_odds(*self.check_new_rows(X, covariates))

    def predict_proba(self, X: Any, covariates: Any = None) -> np.ndarray:
        risk = expit(self.decision_function(X, covariates))
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Any, covariates: Any = None) -> np.ndarray:
        is_case = self.decision_function(X, covariates) > 0
        return self.classes_[is_case.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
