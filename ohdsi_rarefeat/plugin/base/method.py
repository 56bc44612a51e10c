"""What every selector, aggregator and model has: parameters, and the check of new rows."""

from collections.abc import Hashable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ohdsi_rarefeat.core.matrices import MatrixLike
from ohdsi_rarefeat.plugin.constraints import Constraints, check_constraints
from ohdsi_rarefeat.plugin.training import (
    check_covariates,
    check_matrix,
    in_fitted_order,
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
