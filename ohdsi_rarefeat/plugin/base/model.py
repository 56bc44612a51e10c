"""The base class of models."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from ohdsi_rarefeat.core import libraries
from ohdsi_rarefeat.core.matrices import MatrixLike
from ohdsi_rarefeat.plugin.base.method import Method
from ohdsi_rarefeat.plugin.training import TrainingData, check_matrix, covariate_names, supervised_data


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
