"""From a study and a database to the study's data sets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.builder import Cohort, build_cohort, require_deaths
from ohdsi_rarefeat.cohorts.concept_sets import resolve
from ohdsi_rarefeat.cohorts.events import EventSources
from ohdsi_rarefeat.cohorts.rules import Rules
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import InputError, RarefeatError, suggest
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.design.files import StudyLike, load_study
from ohdsi_rarefeat.design.plan import plan
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.features.background import Background
from ohdsi_rarefeat.features.covariates import conditions_of, score_criteria, score_sets
from ohdsi_rarefeat.features.datasets import DatasetBuilder
from ohdsi_rarefeat.study import memory
from ohdsi_rarefeat.study.engine_checks import require_self_test


@dataclass(frozen=True, eq=False, repr=False)
class Extraction(Mapping[str, Dataset]):
    """The data sets by name, and the cohort that they describe. It holds patient-level data."""

    cohort: Cohort
    datasets: dict[str, Dataset]

    def __getitem__(self, name: str) -> Dataset:
        if name not in self.datasets:
            raise KeyError(f"The study has no data set {name!r}. {suggest(str(name), self.datasets)}")
        return self.datasets[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.datasets)

    def __len__(self) -> int:
        return len(self.datasets)

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {data!r}" for name, data in self.datasets.items())


def extract(study: StudyLike, cdm: CdmLike) -> Extraction:
    """Build a study's cohort and each of its data sets, with SELECT queries only.

    Parameters
    ----------
    study : Study, path, name or dict
        Anything that `load_study` takes.
    cdm : Cdm, path or URL
        The database. One that is given by its address is closed again.

    Returns
    -------
    Extraction
        The data sets by name. Its `cohort.attrition` tells who was left out.

    Raises
    ------
    EmptyCohortError
        If nobody meets the cohort's rules.
    """
    study = load_study(study)
    if study.outcomes:
        example = next(iter(study.outcomes))
        raise InputError(f"The study has several outcomes. Extract one, as in study.for_outcome({example!r}).")
    with opened(cdm) as database:
        require_self_test(database)
        return extraction_of(study, database, is_for_a_run=False)


def extraction_of(study: Study, cdm: Cdm, *, is_for_a_run: bool) -> Extraction:
    """`extract` for a study of one outcome. For a run, it stops early if the fits would not have enough memory."""
    with stage("Reading the database", 2 + len(study.datasets)) as advance:
        inventory = Inventory(cdm, study.source_vocabularies)
        rules = rules_of(study, inventory)
        require_deaths(rules)
        advance()
        cohort = build_cohort(rules, score_criteria(rules.sources.resolved))
        cohort.require_members()
        if is_for_a_run:
            memory.foresee(study, cohort, inventory)
        advance()
        builder = DatasetBuilder(cohort, inventory, study.codes)
        datasets = {}
        for name, settings in study.datasets.items():
            datasets[name] = builder.build(name, settings)
            advance()
        names = _wanting_background(study)
        if names and (others := Background.draw(cohort, study.seed, study.validation.test_from)):
            datasets |= {name: builder.with_background(datasets[name], study.datasets[name], others) for name in names}
    return Extraction(cohort, datasets)


def _wanting_background(study: Study) -> list[str]:
    """The data sets that allow a background, and have a selector that uses one."""
    try:
        plans = plan(study)
    except RarefeatError:  # a wrong method is no reason to withhold the data
        return []
    return [name for name, each in plans.items() if study.datasets[name].background and each.uses_background]


def sets_of(study: Study) -> dict[str, ConceptSet]:
    """The study's own concept sets, and those of the conditions that it looks for."""
    return study.concept_sets | score_sets(conditions_of(study.datasets.values()))


def rules_of(study: Study, inventory: Inventory) -> Rules:
    """The study's cohort rules, with its concept sets resolved against one database."""
    sets = sets_of(study)
    sources = EventSources(inventory.cdm, sets, resolve(sets, inventory))
    return Rules(study.cohort, study.outcome, sources, outcome_follows_index=not study.has_records, seed=study.seed)
