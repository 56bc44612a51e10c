"""Extracts a study of several outcomes. The codes are read once, for everyone who meets the cohort's rules."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cohorts.builder import Cohort, build_cohort, require_deaths
from ohdsi_rarefeat.cohorts.settings import OutcomeSettings
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import EmptyCohortError
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.study.extraction import Extraction, extraction_of
from ohdsi_rarefeat.study.generated_cohorts import GeneratedCohorts


def extract_outcomes(study: Study, cdm: Cdm, *, is_for_a_run: bool = False) -> dict[str, Extraction | EmptyCohortError]:
    """By outcome, what `extract` gives for that outcome alone, or why there is nobody to study."""
    try:
        shared = extraction_of(_without_follow_up(study), cdm, is_for_a_run=is_for_a_run)
    except EmptyCohortError as error:
        return dict.fromkeys(study.outcomes, error)
    found: dict[str, Extraction | EmptyCohortError] = {}
    for name, outcome in study.outcomes.items():
        try:
            found[name] = _at_risk(shared, outcome)
        except EmptyCohortError as error:
            found[name] = error
    return found


def extract_each(
    study: Study, cdm: Cdm, generated: Mapping[str, GeneratedCohorts]
) -> Iterator[tuple[str, Extraction | EmptyCohortError]]:
    """In a cohort table each outcome has a target of its own, so the codes are read for one after the other."""
    for name, cohorts in generated.items():
        try:
            yield name, extraction_of(cohorts.standing_in(study.for_outcome(name)), cdm, is_for_a_run=True)
        except EmptyCohortError as error:
            yield name, error


def _without_follow_up(study: Study) -> Study:
    """A study of everyone who meets the cohort's own rules. Its outcome asks nothing of them."""
    first = study.for_outcome(next(iter(study.outcomes)))
    window = first.outcome.model_dump(include={"event", "risk_window_start", "risk_window_end"})
    return first.model_copy(update={"outcome": OutcomeSettings(**window, require_time_at_risk=False)})


def _at_risk(shared: Extraction, outcome: OutcomeSettings) -> Extraction:
    everyone = shared.cohort
    unsampled = everyone.rules.cohort.model_copy(update={"sample": None})
    rules = replace(everyone.rules, cohort=unsampled, outcome=outcome)
    require_deaths(rules)
    own = build_cohort(rules, {})
    rows = everyone.positions(own.members.person_id.to_numpy(), own.members.index_day.to_numpy())
    members = own.members[rows >= 0].reset_index(drop=True)
    rows = rows[rows >= 0]
    shared_columns = everyone.members.iloc[rows].drop(columns=members.columns, errors="ignore").reset_index(drop=True)
    attrition = _with_sample(own.attrition, everyone, members) if everyone.rules.cohort.sample else own.attrition
    cohort = Cohort(rules, pd.concat([members, shared_columns], axis=1), attrition)
    cohort.require_members()
    return Extraction(cohort, {name: _labelled(data, rows, cohort) for name, data in shared.items()})


def _with_sample(attrition: pd.DataFrame, everyone: Cohort, members: pd.DataFrame) -> pd.DataFrame:
    """One sample serves every outcome, so it is drawn before their rules apply."""
    n_left = members.person_id.nunique()
    step = {
        "step": len(attrition) + 1,
        "description": everyone.attrition.description.iloc[-1],
        "persons": n_left,
        "removed": attrition.persons.iloc[-1] - n_left,
    }
    return pd.concat([attrition, pd.DataFrame([step])], ignore_index=True)


def _labelled(data: Dataset, rows: np.ndarray, cohort: Cohort) -> Dataset:
    data = data.take_rows(rows)
    data = data.take_columns(np.unique(data.X.indices))
    return replace(data, rows=data.rows.assign(**cohort.outcomes()))
