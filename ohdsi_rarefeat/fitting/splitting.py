"""One data set divided into training and validation persons."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.matrices import from_pairs, presence
from ohdsi_rarefeat.core.splits import Persons
from ohdsi_rarefeat.design.settings import Study


class Data:
    """A data set with what every split of it shares."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.y = dataset.y.astype(np.float64)
        self.labelled = ~np.isnan(self.y)
        self.persons = Persons(len(self.y), self.y, dataset.rows.person_id)

    def view(self, with_ancestors: bool) -> Dataset:
        """The columns that a selection is offered."""
        return self._with_ancestors if with_ancestors else self.dataset

    @cached_property
    def _with_ancestors(self) -> Dataset:
        return self.dataset.with_ancestors()

    def n_persons(self, rows: np.ndarray) -> int:
        """The persons behind a mask or a list of rows."""
        return len(pd.unique(self.persons.of_row[rows]))

    def persons_by_column(self, X: sparse.csr_array, rows: np.ndarray) -> np.ndarray:
        """How many persons have each column of `X`, which holds the rows that `rows` picks."""
        person = self.persons.of_row[rows]
        if len(self.persons.is_case) < len(self.y):
            X = from_pairs(person, np.arange(len(person)), (len(self.persons.is_case), len(person))) @ presence(X)
        return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])


@dataclass(frozen=True, eq=False)
class Split:
    data: Data
    held_out: np.ndarray
    """A mask over the rows."""
    seed: int
    """The `random_state` of every method."""
    is_fold: bool = False

    def training(self, *, labelled: bool = True) -> np.ndarray:
        return ~self.held_out & (self.data.labelled | (not labelled))

    def validation(self) -> np.ndarray:
        return self.held_out & self.data.labelled

    def cells(self, rows: np.ndarray) -> tuple[int, int]:
        """The persons with a case among these rows, and those with another row."""
        return self.data.n_persons(rows & (self.data.y == 1)), self.data.n_persons(rows & (self.data.y == 0))


def method_seed(study: Study) -> int:
    return study.seed % 2**31


def splits_of(data: Data, study: Study) -> list[Split]:
    """The validation split, then the folds of each repeat of the cross-validation."""
    settings = study.validation
    first, *others = np.random.SeedSequence(study.seed).spawn(1 + settings.repeats)
    seed = method_seed(study)
    splits = [Split(data, ~data.persons.sample(1 - settings.test_fraction, first), seed)]
    for repeat in others:
        fold = data.persons.folds(settings.folds, repeat)
        splits += [Split(data, fold == n, seed, is_fold=True) for n in range(settings.folds)]
    return splits
