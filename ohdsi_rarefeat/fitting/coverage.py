"""How much of a saved model a site's data can express."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import column_counts, group_matrix
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.plugin.offers import Linear

MOST_EMPTY_FEATURES = 0.5


@dataclass(frozen=True, eq=False)
class Coverage:
    """Which of a model's codes enough persons have. It tells no more than that, so all of it may be shared.

    Attributes
    ----------
    model : SavedModel
    is_found : ndarray of shape (n_codes,)
        Whether at least the minimum cell count of persons have the code, or an equivalent.
    is_found_directly : ndarray of shape (n_codes,)
        The same without translation.
    """

    model: SavedModel
    is_found: np.ndarray
    is_found_directly: np.ndarray

    @classmethod
    def of(cls, model: SavedModel, X: sparse.csr_array, split: Split, rows: np.ndarray) -> Coverage:
        """Among the masked `rows` of a split, for which `X` is the model's `code_matrix`."""
        untranslated = model.untranslated_matrix(split.view(model.file.with_ancestors))
        k = split.min_cell_count
        return cls(model, split.count_persons(X, rows) >= k, split.count_persons(untranslated, rows) >= k)

    @property
    def is_missing(self) -> np.ndarray:
        """A mask of the codes that the model uses and too few persons have."""
        return self.model.in_use & ~self.is_found

    @property
    def weights(self) -> np.ndarray:
        """Each code's share of the model. A feature counts by the size of its coefficient, and its codes share that."""
        model = self.model
        n_features = len(model.inputs.sources)
        estimator = model.estimator
        sizes = np.abs(estimator.coef_[:n_features]) if isinstance(estimator, Linear) else np.ones(n_features)
        members = group_matrix(model.inputs.sources, len(self.is_found))
        weights = members @ (sizes / np.maximum(members.sum(axis=0), 1))
        return weights / weights.sum() if weights.any() else weights

    def summary(self) -> dict[str, float | None]:
        """The columns of the table external_validation. A model without codes has no shares."""
        weights = self.weights
        return {
            "n_codes": int(self.model.in_use.sum()),
            "n_missing_codes": int(self.is_missing.sum()),
            "n_empty_features": n_empty_features(self.model, self.is_missing),
            "share_expressed": round(float(weights @ self.is_found), 2) if weights.any() else None,
            "share_direct": round(float(weights @ self.is_found_directly), 2) if weights.any() else None,
        }


def n_empty_features(model: SavedModel, is_missing: np.ndarray) -> int:
    """The features with an effect whose codes are all missing."""
    members = group_matrix(model.inputs.sources, len(is_missing)).T
    return int((model.has_effect & (members @ ~is_missing == 0)).sum())


def can_test(model: SavedModel, X: sparse.csr_array) -> bool:
    """Whether some row of a `code_matrix` has a code of at least half of the model's features."""
    is_absent = column_counts(X) == 0
    return bool(n_empty_features(model, is_absent) <= MOST_EMPTY_FEATURES * model.has_effect.sum())
