"""One matrix of codes with everything that describes its rows and columns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.hierarchy import Hierarchy


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Patient-level data, ready for a selector."""

    X: sparse.csr_array
    """Rows by codes, binary."""
    rows: pd.DataFrame
    """A row per matrix row: person_id, index_date, outcome (missing where unknown) and age."""
    covariates: pd.DataFrame
    """A row per matrix row. Models use every column and never penalise one."""
    hierarchy: Hierarchy
    counts: dict[str, int] = field(default_factory=dict)
    """How the database's rows were coded, by description."""

    @property
    def features(self) -> pd.DataFrame:
        """A row per column: vocabulary, code, name, concept_id, window."""
        return self.hierarchy.nodes.iloc[: self.hierarchy.n_columns]

    @property
    def y(self) -> np.ndarray:
        """The outcome as 0 or 1; as floats with NaN if some rows have none."""
        outcome = self.rows.outcome
        return outcome.to_numpy(np.float64, na_value=np.nan) if outcome.hasnans else outcome.to_numpy(np.int64)

    def take_rows(self, rows: Any) -> Dataset:
        """The rows that a mask or a list of positions picks."""
        rows = np.arange(self.X.shape[0])[rows]
        return replace(
            self,
            X=self.X[rows],
            rows=self.rows.iloc[rows].reset_index(drop=True),
            covariates=self.covariates.iloc[rows].reset_index(drop=True),
        )

    def take_columns(self, columns: Any) -> Dataset:
        """The columns that a mask or a list of positions picks."""
        columns = np.arange(self.X.shape[1])[columns]
        return replace(self, X=self.X[:, columns], hierarchy=self.hierarchy.take(columns))

    def with_ancestors(self) -> Dataset:
        """The same rows with a column for every ancestor."""
        X, hierarchy = self.hierarchy.expand(self.X)
        return replace(self, X=X, hierarchy=hierarchy)

    def __repr__(self) -> str:
        return (
            f"Dataset({self.X.shape[0]:,} rows of {self.rows.person_id.nunique():,} persons, "
            f"{self.X.shape[1]:,} codes, {self.covariates.shape[1]} covariates, "
            f"{int(self.rows.outcome.sum()):,} cases)"
        )
