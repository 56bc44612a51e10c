"""Checks that take the example through the code that extracts every study. Each answer is a list of lines."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.cdm.faults import count_faults
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cdm.tables import CONDITIONS
from ohdsi_rarefeat.cohorts.builder import Cohort, build_cohort
from ohdsi_rarefeat.cohorts.concept_sets import resolve
from ohdsi_rarefeat.cohorts.events import EventSources
from ohdsi_rarefeat.cohorts.rules import Rules
from ohdsi_rarefeat.cohorts.settings import CohortSettings
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.features.background import Background
from ohdsi_rarefeat.features.datasets import DatasetBuilder
from ohdsi_rarefeat.study.engine_checks.example import Check, example, example_cdm


def study_checks(engine: Engine) -> list[Check]:
    study = _ExampleStudy(engine)
    finders: dict[str, Callable[[], list[str]]] = {
        "Describing the database": study.description,
        "Attrition": study.attrition,
        "Index dates and follow-up": study.follow_up,
        "Codes in a window": study.codes,
        "Covariates": study.covariates,
        "Background sample": study.background,
        "Records": study.records,
        "Repeated entries, sampled": study.repeated_entries,
    }
    return [Check(name, finders[name], answer) for name, answer in example().answers.items()]


class _ExampleStudy:
    def __init__(self, engine: Engine) -> None:
        self.cdm = example_cdm(engine)
        self.inventory = Inventory(self.cdm, ["ICD10CM"])

    def description(self) -> list[str]:
        faults = count_faults(self.cdm, [CONDITIONS])
        return [self.cdm.describe()["max_obs_period_end_date"], *(f"{n} {text}" for text, n in faults.items() if n)]

    def attrition(self) -> list[str]:
        steps = self._cohort.attrition
        return _lines(steps[steps.removed > 0][["step", "persons"]])

    def follow_up(self) -> list[str]:
        return _lines(self._history.rows[["person_id", "index_date", "age", "event", "time"]])

    def codes(self) -> list[str]:
        return _codes(self._history.X, self._history)

    def covariates(self) -> list[str]:
        return _lines(self._history.covariates.map("{:.9g}".format))

    def background(self) -> list[str]:
        others = Background.draw(self._cohort, example().seed)
        if others is None:
            return []
        data = self._builder(self._cohort).with_background(self._history, example().history, others)
        assert data.background is not None
        return _entries(others.persons) + _codes(data.background, data)

    def records(self) -> list[str]:
        cohort = self._built(example().cohort, has_records=True)
        data = self._builder(cohort).build("records", example().records)
        return _lines(data.rows[["person_id", "index_date", "event", "time"]].assign(codes=_codes(data.X, data)))

    def repeated_entries(self) -> list[str]:
        return _entries(self._built(example().repeated_entries))

    @cached_property
    def _sources(self) -> EventSources:
        sets = example().concept_sets
        return EventSources(self.cdm, sets, resolve(sets, self.inventory))

    @cached_property
    def _cohort(self) -> Cohort:
        return self._built(example().cohort)

    @cached_property
    def _history(self) -> Dataset:
        return self._builder(self._cohort).build("history", example().history)

    def _built(self, settings: CohortSettings, *, has_records: bool = False) -> Cohort:
        rules = Rules(
            settings, example().outcome, self._sources, outcome_follows_index=not has_records, seed=example().seed
        )
        return build_cohort(rules, {})

    def _builder(self, cohort: Cohort) -> DatasetBuilder:
        return DatasetBuilder(cohort, self.inventory, "source")


def _lines(frame: pd.DataFrame) -> list[str]:
    return [" ".join(row) for row in frame.astype("str").fillna("-").to_numpy()]


def _entries(cohort: Cohort) -> list[str]:
    dates = np.datetime_as_string(cohort.members.index_day.to_numpy().astype("datetime64[D]"))
    return _lines(cohort.members[["person_id"]].assign(date=dates))


def _codes(X: sparse.csr_array, data: Dataset) -> list[str]:
    return [" ".join(data.features.code[row > 0]) for row in X.toarray()]
