"""Decides which persons are held out."""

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

    def splits(self, dataset: Dataset, min_cell_count: int) -> list[Split]:
        """The validation split, then the folds of each repeat of the cross-validation."""
        persons = Persons(len(dataset.rows), dataset.y, dataset.rows.person_id)
        first, *others = np.random.SeedSequence(self.seed).spawn(1 + self.settings.repeats)
        held_out = ~persons.sample(1 - self.settings.test_fraction, first)
        main = Split.of(dataset, held_out, seed=method_seed(self.seed), min_cell_count=min_cell_count)
        splits = [main]
        for repeat in others:
            fold = persons.folds(self.settings.folds, repeat)
            splits += [replace(main, held_out=fold == n, is_fold=True) for n in range(self.settings.folds)]
        return splits
