"""One data set, divided into training and validation persons."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.matrices import binary_product, column_counts, from_pairs, presence
from ohdsi_rarefeat.core.outcomes import Outcome


@dataclass(frozen=True, eq=False)
class Split:
    """Everything that one fit may see, and the rows that it must not learn from. All of it is patient-level."""

    dataset: Dataset
    outcome: Outcome
    held_out: np.ndarray
    """A mask over the rows."""
    seed: int = 0
    """The `random_state` of every method."""
    min_cell_count: int = 1
    is_fold: bool = False
    """Whether it belongs to the cross-validation, from which only mean performance is kept."""
    horizon: int | None = None
    """The last day at risk, if follow-up is censored. `outcome` then has weights."""
    obstacle: str = ""
    """Why no outcome can be used, if that is so."""
    _views: dict[bool, Dataset] = field(default_factory=dict)
    """Filled on demand. Copies made with `dataclasses.replace` share it."""

    @classmethod
    def of(cls, dataset: Dataset, held_out: np.ndarray, *, seed: int = 0, min_cell_count: int = 1) -> Split:
        persons = np.unique(dataset.rows.person_id.to_numpy(), return_inverse=True)[1]
        return cls(dataset, Outcome(dataset.y.astype(np.float64), persons), held_out, seed, min_cell_count)

    @property
    def training(self) -> np.ndarray:
        """A mask of the training rows whose outcome is known."""
        return ~self.held_out & self.outcome.is_known

    @property
    def validation(self) -> np.ndarray:
        """A mask of the held-out rows whose outcome is known."""
        return self.held_out & self.outcome.is_known

    @property
    def smallest_cell(self) -> int:
        """The fewest persons, other than 0, with or without the outcome on either side."""
        return self.outcome.smallest_cell(self.training, self.validation)

    def view(self, with_ancestors: bool) -> Dataset:
        """The columns that a selection is offered."""
        if with_ancestors not in self._views:
            self._views[with_ancestors] = self.dataset.with_ancestors() if with_ancestors else self.dataset
        view = self._views[with_ancestors]
        if self.dataset.measured:  # the splits of one data set share their columns, but each has its own stand-ins
            return replace(view, covariates=self.dataset.covariates, measured=self.dataset.measured)
        return view

    def with_stand_ins(self) -> Split:
        """The split with its missing covariates filled in, from its own training rows alone."""
        if not self.dataset.measured:
            return self
        return replace(self, dataset=self.dataset.with_stand_ins(self.training, self.min_cell_count))

    def by_person(self, X: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
        """A binary matrix with one row for each person among `rows`: the columns of `X` that they have there."""
        distinct, person = np.unique(self.outcome.persons[rows], return_inverse=True)
        if len(distinct) == len(person):
            return presence(X[rows])
        # Picking the rows within the product spares a copy of them.
        owners = from_pairs(person, np.arange(X.shape[0])[rows], (len(distinct), X.shape[0]))
        return binary_product(owners, X if X.data.min(initial=1) > 0 else presence(X))

    def count_persons(self, X: sparse.csr_array, rows: np.ndarray) -> np.ndarray:
        """For each column of `X`, how many persons have it among `rows`."""
        return column_counts(self.by_person(X, rows))
