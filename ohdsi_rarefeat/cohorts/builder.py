"""Runs a cohort's rules: its members, and how many persons each step removed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cdm.database import layout
from ohdsi_rarefeat.cohorts.follow_up import Days, labels
from ohdsi_rarefeat.cohorts.rules import Rules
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
    """Ordered by person_id. index_day counts from 1970; every other day counts from the index date, and is NaN
    where there was no such event."""
    attrition: pd.DataFrame
    """step, description, persons (who remain), removed."""

    @property
    def counts(self) -> dict[str, int]:
        """The faults in the members' data that the rules made good."""
        members = self.members
        return {
            "Members whose observation period was merged from several rows": int((members.n_spans > 1).sum()),
            "Members with conflicting death dates (the earliest was used)": int((members.death_spread > 0).sum()),
            "Members who died after their observation period ended": int((members.death_day > members.end_day).sum()),
        }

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

    def positions(self, person_ids: np.ndarray, index_days: np.ndarray) -> np.ndarray:
        """Where some entries are among the members. It is -1 for one that is not there."""
        if self._persons.is_unique:
            return self._persons.get_indexer(person_ids)
        return self._entries.get_indexer(pd.MultiIndex.from_arrays([person_ids, index_days]))

    @cached_property
    def _persons(self) -> pd.Index:
        return pd.Index(self.members.person_id)

    @cached_property
    def _entries(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(self.members[["person_id", "index_day"]])

    def require_members(self) -> None:
        if len(self.members) == 0:
            emptied = self.attrition[self.attrition.persons == 0].iloc[0]
            error = EmptyCohortError(
                f'The cohort is empty: nobody passed step {emptied.step}, "{emptied.description}". '
                "Change that rule in the study file. `rarefeat check` shows every step and what each concept set finds."
            )
            error.attrition = self.attrition
            raise error


def build_cohort(rules: Rules, also_find: Mapping[str, Criterion]) -> Cohort:
    """Apply the rules. Each criterion in `also_find` adds a column with the first day on which it was met."""
    cdm = rules.sources.cdm
    found = [*rules.findings, *also_find]
    columns = [*_FACTS, *found]
    sql = cdm.catalog.sql("cohort", rules=rules.sql(also_find), found=", ".join(found))
    candidates = cdm.frame(sql, layout(**dict.fromkeys(columns, int)))
    members = candidates[candidates.failed_step == 0].sort_values("person_id", ignore_index=True)
    exact = dict.fromkeys(["person_id", "index_day", "age"], "int64")
    return Cohort(rules, members.astype(dict.fromkeys(columns, "float64") | exact), _attrition(rules, candidates))


def _attrition(rules: Rules, candidates: pd.DataFrame) -> pd.DataFrame:
    removed = np.bincount(candidates.failed_step.to_numpy(np.int64), minlength=len(rules.steps) + 1)
    removed[0] = 0
    entry = f"A first record of {rules.sources.label(rules.cohort.entry)}"
    return pd.DataFrame(
        {
            "step": np.arange(len(removed)) + 1,
            "description": [entry, *(step.description for step in rules.steps)],
            "persons": len(candidates) - removed.cumsum(),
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
