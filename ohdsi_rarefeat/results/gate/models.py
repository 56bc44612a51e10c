"""Decides which fitted methods may leave, and sets them up so that they can.

A fitted model can be solved for the counts behind it. So its JSON, its coefficients and its SHAP values stay at the
site, unless the method declares that it blurs those counts. It declares so by having the parameter `min_cell_count`.
"""

import numpy as np
from scipy import sparse
from scipy.stats import mode
from sklearn.base import BaseEstimator

from ohdsi_rarefeat.core.outcomes import smallest_cell
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.features.covariates import OLDEST_AGE, values_at_age

_RAISED_TO_THE_THRESHOLD = ("min_cell_count", "min_persons", "min_leaf_persons")


def protect(method: BaseEstimator, split: Split) -> None:
    """Set whichever protective parameters an unfitted method has. The study file can only make them stricter."""
    parameters = method.get_params(deep=False)
    for name in _RAISED_TO_THE_THRESHOLD:
        if name in parameters:
            method.set_params(**{name: max(split.min_cell_count, parameters[name])})
    if "covariate_caps" in parameters:
        # Rows without an age come from no database. Their covariates are the user's own, on any scale.
        caps = values_at_age(OLDEST_AGE) if "age" in split.dataset.rows else {"age": OLDEST_AGE}
        method.set_params(covariate_caps=[caps.get(name) for name in split.dataset.covariates])


def may_leave(method: BaseEstimator, split: Split) -> bool:
    return split.min_cell_count == 1 or "min_cell_count" in method.get_params(deep=False)


def feature_support(split: Split, features: sparse.csr_array) -> np.ndarray:
    """For each feature, the training persons who have it or who lack it, whichever are fewer but not none."""
    having = split.count_persons(features, split.training)
    return smallest_cell(having, split.outcome.n_persons(split.training) - having)


def covariate_support(split: Split, covariates: np.ndarray) -> np.ndarray:
    """The same for each covariate, which a person "has" if it is not at its commonest value.

    Where the values are many, few persons share even the commonest. That singles nobody out, so it does not count.
    """
    training = covariates[split.training]
    is_unusual = sparse.csr_array(covariates != mode(training, axis=0).mode)
    is_flag = np.array([len(np.unique(values)) <= 2 for values in training.T], dtype=bool)
    return np.where(is_flag, feature_support(split, is_unusual), split.count_persons(is_unusual, split.training))
