"""What a method may offer beyond its base class. A study uses an offer if it is there, and never a method's name."""

from collections.abc import Mapping
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.errors import PluginError

UNLISTED_GROUPS = "Groups that too few training persons have are not listed."
GROUP_STATISTICS = {
    "direction": "group_directions_",
    "stability": "group_stability_",
    "points": "group_points_",
    "confirmed": "group_confirmed_",
}
"""The selector's attribute that holds each statistic of its groups, by the statistic's name in the results."""


@runtime_checkable
class Predicts(Protocol):
    def decision_function(self, X: sparse.csr_array, covariates: np.ndarray | None = None) -> np.ndarray:
        """Each row's risk as log-odds."""


@runtime_checkable
class Linear(Protocol):
    coef_: np.ndarray
    """One for each feature, then one for each covariate."""
    intercept_: float


@runtime_checkable
class Saveable(Protocol):
    def to_json(self) -> dict[str, Any]:
        """The fitted model, without any row of its training data."""


@runtime_checkable
class Loadable(Protocol):
    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """A model that scores as the one that wrote the document."""


@runtime_checkable
class HasShapValues(Protocol):
    def shap_values(self, X: sparse.csr_array, covariates: np.ndarray | None = None) -> np.ndarray:
        """Rows by inputs, in log-odds: the features first, then the covariates."""


@runtime_checkable
class HasThreshold(Protocol):
    threshold_: float
    """The log-odds at which to flag a row."""


@runtime_checkable
class DeclaresMemory(Protocol):
    def working_bytes(self, n_rows: int, n_columns: int) -> int:
        """The memory that one fit needs."""


def per_group(selector: Any, attribute: str) -> list[Any] | None:
    """A fitted selector's optional attribute with one entry for each group."""
    values = getattr(selector, attribute, None)
    if values is None:
        return None
    if np.shape(np.asarray(values, dtype=object)) != (len(selector.groups_),):
        raise PluginError(f"{attribute} must have one entry for each group.")
    return list(values)


def group_statistics(selector: Any) -> Mapping[str, list[Any]]:
    """The statistics that a fitted selector gives, each with one value for each group."""
    offered = {name: per_group(selector, attribute) for name, attribute in GROUP_STATISTICS.items()}
    return {name: values for name, values in offered.items() if values is not None}


def notes_of(method: object) -> list[str]:
    return [str(note) for note in getattr(method, "notes_", [])]


def checked_scores(method: Predicts, X: sparse.csr_array, covariates: np.ndarray | None) -> np.ndarray:
    """`decision_function`, which must give a finite number for each row."""
    if X.shape[0] == 0:
        return np.empty(0)
    scores = np.asarray(method.decision_function(X, covariates=covariates), dtype=np.float64)
    if scores.shape != (X.shape[0],) or not np.isfinite(scores).all():
        raise PluginError(f"{type(method).__name__} must give one finite log-odds for each row.")
    return scores
