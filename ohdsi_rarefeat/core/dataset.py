"""One matrix of codes with everything that describes its rows and columns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.long_format import ByPerson, Layout, read_background, read_long
from ohdsi_rarefeat.core.matrices import Picks, presence
from ohdsi_rarefeat.core.measured import Measured, learned_stand_in, recorded_values


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Patient-level data, ready for a selector. `extract` and `from_long` make one.

    Attributes
    ----------
    X : csr_array of shape (n_rows, n_codes)
        Binary.
    rows : DataFrame of n_rows rows
        person_id, index_date, outcome (missing where unknown) and age. A study with censoring adds `time`, in days,
        and `event`: 0 for none, 1 for the outcome and 2 for a competing event.
    covariates : DataFrame of n_rows rows
        Models use every column and never penalise one.
    hierarchy : Hierarchy
        The codes of the columns, and their ancestors.
    counts : dict
        How the database's rows were coded, by description.
    background : csr_array of shape (n_other_rows, n_codes), optional
        Binary rows of persons who are not in `rows`. They have no outcome and are never scored.
    measured : dict
        The covariates that are measured values, each with its unit. They hold NaN until `with_stand_ins` fills them.
    features : DataFrame of n_codes rows
        The columns' nodes in `hierarchy`.
    y : ndarray of shape (n_rows,)
        The outcome as 0 or 1, or NaN where it is unknown.
    """

    X: sparse.csr_array
    rows: pd.DataFrame
    covariates: pd.DataFrame
    hierarchy: Hierarchy
    counts: dict[str, int] = field(default_factory=dict)
    background: sparse.csr_array | None = None
    measured: dict[str, Measured] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.background is None:
            return
        if np.shape(self.background)[1:] != self.X.shape[1:]:
            raise InputError(
                f"The background has the shape {np.shape(self.background)}. "
                f"Give it the {self.X.shape[1]} columns of X, in their order."
            )
        if not isinstance(self.background, sparse.csr_array):
            object.__setattr__(self, "background", presence(self.background))

    @classmethod
    def from_long(
        cls,
        frame: pd.DataFrame,
        *,
        id_column: str | None = None,
        code_column: str = "code",
        vocabulary: str | None = None,
        outcomes: ByPerson = None,
        covariates: ByPerson = None,
        parents: pd.DataFrame | None = None,
        background: pd.DataFrame | None = None,
    ) -> Dataset:
        """A data set from a frame with a row for each code of each person.

        Parameters
        ----------
        frame : DataFrame
            Person ids and codes. Spellings of one code share a column, and a dagger-asterisk pair sets two.
        id_column : str, optional
            The column of ids. By default `person_id`, or else `id`.
        code_column : str, default "code"
            The column of codes. Read it as text, so that no zero is lost.
        vocabulary : str, optional
            The vocabulary of every code. By default the frame's `vocabulary` column, if it has one.
        outcomes : Series, DataFrame or dict, optional
            0 or 1 for each person, indexed by id or with the id column. An unknown outcome is empty.
        covariates : Series or DataFrame, optional
            Numbers for each person, indexed by id or with the id column.
        parents : DataFrame, optional
            Your own links between codes, with the columns vocabulary, code, parent and, optionally, name.
            `Hierarchy.from_codes` gives the rules.
        background : DataFrame, optional
            The codes of other persons, laid out as `frame` is. Some selectors learn from them which codes go together.
            A code that `frame` lacks is left out.

        Returns
        -------
        Dataset
            A row for each person in `frame`, `outcomes` or `covariates`, in order of id. A person without codes has a
            row of zeros. The columns are in order of vocabulary and code. `rows` has only person_id and outcome.

        Examples
        --------
        >>> frame = pd.DataFrame({"id": [7, 7, 8], "code": ["I25.1", "E119", "i251"]})
        >>> data = Dataset.from_long(frame, vocabulary="ICD10", outcomes={7: 1, 8: 0, 9: 0})
        >>> data.features.code.tolist(), data.X.toarray().tolist()
        (['E11.9', 'I25.1'], [[1.0, 1.0], [0.0, 1.0], [0.0, 0.0]])
        """
        layout = Layout.of(frame, id_column, code_column, vocabulary)
        X, rows, known, hierarchy = read_long(frame, layout, outcomes, covariates, parents)
        others = None if background is None else read_background(background, layout, rows.person_id, hierarchy)
        return cls(X, rows, known, hierarchy, background=others)

    @property
    def features(self) -> pd.DataFrame:
        """A row per column: vocabulary, code, name, concept_id, window."""
        return self.hierarchy.nodes.iloc[: self.hierarchy.n_columns]

    @property
    def y(self) -> np.ndarray:
        """The outcome as 0 or 1; as floats with NaN if some rows have none."""
        outcome = self.rows.outcome
        return outcome.to_numpy(np.float64, na_value=np.nan) if outcome.hasnans else outcome.to_numpy(np.int64)

    def take_rows(self, rows: Picks) -> Dataset:
        """A data set of some of the rows.

        Parameters
        ----------
        rows : array-like of int or bool
            Their positions, or a mask.

        Returns
        -------
        Dataset
            With every column, and the same background.
        """
        rows = np.arange(self.X.shape[0])[rows]
        return replace(
            self,
            X=self.X[rows],
            rows=self.rows.iloc[rows].reset_index(drop=True),
            covariates=self.covariates.iloc[rows].reset_index(drop=True),
        )

    def with_stand_ins(self, training: ArrayLike, min_persons: int = 1) -> Dataset:
        """The data set with a stand-in for each measured value that is missing.

        Parameters
        ----------
        training : array-like of shape (n_rows,)
            A mask of the rows to learn from. The stand-in is the rounded mean of the middle half of their persons'
            values.
        min_persons : int, default 1
            If it would rest on fewer persons, the stand-in is 0.

        Returns
        -------
        Dataset
            The same rows, with no NaN in the covariates. `measured` has the stand-ins.
        """
        rows = np.asarray(training)
        covariates = self.covariates.copy()
        measured = {}
        for name, about in self.measured.items():
            values = recorded_values(covariates, name)
            stand_in = learned_stand_in(values.to_numpy()[rows], self.rows.person_id.to_numpy()[rows], min_persons)
            covariates[name] = values.fillna(stand_in)
            measured[name] = replace(about, stand_in=stand_in)
        return replace(self, covariates=covariates, measured=measured)

    def take_columns(self, columns: Picks) -> Dataset:
        """A data set of some of the columns.

        Parameters
        ----------
        columns : array-like of int or bool
            Their positions, or a mask.

        Returns
        -------
        Dataset
            With every row, and the hierarchy of those columns.
        """
        columns = np.arange(self.X.shape[1])[columns]
        background = None if self.background is None else self.background[:, columns]
        return replace(self, X=self.X[:, columns], hierarchy=self.hierarchy.take(columns), background=background)

    def with_ancestors(self) -> Dataset:
        """The same rows with a column for every ancestor.

        Returns
        -------
        Dataset
            The present columns keep their places. An ancestor is set where a row has any code under it.
        """
        X, hierarchy = self.hierarchy.expand(self.X)
        background = None if self.background is None else self.hierarchy.expand(self.background)[0]
        return replace(self, X=X, hierarchy=hierarchy, background=background)

    def __repr__(self) -> str:
        background = "" if self.background is None else f", {self.background.shape[0]:,} background rows"
        return (
            f"Dataset({self.X.shape[0]:,} rows of {self.rows.person_id.nunique():,} persons, "
            f"{self.X.shape[1]:,} codes, {self.covariates.shape[1]} covariates, "
            f"{int(self.rows.outcome.sum()):,} cases{background})"
        )
