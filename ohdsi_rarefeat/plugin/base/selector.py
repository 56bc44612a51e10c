"""The base class of selectors."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from ohdsi_rarefeat.core import libraries
from ohdsi_rarefeat.core.errors import PluginError
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import MatrixLike
from ohdsi_rarefeat.plugin import display
from ohdsi_rarefeat.plugin.base.method import Method
from ohdsi_rarefeat.plugin.training import (
    TrainingData,
    check_background,
    check_matrix,
    covariate_names,
    supervised_data,
    training_data,
)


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
