"""A selector's own prediction, in the one form that any site can score without the selector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat
from scipy import sparse

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.settings import Settings

Coefficients = Annotated[list[FiniteFloat], Field(fail_fast=True)]


class _Document(Settings):
    intercept: FiniteFloat
    features: Coefficients
    covariates: Coefficients
    log_odds_per_point: FiniteFloat | None = None
    is_sparse: bool = False


@dataclass(frozen=True, eq=False)
class LinearScore:
    """Log-odds that add an effect for each group that a row has, and one for each covariate."""

    intercept_: float
    coef_: np.ndarray
    """The groups', then the covariates'."""
    n_groups: int
    log_odds_per_point: float | None = None
    """Set if each group's effect is a whole number of points."""
    is_sparse: bool = False
    """Whether its selector found that a few groups hold all the signal."""

    def decision_function(self, X: sparse.csr_array, covariates: Any = None) -> np.ndarray:
        of_groups, of_covariates = np.split(self.coef_, [self.n_groups])
        if X.shape[1] != len(of_groups) or covariates.shape[1] != len(of_covariates):
            raise InputError("The coefficients do not fit the groups and the covariates.")
        return self.intercept_ + X @ of_groups + covariates @ of_covariates

    def to_json(self) -> dict[str, Any]:
        document = _Document(
            intercept=self.intercept_,
            features=self.coef_[: self.n_groups].tolist(),
            covariates=self.coef_[self.n_groups :].tolist(),
            log_odds_per_point=self.log_odds_per_point,
            is_sparse=self.is_sparse,
        )
        return document.model_dump()

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> LinearScore:
        try:
            read = _Document.model_validate(document)
        except ValueError:
            raise InputError("Its coefficients are damaged. Get a fresh copy from its run.") from None
        coefficients = np.array([*read.features, *read.covariates], dtype=np.float64)
        return cls(read.intercept, coefficients, len(read.features), read.log_odds_per_point, read.is_sparse)
