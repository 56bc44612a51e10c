"""Decides which persons are held out."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.splits import Persons
from ohdsi_rarefeat.design.settings import ValidationSettings


def method_seed(study_seed: int) -> int:
    """The `random_state` of every method. scikit-learn takes only 32 bits."""
    return study_seed % 2**31


@dataclass(frozen=True)
class Splitter:
    settings: ValidationSettings
    seed: int

    def is_held_out(self, person_ids: np.ndarray) -> np.ndarray:
        """Each person's side. It depends on the seed and their id alone, so a refresh of the database moves nobody.

        >>> splitter = Splitter(ValidationSettings(), seed=1)
        >>> bool(splitter.is_held_out(np.array([7]))[0] == splitter.is_held_out(np.array([5, 6, 7]))[2])
        True
        """
        return _uniform(person_ids, self.seed) < self.settings.test_fraction

    def splits(self, dataset: Dataset, min_cell_count: int) -> list[Split]:
        """The validation split, then the folds of each repeat of the cross-validation."""
        persons = Persons(len(dataset.rows), dataset.y, dataset.rows.person_id)
        held_out = self.is_held_out(dataset.rows.person_id.to_numpy())
        main = Split.of(dataset, held_out, seed=method_seed(self.seed), min_cell_count=min_cell_count)
        splits = [main]
        for repeat in np.random.SeedSequence(self.seed).spawn(self.settings.repeats):
            fold = persons.folds(self.settings.folds, repeat)
            splits += [replace(main, held_out=fold == n, is_fold=True) for n in range(self.settings.folds)]
        return splits


def _uniform(person_ids: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each id, from a keyed hash. Changing it would move persons between a study's rounds."""
    key = seed.to_bytes(8, "big")
    distinct, position = np.unique(person_ids, return_inverse=True)
    digests = (hashlib.blake2b(str(each).encode(), digest_size=8, key=key).digest() for each in distinct.tolist())
    return (np.frombuffer(b"".join(digests), dtype=">u8") / 2**64)[position]
