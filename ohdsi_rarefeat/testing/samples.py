"""The small data sets on which plugins are tried."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.plugin import Model, Selector
from ohdsi_rarefeat.testing.contract import matrix_state

CODES = [f"{category}.{n}" for category in ("E11", "F32", "I25", "I50", "J44", "N18") for n in range(5)]

Fittable = TypeVar("Fittable", Selector, Model)


@dataclass(frozen=True)
class Sample:
    X: sparse.csr_array
    y: np.ndarray
    covariates: np.ndarray
    hierarchy: Hierarchy | None

    def fit(self, method: Fittable) -> Fittable:
        person_ids = np.arange(len(self.y)) // 2
        if isinstance(method, Selector):
            return method.fit(
                self.X, self.y, covariates=self.covariates, person_ids=person_ids, hierarchy=self.hierarchy
            )
        return method.fit(self.X, self.y, covariates=self.covariates, person_ids=person_ids)

    def head(self, n: int) -> "Sample":
        """The first `n` rows, with half of them cases."""
        return replace(self, X=self.X[:n], y=(np.arange(n) < n // 2) * 1.0, covariates=self.covariates[:n])

    def state(self) -> tuple[object, ...]:
        tree = self.hierarchy and (self.hierarchy.nodes.to_csv(), matrix_state(self.hierarchy.parents))
        return matrix_state(self.X), self.y.tobytes(), self.covariates.tobytes(), tree


def usual_sample(seed: int = 0, n_rows: int = 400) -> Sample:
    """Codes that come in families, of which the first raises the risk. About one row in six is a case."""
    rng = np.random.default_rng(seed)
    families = rng.random((n_rows, 6)) < 0.15
    X = rng.random((n_rows, len(CODES))) < np.where(np.repeat(families, 5, axis=1), 0.6, 0.02)
    covariates = np.column_stack([rng.normal(size=n_rows), rng.random(n_rows) < 0.5])
    y = rng.random(n_rows) < expit(3.5 * families[:, 0] + 0.5 * covariates[:, 0] - 2.7)
    return Sample(presence(X), y * 1.0, covariates, Hierarchy.from_codes(CODES, "ICD10"))


def awkward_samples() -> dict[str, Sample]:
    usual = usual_sample().head(60)
    return {
        "two rows": usual.head(2),
        "eight rows": usual.head(8),
        "one case": replace(usual, y=np.eye(60)[0]),
        "one column": replace(usual, X=usual.X[:, :1], hierarchy=Hierarchy.from_codes(CODES[:1], "ICD10")),
        "no codes": replace(usual, X=presence(usual.X * 0)),
        "every code in every row": replace(usual, X=presence(np.ones(usual.X.shape))),
        "equal columns": replace(usual, X=usual.X[:, np.arange(len(CODES)) % 2]),
        "constant covariates": replace(usual, covariates=np.ones((60, 2))),
    }
