"""The base class of aggregators."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import MatrixLike
from ohdsi_rarefeat.plugin.base.method import Method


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
