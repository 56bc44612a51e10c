"""The check of an aggregator."""

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.plugin import Aggregator
from ohdsi_rarefeat.testing.contract import checking, given, matrix_state, require
from ohdsi_rarefeat.testing.samples import usual_sample


def check_aggregator(aggregator: Aggregator | type[Aggregator]) -> None:
    """Check the shape, determinism, unchanged inputs, and that a value depends only on its row and its sources.

    Parameters
    ----------
    aggregator : subclass or instance of Aggregator

    Raises
    ------
    PluginError
        At the first breach.
    """
    with checking(aggregator, Aggregator) as method:
        X = usual_sample().X
        groups = [np.array(group) for group in ([0, 1, 2], [2, 9], [17])]
        with given("ordinary data"):
            whole = _aggregated(method, X, groups)
        require(np.array_equal(whole, _aggregated(method, X, groups)), "two calls must give one result")
        for rows in (slice(1), slice(100, 150)):
            require(np.allclose(whole[rows], _aggregated(method, X[rows], groups)), "it must learn nothing from rows")
        for column, sources in enumerate(method.sources(groups)):
            alone = presence(X.multiply(np.isin(np.arange(X.shape[1]), sources)))
            require(
                np.allclose(whole[:, column], _aggregated(method, alone, groups)[:, column]),
                "`sources` must list every column that a feature depends on",
            )
        for description, case in {"no groups": (X, []), "no codes": (presence(X * 0), groups)}.items():
            with given(description):
                _aggregated(method, *case)


def _aggregated(aggregator: Aggregator, X: sparse.csr_array, groups: list[np.ndarray]) -> np.ndarray:
    before = matrix_state(X), repr(groups)
    features = aggregator.aggregate(X, groups)
    require(before == (matrix_state(X), repr(groups)), "it must not change its inputs")
    require(sparse.issparse(features), "it must return a sparse array")
    require(features.shape == (X.shape[0], len(aggregator.sources(groups))), "it must give a column per source")
    require(np.isfinite(features.toarray()).all(), "its values must be finite")
    return features.toarray()
