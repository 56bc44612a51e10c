"""Decides which persons are held out."""

import hashlib
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.outcomes import TimeToEvent
from ohdsi_rarefeat.core.persons import Persons
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.design.settings import Study, ValidationSettings
from ohdsi_rarefeat.plugin.censoring import weights_of


def method_seed(study_seed: int) -> int:
    """The `random_state` of every method. scikit-learn takes only 32 bits."""
    return study_seed % 2**31


@dataclass(frozen=True)
class Splitter:
    settings: ValidationSettings
    seed: int
    horizon: int | None = None
    """The last day at risk, for data sets whose rows have `time` and `event`."""

    @classmethod
    def of(cls, study: Study) -> Self:
        return cls(study.validation, study.seed, study.horizon)

    def is_held_out(self, person_ids: np.ndarray) -> np.ndarray:
        """Each person's side. It depends on the seed and their id alone, so a refresh of the database moves nobody.

        >>> splitter = Splitter(ValidationSettings(), seed=1)
        >>> bool(splitter.is_held_out(np.array([7]))[0] == splitter.is_held_out(np.array([5, 6, 7]))[2])
        True
        """
        return _uniform(person_ids, self.seed) < self.settings.test_fraction

    def splits(self, dataset: Dataset, min_cell_count: int) -> list[Split]:
        """The validation split, then the folds of each repeat of the cross-validation."""
        if self.settings.test_from is None:
            held_out = self.is_held_out(dataset.rows.person_id.to_numpy())
        else:
            dataset, held_out = _by_date(dataset, self.settings.test_from)
        persons = Persons(len(dataset.rows), dataset.y, dataset.rows.person_id)
        main = Split.of(dataset, held_out, seed=method_seed(self.seed), min_cell_count=min_cell_count)
        splits = [main]
        for repeat in np.random.SeedSequence(self.seed).spawn(self.settings.repeats):
            fold = persons.folds(self.settings.folds, repeat)
            splits += [replace(main, held_out=fold == n, is_fold=True) for n in range(self.settings.folds)]
        return [self._completed(each) for each in splits]

    def everyone(self, dataset: Dataset, min_cell_count: int) -> Split:
        """For the final fit, in which nobody is held out."""
        nobody = np.zeros(len(dataset.rows), dtype=bool)
        return self._completed(Split.of(dataset, nobody, seed=method_seed(self.seed), min_cell_count=min_cell_count))

    def _completed(self, split: Split) -> Split:
        """With stand-ins for missing covariates, and with weights that allow for censoring."""
        split = split.with_stand_ins()
        return split if self.horizon is None else with_censoring_weights(split, self.horizon)


def _by_date(dataset: Dataset, first_day: date) -> tuple[Dataset, np.ndarray]:
    """The rows that are used, and which of them are held out. No training row lies in the validation period."""
    if "index_date" not in dataset.rows:
        raise InputError("validation.test_from needs index dates, which this data set lacks. Remove the setting.")
    is_late = entered_from(dataset, first_day)
    is_used = is_late | (dataset.rows.index_date < pd.Timestamp(first_day)).to_numpy()
    if is_late.all() or not is_late.any():
        side = "before" if is_late.all() else "on or after"
        raise InputError(f"Nobody enters the cohort {side} validation.test_from, {first_day}. Choose another date.")
    return dataset.take_rows(is_used), is_late[is_used]


def entered_from(dataset: Dataset, first_day: date) -> np.ndarray:
    """A mask of the rows of persons who have no row before this day."""
    first_dates = dataset.rows.groupby("person_id").index_date.transform("min")
    return (first_dates >= pd.Timestamp(first_day)).to_numpy()


def with_censoring_weights(split: Split, horizon: int) -> Split:
    """Each side gets its weights from its own rows, so that training learns nothing from the other."""
    data = split.dataset
    time, event = (data.rows[name].to_numpy(np.float64, na_value=np.nan) for name in ("time", "event"))
    weights = np.zeros(len(time))
    try:
        for side in (split.held_out, ~split.held_out):
            rows = side & ~np.isnan(time)
            follow_up = TimeToEvent(time[rows], event[rows], horizon)
            weights[rows] = weights_of(follow_up, data.X[rows], data.covariates.to_numpy()[rows])
    except NotEstimableError as error:
        unknown = replace(split.outcome, y=np.full(len(time), np.nan), weights=weights)
        return replace(split, outcome=unknown, horizon=horizon, obstacle=str(error))
    return replace(split, outcome=replace(split.outcome, weights=weights), horizon=horizon)


def _uniform(person_ids: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each id, from a keyed hash. Changing it would move persons between a study's rounds."""
    key = seed.to_bytes(8, "big")
    distinct, position = np.unique(person_ids, return_inverse=True)
    digests = (hashlib.blake2b(str(each).encode(), digest_size=8, key=key).digest() for each in distinct.tolist())
    return (np.frombuffer(b"".join(digests), dtype=">u8") / 2**64)[position]
