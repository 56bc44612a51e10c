"""A study's target and outcome as ATLAS cohorts, for a network study package."""

from contextlib import nullcontext

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.cohorts.atlas.concept_sets import Vocabulary
from ohdsi_rarefeat.cohorts.atlas.export import DefinitionWriter
from ohdsi_rarefeat.cohorts.events import EventSources
from ohdsi_rarefeat.cohorts.rules import Rules
from ohdsi_rarefeat.design.files import StudyLike, load_study
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.exports.cohort_files import OUTCOME_ID, TARGET_ID, ExportedCohort


def export_cohorts(study: StudyLike, cdm: CdmLike | None = None) -> list[ExportedCohort]:
    """A study's target and outcome as ATLAS cohorts.

    Parameters
    ----------
    study : Study, path, name or dict
        Anything that `load_study` takes.
    cdm : Cdm, path or URL, optional
        Turns source codes into concept ids. Only its vocabulary is read.

    Returns
    -------
    list of ExportedCohort
        The target, then the outcome. With several outcomes, such a pair for each.

    Examples
    --------
    >>> [(cohort.cohort_id, cohort.name) for cohort in export_cohorts("mci_ad")]
    [(1, 'Target: mild cognitive impairment'), (2, "Outcome: Alzheimer's disease")]
    """
    study = load_study(study)
    with nullcontext() if cdm is None else opened(cdm) as database:
        vocabulary = Vocabulary(study.concept_sets, database)
    cohorts: list[ExportedCohort] = []
    for name, each in study.each_outcome().items():
        cohorts += _target_and_outcome(each, vocabulary, len(cohorts), f" ({name})" if name else "")
    return cohorts


def _target_and_outcome(study: Study, vocabulary: Vocabulary, n_before: int, suffix: str) -> list[ExportedCohort]:
    rules = _unresolved_rules(study)
    target = DefinitionWriter(rules, vocabulary)
    outcome = DefinitionWriter(rules, vocabulary)
    entry = rules.sources.label(study.cohort.entry)
    event = rules.sources.label(study.outcome.event)
    steps = "; ".join(rules.descriptions)
    each_day = f"Each day with a record of {event}."
    return [
        ExportedCohort.compiled(
            n_before + TARGET_ID, f"Target: {entry}{suffix}", f"{steps}.", target.target(), target.limits
        ),
        ExportedCohort.compiled(
            n_before + OUTCOME_ID, f"Outcome: {event}{suffix}", each_day, outcome.outcome(), outcome.limits
        ),
    ]


def _unresolved_rules(study: Study) -> Rules:
    """Rules that can describe themselves, but belong to no database."""
    nowhere = Cdm(Engine(), Catalog.assumed(Dialect("sql server"), "cdm", "cdm"))
    sources = EventSources(nowhere, study.concept_sets, {})
    return Rules(study.cohort, study.outcome, sources, outcome_follows_index=not study.has_records)
