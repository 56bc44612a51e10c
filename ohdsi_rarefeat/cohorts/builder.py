"""Runs a cohort's rules: its members, and how many persons each step removed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cdm.database import layout
from ohdsi_rarefeat.cohorts.follow_up import Days, labels
from ohdsi_rarefeat.cohorts.rules import PRIOR_DAY, Rules
from ohdsi_rarefeat.cohorts.settings import DEATH, Criterion
from ohdsi_rarefeat.core.errors import DatabaseError, EmptyCohortError

_FACTS = (
    "person_id",
    "failed_step",
    "index_day",
    "age",
    "gender_concept_id",
    "race_concept_id",
    "ethnicity_concept_id",
    "end_day",
    "n_spans",
    "death_day",
    "death_spread",
)


@dataclass(frozen=True, eq=False)
class Cohort:
    rules: Rules
    members: pd.DataFrame
    """A row per entry, ordered by person_id and index_day. That counts from 1970; every other day counts from the
    index date, and is NaN where there was no such event."""
    attrition: pd.DataFrame
    """step, description, persons (who remain), removed."""

    @property
    def persons(self) -> pd.DataFrame:
        """Each person's first row of `members`. Whatever is counted is counted in persons."""
        return self.members.drop_duplicates("person_id")

    @property
    def n_persons(self) -> int:
        return int(self.attrition.persons.iloc[-1])

    @property
    def counts(self) -> dict[str, int]:
        """The persons with each fault in their data that the rules made good."""
        members = self.members
        faults = {
            "Members whose observation period was merged from several rows": members.n_spans > 1,
            "Members with conflicting death dates (the earliest was used)": members.death_spread > 0,
            "Members who died after their observation period ended": members.death_day > members.end_day,
        }
        return {text: members.person_id[has_fault].nunique() for text, has_fault in faults.items()}

    def outcomes(self) -> pd.DataFrame:
        """A row per member: `outcome`, and with censoring `time` and `event`, counted from the index date."""
        members = self.members
        competing = [f"competing_{n}" for n in range(len(self.rules.outcome.competing_events))]
        days = Days(
            prior_day=members.prior_day.to_numpy(),
            outcome_day=members.outcome_day.to_numpy(),
            competing_day=members[competing].min(axis=1).to_numpy(np.float64),
            death_day=members.death_day.to_numpy(),
            end_day=members.end_day.to_numpy(),
        )
        return labels(self.rules.outcome, days)

    def positions(self, person_ids: np.ndarray, index_days: np.ndarray | None = None) -> np.ndarray:
        """Where some entries are among the members, or -1. Only `first: every` needs their index days."""
        if not self.rules.cohort.repeats:
            return self._ids.get_indexer(person_ids)
        return self._entries.get_indexer(pd.MultiIndex.from_arrays([person_ids, index_days]))

    @cached_property
    def _ids(self) -> pd.Index:
        return pd.Index(self.members.person_id)

    @cached_property
    def _entries(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(self.members[["person_id", "index_day"]])

    def require_members(self) -> None:
        if len(self.members):
            return
        emptied = self.attrition[self.attrition.persons == 0].iloc[0]
        about_prior_outcomes = [each.description for each in self.rules.requirements if each.until == PRIOR_DAY]
        advice = "Change that rule in the study file."
        if emptied.description in about_prior_outcomes:
            advice = "If the outcome can happen again, set outcome.remove_prior_outcomes to false."
        error = EmptyCohortError(
            f'The cohort is empty: nobody passed step {emptied.step}, "{emptied.description}". {advice} '
            "`rarefeat check` shows every step and what each concept set finds."
        )
        error.attrition = self.attrition
        raise error


def build_cohort(rules: Rules, also_find: Mapping[str, Criterion]) -> Cohort:
    """Apply the rules. Each criterion in `also_find` adds a column with the day on which it was met."""
    cdm = rules.sources.cdm
    found = [*rules.findings, *also_find]
    columns = [*_FACTS, *found]
    sql = cdm.catalog.sql("cohort", rules=rules.sql(also_find), found=", ".join(found))
    candidates = cdm.frame(sql, layout(**dict.fromkeys(columns, int)))
    members = candidates[candidates.failed_step == 0].sort_values(["person_id", "index_day"], ignore_index=True)
    exact = dict.fromkeys(["person_id", "index_day", "age"], "int64")
    return Cohort(rules, members.astype(dict.fromkeys(columns, "float64") | exact), _attrition(rules, candidates))


def _attrition(rules: Rules, candidates: pd.DataFrame) -> pd.DataFrame:
    """A person is removed by the step that removes the last of their entries."""
    n_steps = len(rules.descriptions)
    reached = candidates.failed_step.replace(0, n_steps).groupby(candidates.person_id).max()
    removed = np.bincount(reached.to_numpy(np.int64), minlength=n_steps + 1)[:n_steps]
    return pd.DataFrame(
        {
            "step": np.arange(n_steps) + 1,
            "description": rules.descriptions,
            "persons": len(reached) - removed.cumsum(),
            "removed": removed,
        }
    )


def require_deaths(rules: Rules) -> None:
    """Without this, a database that records no deaths would look as if nobody died."""
    cdm = rules.sources.cdm
    if rules.outcome.event == DEATH and not cdm.count("death", "death_date IS NOT NULL"):
        raise DatabaseError(
            "The outcome is death, but the death table is missing or empty. Run this study on a database with deaths."
        )
