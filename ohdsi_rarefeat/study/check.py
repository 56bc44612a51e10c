"""Whether a site can run a study, in one table."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.cdm.faults import count_faults
from ohdsi_rarefeat.cohorts.builder import Cohort, build_cohort, require_deaths
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import RarefeatError, RarefeatWarning
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.design.files import StudyLike, load_study
from ohdsi_rarefeat.design.plan import plan, recipes_of, require_libraries
from ohdsi_rarefeat.features.covariates import score_criteria
from ohdsi_rarefeat.features.datasets import DatasetBuilder
from ohdsi_rarefeat.fitting.saved_models import shipped_models
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.study import engine_checks, memory
from ohdsi_rarefeat.study.check_cases import sample_size
from ohdsi_rarefeat.study.check_database import DatabaseCheck
from ohdsi_rarefeat.study.check_models import model_finding
from ohdsi_rarefeat.study.check_table import Counts, Finding
from ohdsi_rarefeat.study.extraction import Extraction

FEW_CASES = 100
Section = Callable[[], Iterator[Finding]]


@dataclass(frozen=True, eq=False, repr=False)
class SiteCheck:
    """What `check` found. It holds no count under the minimum cell count."""

    table: pd.DataFrame
    """item, status (ok, warning or problem), finding, remedy."""

    @property
    def can_run(self) -> bool:
        return not (self.table.status == "problem").any()

    def __repr__(self) -> str:
        entries = (f"{r.item} ({r.status})\n{r.finding}\n{r.remedy}".strip() for r in self.table.itertuples())
        return "\n".join(entry.replace("\n", "\n    ") for entry in entries)


def check(study: StudyLike, cdm: CdmLike, *, min_cell_count: int | None = None, self_test: bool = False) -> SiteCheck:
    """Read the database as a run would, fit nothing, and report.

    Parameters
    ----------
    study : Study, path, name or dict
        Anything that `load_study` takes.
    cdm : Cdm, path or URL
        The database.
    min_cell_count : int, optional
        The site's own threshold, as in `run`. It counts where it is above the study's.
    self_test : bool, default False
        Start with the `self_test`. On an engine that the project's tests never ran, the check always does.

    Returns
    -------
    SiteCheck
        A row for each finding. What would stop a run is a row, not an error.
    """
    study = load_study(study)
    gate = Gate.stricter(study.min_cell_count, min_cell_count)
    counts = Counts(replace(gate, rounds_every_count=bool(study.outcomes)))
    with opened(cdm) as database:
        is_tested = self_test or engine_checks.is_due(database)
        tested = [engine_checks.summary(engine_checks.run_self_test(database))] if is_tested else []
        if any(finding.status == "problem" for finding in tested):  # no other finding could be trusted
            return SiteCheck(pd.DataFrame(tested))
        found = {name: _findings(_Check(each, database, counts)) for name, each in study.each_outcome().items()}
    return SiteCheck(pd.DataFrame([*tested, *_side_by_side(found)]))


def self_test(cdm: CdmLike | None = None) -> SiteCheck:
    """Show that the queries give the right answers on a database's engine.

    They are run on a few invented rows that the queries themselves hold, so no table of the site is read and no
    right but SELECT is needed.

    Parameters
    ----------
    cdm : Cdm, path or URL, optional
        The database. By default, the address in `RAREFEAT_CDM`.

    Returns
    -------
    SiteCheck
        A row for each check. `can_run` is true if all of them passed.
    """
    with opened(cdm) as database:
        return SiteCheck(pd.DataFrame(engine_checks.run_self_test(database)))


def _side_by_side(by_outcome: dict[str, list[Finding]]) -> list[Finding]:
    """What holds for every outcome is said once. Any other item names its outcome."""
    rows = []
    for name, findings in by_outcome.items():
        for finding in findings:
            is_general = all(finding in others for others in by_outcome.values())
            rows.append(finding if is_general else finding._replace(item=f"{finding.item} ({name})"))
    return list(dict.fromkeys(rows)) if len(by_outcome) > 1 else rows


def _findings(site: "_Check") -> list[Finding]:
    findings: list[Finding] = []
    with (
        stage("Checking the database", len(site.sections())) as advance,
        warnings.catch_warnings(action="ignore", category=RarefeatWarning),  # the table says the same
    ):
        for item, section, is_needed_later in site.sections():
            try:
                findings += section()
            except RarefeatError as error:
                findings.append(Finding.of_error(item, error))
                if is_needed_later:
                    break
            advance()
    return findings


class _Check(DatabaseCheck):
    """Adds the half that needs the cohort."""

    def sections(self) -> list[tuple[str, Section, bool]]:
        """Each with the item under which its failure is shown, and whether the rest would only fail in the same way."""
        return [
            ("Concept sets", self.typed_codes, True),
            ("Methods", self.methods, False),
            ("Database", self.version, True),
            ("Tables", self.tables, True),
            ("Vocabulary", self.vocabularies, True),
            ("Concept sets", self.concept_sets, True),
            ("ATLAS sets", self.atlas_sets, True),
            ("Outcome", self.deaths, False),
            ("Codes", self.codes, True),
            ("Attrition", self.attrition, True),
            ("Data faults", self.faults, False),
            ("Memory", self.foreseen_memory, True),
            ("Data sets", self.datasets, False),
        ]

    @cached_property
    def cohort(self) -> Cohort:
        return build_cohort(self.rules, score_criteria(self.rules.sources.resolved))

    def methods(self) -> Iterator[Finding]:
        plans = plan(self.study).values()
        require_libraries(plans)
        recipes = recipes_of(plans)
        if broken := dict.fromkeys(recipe.problem for recipe in recipes if recipe.problem):
            yield Finding(
                "Methods", "warning", "\n".join(broken), "`rarefeat plugins` shows why. The others still run."
            )
        else:
            yield Finding("Methods", "ok", "Every method is installed and takes its parameters")

    def deaths(self) -> Iterator[Finding]:
        require_deaths(self.rules)
        yield from ()

    def attrition(self) -> Iterator[Finding]:
        steps, text = self.cohort.attrition, self.count.attrition(self.cohort.attrition)
        if len(self.cohort.members):
            yield Finding("Attrition", "ok", text)
        else:
            emptied = steps[steps.persons == 0].iloc[0]
            remedy = f'Nobody passed step {emptied.step}, "{emptied.description}". Change that rule in the study file.'
            yield Finding("Attrition", "problem", text, remedy)

    def faults(self) -> Iterator[Finding]:
        n_members = self.cohort.n_persons
        lines = [f"{self.count(n)}: {text}" for text, n in count_faults(self.cdm, self.event_tables).items() if n]
        lines += [f"{self.count.part(n, n_members)}: {text}" for text, n in self.cohort.counts.items() if n]
        if lines:
            remedy = "The cohort rules allow for these. If one is common, tell whoever maintains the CDM."
            yield Finding("Data faults", "warning", "\n".join(lines), remedy)
        else:
            yield Finding("Data faults", "ok", "None found")

    def foreseen_memory(self) -> Iterator[Finding]:
        memory.foresee(self.study, self.cohort, self.inventory)
        yield from ()

    def datasets(self) -> Iterator[Finding]:
        if len(self.cohort.members):
            builder = DatasetBuilder(self.cohort, self.inventory, self.study.codes)
            datasets = {
                name: builder.build(name, settings, is_only_counted=not self.study.saved_models)
                for name, settings in self.study.datasets.items()
            }
            extraction = Extraction(self.cohort, datasets)
            has_codes = any(data.X.nnz for data in datasets.values())
            yield from (self._dataset(name, data, has_codes) for name, data in datasets.items())
            yield from (self._measured(name, data) for name, data in datasets.items() if data.measured)
            yield from self._saved_models(datasets)
            yield from self._cases(extraction)
            yield self._memory(extraction)

    def _dataset(self, name: str, data: Dataset, study_has_codes: bool) -> Finding:
        item, found = f"Data set {name}", data.features.block.value_counts()
        columns = dict.fromkeys(self.study.datasets[name].blocks, 0) | found.sort_index().to_dict()
        # The rows and codes of a few persons are theirs, however many there are.
        persons = data.rows.person_id.nunique()
        is_private = self.count.gate.is_small(persons)
        sizes = ", ".join(f"{self.count(n)} {block}" for block, n in columns.items())
        text = f"Rows of {self.count(persons)} persons" if is_private else f"{len(data.rows):,} rows. Columns: {sizes}"
        if empty := [block for block, n in columns.items() if n == 0]:
            remedy = f"No member has usable {' or '.join(empty)}. Widen the windows or the visits, or drop the block."
            return Finding(item, "warning" if study_has_codes else "problem", text, remedy)
        return Finding(item, "ok", text)

    def _measured(self, name: str, data: Dataset) -> Finding:
        """The unit of each measured covariate, and how many persons have a value."""
        item = f"Values of {name}"
        persons = {each: data.rows.person_id[data.covariates[each].notna()].nunique() for each in data.measured}
        lines = []
        for each, about in data.measured.items():
            n_persons = self.count.part(persons[each], self.cohort.n_persons)
            lines.append(f"{n_persons} persons have {each}, with the unit {about.unit or 'unknown'}")
        text = "\n".join(lines)
        if empty := [each for each, n in persons.items() if n == 0]:
            remedy = f"No member has a usable value of {' or '.join(empty)}. Check its concept set, window and unit."
            return Finding(item, "warning", text, remedy)
        return Finding(item, "ok", text)

    def _saved_models(self, datasets: dict[str, Dataset]) -> Iterator[Finding]:
        for name, model in shipped_models(self.study).items():
            yield model_finding(name, model, datasets[model.dataset], self.count.gate.min_cell_count)

    def _cases(self, extraction: Extraction) -> Iterator[Finding]:
        n_persons = self.cohort.n_persons
        cases = len(np.unique(np.concatenate([data.rows.person_id[data.y == 1] for data in extraction.values()])))
        text = f"{self.count.part(cases, n_persons)} persons with the outcome"
        if cases == 0 or not any((data.y == 0).any() for data in extraction.values()):
            remedy = "A model needs both cases and non-cases. Check the outcome and its risk window."
            yield Finding("Cases", "problem", text, remedy)
        elif cases < FEW_CASES:
            remedy = "Estimates will be rough. Set validation.repeats, widen the cohort, or pool several sites."
            yield Finding("Cases", "warning", text, remedy)
        else:
            yield Finding("Cases", "ok", text)
        if min(cases, n_persons - cases) >= self.count.gate.min_cell_count:
            n_covariates = max(data.covariates.shape[1] for data in extraction.values())
            yield sample_size(cases, n_persons, n_covariates, self._training_share())

    def _training_share(self) -> float:
        """With a split by date it is given to the nearest tenth, since it would otherwise be a count of persons."""
        validation = self.study.validation
        if validation.test_from is None:
            return 1 - validation.test_fraction
        index_dates = self.cohort.members.index_day.to_numpy().astype("datetime64[D]")
        return max(round(float(np.mean(index_dates < np.datetime64(validation.test_from))), 1), 0.1)

    def _memory(self, extraction: Extraction) -> Finding:
        available = memory.available_bytes()
        try:
            memory.workers_that_fit(self.study, extraction, 1, available)
        except RarefeatError as error:
            return Finding.of_error("Memory", error)
        needed = memory.estimated_bytes(self.study, extraction)
        return Finding("Memory", "ok", f"About {needed / 1e9:.1f} GB with one worker, of {available / 1e9:.1f} GB free")
