"""The three kinds of method. Each validates its inputs here, so that a subclass holds only its idea.

Parameters follow scikit-learn: `__init__` stores its arguments unchanged. Declaring `_parameter_constraints`
has them checked before a study runs any query. A study sets `random_state` and `n_jobs` where a method has them.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from ohdsi_rarefeat.core import libraries
from ohdsi_rarefeat.core.errors import PluginError
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import MatrixLike
from ohdsi_rarefeat.plugin import display
from ohdsi_rarefeat.plugin.constraints import Constraints, check_constraints
from ohdsi_rarefeat.plugin.training import (
    TrainingData,
    check_background,
    check_covariates,
    check_matrix,
    covariate_names,
    in_fitted_order,
    supervised_data,
    training_data,
)


class Method(BaseEstimator):
    """What selectors, aggregators and models share."""

    plain_name: ClassVar[str] = ""
    """What a report calls it, such as "boosted trees". By default, the name that the study gives it."""
    _parameter_constraints: ClassVar[Constraints] = {}
    needs: ClassVar[tuple[str, ...]] = ()
    """The optional libraries that it imports when it is fitted, such as "torch"."""
    n_covariates_in_: int
    covariate_names_in_: list[Hashable] | None = None

    def check_parameters(self) -> None:
        """Raise `InputError` for a parameter outside its constraints."""
        check_constraints(self)

    def check_new_rows(self, X: MatrixLike, covariates: ArrayLike | None) -> tuple[sparse.csr_array, np.ndarray]:
        """Check rows to score, and bring them into the form that `fit` saw.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The columns that `fit` saw.
        covariates : array-like of shape (n_rows, n_covariates), optional
            Those that `fit` saw. They are matched by name where both have names, and else by position.

        Returns
        -------
        X : csr_array of shape (n_rows, n_features)
        covariates : ndarray of shape (n_rows, n_covariates)
            In the order of `fit`.
        """
        check_is_fitted(self)
        X = check_matrix(self, X, reset=False)
        covariates = in_fitted_order(covariates, self.covariate_names_in_)
        return X, check_covariates(covariates, X.shape[0], self.n_covariates_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Selector(SelectorMixin, Method):
    """The base class of methods that choose groups of columns. A subclass implements `select`.

    A selector that predicts by itself also defines `decision_function(X, covariates=None)`, in log-odds, and passes
    its arguments through `check_new_rows`.

    Attributes
    ----------
    groups_ : list of ndarray of int
        The column indices of each group.
    n_features_in_ : int
        The number of columns of `X` in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` was a DataFrame.
    n_covariates_in_ : int
        The number of covariates in `fit`.
    covariate_names_in_ : list or None
        Their names, if they came in a DataFrame or a named Series.
    group_names_ : sequence of str, optional
        A name per group. This and the following attributes are there only if `select` sets them.
    group_directions_ : array-like of shape (n_groups,), optional
        +1 for a group that raises the risk, -1 for one that lowers it.
    group_stability_ : array-like of shape (n_groups,), optional
        How steadily each group is chosen, from 0 to 1.
    selection_frequency_ : ndarray of shape (n_features,), optional
        The share of resamples that chose each column.
    coselection_frequency_ : sparse array of shape (n_features, n_features), optional
        The share of resamples that chose both of two columns.
    converged_ : bool, optional
        False if a solver stopped early.
    notes_ : list of str, optional
        Sentences for the report. They must hold no counts of persons.

    Examples
    --------
    >>> class Commonest(Selector):
    ...     def select(self, data):
    ...         return [data.binary.sum(axis=0).argmax()]
    >>> Commonest().fit([[0, 1], [1, 1]], [0, 1]).get_support().tolist()
    [False, True]
    """

    supervised: ClassVar[bool] = True
    keeps_duplicates: ClassVar[bool] = False
    """Whether a study passes on columns that equal another on the training rows, because their place in the
    hierarchy matters."""
    keeps_every_code: ClassVar[bool] = False
    """True for a baseline that selects nothing. A study then does not list its codes."""
    is_baseline: ClassVar[bool] = False
    """True for a usual method that others must beat. A report shows it beside the primary analysis."""
    groups_are_given: ClassVar[bool] = False
    """True if `group_expressions_` and `group_names_` come from the parameters alone. They tell nothing of the data,
    so a study shares them whole."""
    uses_background: ClassVar[bool] = False
    """Whether the selector learns from rows without an outcome. A study draws them only for those that do."""
    most_rows: ClassVar[int | None] = None
    """Of more training rows than this, a study passes on a random sample."""

    def select(self, data: TrainingData) -> Iterable[Any]:
        """Choose the groups. `fit` calls this.

        Parameters
        ----------
        data : TrainingData
            The validated inputs.

        Returns
        -------
        iterable
            The groups: each a column index, or a sequence of them.
        """
        raise NotImplementedError

    def fit(
        self,
        X: MatrixLike,
        y: Any = None,
        *,
        covariates: ArrayLike | None = None,
        hierarchy: Hierarchy | None = None,
        person_ids: ArrayLike | None = None,
        background: MatrixLike | None = None,
    ) -> Self:
        """Choose groups of the columns of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            A column per code, non-zero where the row has it.
        y : array-like of shape (n_rows,) or TimeToEvent, optional
            The outcome, in two classes, of which the larger marks a case. An unsupervised selector ignores it.
        covariates : array-like of shape (n_rows, n_covariates), optional
            Numbers to adjust for, such as age. The names of a DataFrame's columns are remembered.
        hierarchy : Hierarchy, optional
            The codes of the columns, and their ancestors.
        person_ids : array-like of shape (n_rows,), optional
            Whose row each is, so that resampling keeps a person's rows together. By default a row is a person.
        background : {array-like, sparse matrix} of shape (n_other_rows, n_features), optional
            The same columns for other persons, without an outcome. They show which codes go together. Leave out
            the persons on whom you will test. A selector ignores them unless its `uses_background` is true.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If a parameter is out of range, or the inputs do not fit together.
        NotEstimableError
            If the data is too small or too uniform for the method.
        """
        self.check_parameters()
        libraries.require(self.needs, type(self).__name__)
        X = check_matrix(self, X, reset=True, min_columns=1)
        if self.supervised:
            data = supervised_data(X, y, covariates, hierarchy, person_ids)[1]
        else:
            data = training_data(X, np.zeros(X.shape[0]), covariates, hierarchy, person_ids)
        if self.uses_background:
            data = replace(data, background=check_background(self, background))
        self.n_covariates_in_ = data.covariates.shape[1]
        self.covariate_names_in_ = covariate_names(covariates)
        self.groups_ = [self._checked(group) for group in self.select(data)]
        self._nodes = None if hierarchy is None else hierarchy.nodes
        return self

    def groups_table(self) -> pd.DataFrame:
        """Describe the groups.

        Codes and names come from the hierarchy that `fit` was given, or else from the columns of a DataFrame.

        Returns
        -------
        DataFrame
            A row per group: its name, size and codes, and its direction and stability if the method gives them.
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
    """The base class of methods that turn groups of columns into a model's features. A subclass implements `aggregate`.

    An aggregator learns nothing, so it has no `fit`: a row's features depend on that row alone.
    """

    def aggregate(self, X: MatrixLike, groups: Sequence[np.ndarray]) -> sparse.csr_array:
        """Compute the features.

        Parameters
        ----------
        X : sparse matrix of shape (n_rows, n_columns)
            The codes.
        groups : sequence of ndarray of int
            The column indices of each group, as in a selector's `groups_`.

        Returns
        -------
        csr_array of shape (n_rows, n_features)
            A column for each entry of `sources(groups)`.
        """
        raise NotImplementedError

    def sources(self, groups: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Say where each feature comes from. Override this unless there is one feature per group.

        Parameters
        ----------
        groups : sequence of ndarray of int
            As for `aggregate`.

        Returns
        -------
        list of ndarray of int
            For each feature, the columns of `X` that it depends on.
        """
        return list(groups)


class Model(ClassifierMixin, Method):
    """The base class of methods that predict a binary outcome. A subclass implements `train` and `log_odds`.

    Either the features or the covariates may have no columns. A model may also define
    `shap_values(X, covariates=None)`: an array of shape (n_rows, n_features + n_covariates), in log-odds.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The outcome's two values in sorted order. The second marks a case.
    n_features_in_ : int
        The number of columns of `X` in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` was a DataFrame.
    n_covariates_in_ : int
        The number of covariates in `fit`.
    covariate_names_in_ : list or None
        Their names, if they came in a DataFrame or a named Series.
    coef_ : ndarray of shape (n_features + n_covariates,), optional
        A linear model's coefficients. This and the following attributes are there only if `train` sets them.
    intercept_ : float, optional
        A linear model's intercept.
    converged_ : bool, optional
        False if a solver stopped early.
    notes_ : list of str, optional
        Sentences for the report. They must hold no counts of persons.
    """

    def train(self, data: TrainingData) -> None:
        """Learn, and keep the result in attributes whose names end in an underscore. `fit` calls this.

        Parameters
        ----------
        data : TrainingData
            The validated inputs. It has no hierarchy.
        """
        raise NotImplementedError

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        """Score validated rows. `decision_function` calls this.

        Parameters
        ----------
        X : csr_array of shape (n_rows, n_features)
            The features.
        covariates : ndarray of shape (n_rows, n_covariates)
            The covariates, in the order of training.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's risk as log-odds, corrected for any weighting or upsampling in training.
        """
        raise NotImplementedError

    def fit(
        self, X: MatrixLike, y: Any, *, covariates: ArrayLike | None = None, person_ids: ArrayLike | None = None
    ) -> Self:
        """Learn to predict `y`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The features: codes, or what an aggregator made of them.
        y : array-like of shape (n_rows,) or TimeToEvent
            The outcome, in two classes, of which the larger marks a case.
        covariates : array-like of shape (n_rows, n_covariates), optional
            Numbers to adjust for, such as age. The names of a DataFrame's columns are remembered.
        person_ids : array-like of shape (n_rows,), optional
            Whose row each is, so that resampling keeps a person's rows together. By default a row is a person.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If a parameter is out of range, or the inputs do not fit together.
        NotEstimableError
            If the data is too small or too uniform for the method.
        """
        self.check_parameters()
        libraries.require(self.needs, type(self).__name__)
        X = check_matrix(self, X, reset=True, min_columns=0 if covariates is not None else 1)
        self.classes_, data = supervised_data(X, y, covariates, None, person_ids)
        self.n_covariates_in_ = data.covariates.shape[1]
        self.covariate_names_in_ = covariate_names(covariates)
        self.train(data)
        return self

    def decision_function(self, X: MatrixLike, covariates: ArrayLike | None = None) -> np.ndarray:
        """Give each row's risk as log-odds.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The columns that `fit` saw.
        covariates : array-like of shape (n_rows, n_covariates), optional
            Those that `fit` saw. They are matched by name where both have names, and else by position.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.log_odds(*self.check_new_rows(X, covariates))

    def predict_proba(self, X: MatrixLike, covariates: ArrayLike | None = None) -> np.ndarray:
        """Give the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The columns that `fit` saw.
        covariates : array-like of shape (n_rows, n_covariates), optional
            Those that `fit` saw. They are matched by name where both have names, and else by position.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            A column per entry of `classes_`, so the second is the risk.
        """
        risk = expit(self.decision_function(X, covariates))
        return np.column_stack([1 - risk, risk])

    def predict(self, X: MatrixLike, covariates: ArrayLike | None = None) -> np.ndarray:
        """Give each row's likelier class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The columns that `fit` saw.
        covariates : array-like of shape (n_rows, n_covariates), optional
            Those that `fit` saw. They are matched by name where both have names, and else by position.

        Returns
        -------
        ndarray of shape (n_rows,)
            Values of `classes_`: the second where the risk is above one half.
        """
        is_case = self.decision_function(X, covariates) > 0
        return self.classes_[is_case.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
