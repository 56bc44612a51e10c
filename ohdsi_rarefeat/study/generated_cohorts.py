"""Lets a study read its target and outcome from a cohort table that another tool has filled."""

from collections.abc import Sequence
from dataclasses import dataclass

from ohdsi_rarefeat.cohorts.events import label_of
from ohdsi_rarefeat.cohorts.settings import DEATH, CohortTable, Event
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design.settings import Study

LONGEST_TABLE_NAME = 400


@dataclass(frozen=True)
class GeneratedCohorts:
    """Where the target and the outcome of one outcome's study lie. A site sets this, and no design holds it."""

    table: str
    target_id: int
    outcome_id: int

    def __str__(self) -> str:
        """What the results record. The table's name stays at the site."""
        return f"{self.target_id} {self.outcome_id}"

    def standing_in(self, study: Study) -> Study:
        """The study with these cohorts as its entry and outcome events. Its other rules apply on top of them."""
        target = self._cohort(self.target_id, study.cohort.entry, study)
        # A target that was exported from a concept set starts on the index date already, even if that is a discharge.
        index = "start" if isinstance(study.cohort.entry, str) else study.cohort.index
        cohort = study.cohort.model_copy(update={"entry": target, "index": index})
        outcome = study.outcome
        if outcome.event != DEATH:  # which ends follow-up too, so it always comes from the death table
            changes = {
                "event": self._cohort(self.outcome_id, outcome.event, study),
                "competing": outcome.competing_events,
                "remove_prior_outcomes": outcome.remove_prior_outcomes and outcome.event != study.cohort.entry,
            }
            outcome = outcome.model_copy(update=changes)
        return study.model_copy(update={"cohort": cohort, "outcome": outcome})

    def _cohort(self, cohort_id: int, event: Event, study: Study) -> CohortTable:
        label = f"{label_of(event, study.concept_sets)} (generated cohort {cohort_id})"
        return CohortTable(table=self.table, id=cohort_id, label=label)


def generated_cohorts(study: Study, table: str | None, ids: Sequence[int] | None) -> dict[str, GeneratedCohorts]:
    """By outcome, as in `Study.each_outcome`. Without a table there are none.

    `ids` holds a target and an outcome for each outcome, in the order of a package's `inst/Cohorts.csv`.
    """
    if table is None:
        if ids is not None:
            raise InputError("Cohort ids need a cohort table. Name it with --cohort-table.")
        return {}
    if not 1 <= len(table) <= LONGEST_TABLE_NAME:
        raise InputError("Name the cohort table as schema.table.")
    usual = _packaged_ids(study)
    ids = usual if ids is None else list(ids)
    if len(ids) != len(usual) or not all(isinstance(each, int) and -(2**63) <= each < 2**63 for each in ids):
        raise InputError(f"Give {len(usual)} whole numbers as cohort ids: for each outcome, its target's and its own.")
    pairs = zip(study.each_outcome(), ids[::2], ids[1::2], strict=True)
    return {name: GeneratedCohorts(table, target_id, outcome_id) for name, target_id, outcome_id in pairs}


def _packaged_ids(study: Study) -> list[int]:
    """A package numbers its cohorts from 1. One that the design itself takes from a table keeps its id."""
    events = [event for each in study.each_outcome().values() for event in (each.cohort.entry, each.outcome.event)]
    return [event.id if isinstance(event, CohortTable) else number for number, event in enumerate(events, 1)]
