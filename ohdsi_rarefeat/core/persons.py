"""Samples and folds that keep each person on one side and spread the cases evenly.

They depend on the seed and the person ids, never on the order of the rows. Without ids, each row is a person.
"""

import numpy as np
from numpy.typing import ArrayLike

Seed = int | np.random.Generator | np.random.SeedSequence | None


class Persons:
    """The persons behind some rows. Build it once to draw many splits.

    A person with any case row is a case. `y` may hold NaN for unlabelled rows, or be None.

    >>> persons = Persons(4, y=[1, 0, 1, 0], person_ids=[7, 8, 9, 10])
    >>> np.bincount(persons.folds(2, seed=0), weights=[1, 0, 1, 0]).tolist()
    [1.0, 1.0]
    """

    def __init__(self, n_rows: int, y: ArrayLike | None = None, person_ids: ArrayLike | None = None) -> None:
        ids = np.arange(n_rows) if person_ids is None else np.asarray(person_ids)
        distinct, self.of_row = np.unique(ids, return_inverse=True)
        self.is_case = np.zeros(len(distinct), dtype=bool)
        if y is not None:
            self.is_case[self.of_row[np.asarray(y) == 1]] = True

    def sample(self, fraction: float, seed: Seed) -> np.ndarray:
        """A row mask for `fraction` of the cases and `fraction` of the other persons."""
        chosen = np.zeros(len(self.is_case), dtype=bool)
        for stratum in self._shuffled_strata(seed):
            chosen[stratum[: round(fraction * len(stratum))]] = True
        return chosen[self.of_row]

    def folds(self, n_folds: int, seed: Seed) -> np.ndarray:
        """Each row's fold, from 0 to `n_folds` - 1."""
        fold = np.empty(len(self.is_case), dtype=np.int64)
        fold[np.concatenate(self._shuffled_strata(seed))] = np.arange(len(fold)) % n_folds
        return fold[self.of_row]

    def _shuffled_strata(self, seed: Seed) -> list[np.ndarray]:
        rng = np.random.default_rng(seed)
        return [rng.permutation(np.flatnonzero(mask)) for mask in (self.is_case, ~self.is_case)]
