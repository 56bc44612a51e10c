"""Runs a study from the database to the report."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count
from scipy.special import expit

from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError, RarefeatWarning
from ohdsi_rarefeat.core.files import replacing, user_path
from ohdsi_rarefeat.core.parallel import on_cluster
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.core.tables import Piece, with_columns
from ohdsi_rarefeat.design.files import StudyLike, as_yaml, load_study
from ohdsi_rarefeat.design.plan import Plan, plan
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.evaluation.assembly import fit_pieces, gathered
from ohdsi_rarefeat.evaluation.cohort import cohort_pieces, dataset_pieces, method_pieces, study_pieces
from ohdsi_rarefeat.evaluation.external import external_pieces
from ohdsi_rarefeat.evaluation.performance import screened
from ohdsi_rarefeat.evaluation.selection import with_group_names
from ohdsi_rarefeat.fitting.model_files import model_files
from ohdsi_rarefeat.fitting.saved_models import SavedModel, shipped_models
from ohdsi_rarefeat.fitting.scheduling import Scheduler
from ohdsi_rarefeat.fitting.splitter import Splitter
from ohdsi_rarefeat.plugin.fits import FAILED, FittedSplit
from ohdsi_rarefeat.report import report_files
from ohdsi_rarefeat.results.bundle import STUDY, Results
from ohdsi_rarefeat.results.contents import zip_with_contents
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.schema import built_in
from ohdsi_rarefeat.study import memory
from ohdsi_rarefeat.study.extraction import Extraction, extract
from ohdsi_rarefeat.study.folder import RunFolder


def run(
    study: StudyLike,
    cdm: CdmLike | None = None,
    out: str | os.PathLike[str] = "out",
    *,
    database_id: str | None = None,
    min_cell_count: int | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run every analysis, and write `results/`, its zip and `report.html` to the folder `out`.

    Fits that an earlier run in `out` finished on the same data and settings are not repeated. A method that fails
    gives a warning and a status in the results, and the others go on.

    `min_cell_count` is the site's own threshold: the stricter of it and the study's applies. `n_jobs` is by default
    every core. `scheduler` is the address of a Dask cluster, to which the patient-level matrix is then sent.
    """
    study = load_study(study)
    plans, saved = plan(study), shipped_models(study)
    _check_options(database_id, n_jobs)
    gate = Gate.stricter(study.min_cell_count, min_cell_count)
    with ExitStack() as stack:
        database = stack.enter_context(opened(cdm))
        stack.enter_context(on_cluster(scheduler))
        folder = stack.enter_context(RunFolder.opened(user_path(out), study.name))
        database.engine.spill_to(folder.spill)
        site = database.describe() | ({"database_id": database_id} if database_id else {})
        return _Run(study, plans, gate, folder, site, saved).complete(database, n_jobs or cpu_count(), bool(scheduler))


def _check_options(database_id: str | None, n_jobs: int | None) -> None:
    if database_id is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,49}", database_id):
        raise InputError(f"{database_id!r} cannot be a database id. Use up to 50 letters, digits, dots, _ and -.")
    if n_jobs is not None and not (isinstance(n_jobs, int) and n_jobs >= 1):
        raise InputError("The number of workers must be a whole number of 1 or more, or be left out.")


@dataclass(frozen=True)
class _Run:
    study: Study
    plans: Mapping[str, Plan]
    gate: Gate
    folder: RunFolder
    site: dict[str, Any]
    """The database's description, with its id."""
    saved: Mapping[str, SavedModel]

    def complete(self, cdm: Cdm, n_jobs: int, on_cluster: bool) -> Results:
        self.folder.log(f"Running {self.study.name}, design {self.study.design_hash}")
        extraction = self._extract(cdm)
        workers = memory.workers_that_fit(self.study, extraction, 1 if on_cluster else n_jobs, memory.available_bytes())
        fitted = self._fit(extraction, -1 if on_cluster else workers)
        with stage("Writing the results and the report"):
            models: dict[str, str] = {}
            for each in fitted:
                self._keep_predictions(each)
                models.update(model_files(self.study, each, self.plans[each.name], self.site))
            pieces = list(self._pieces(extraction.cohort, fitted))
            self._log_failures(fitted)
            return self._publish(pieces, models)

    def _extract(self, cdm: Cdm) -> Extraction:
        try:
            return extract(self.study, cdm)
        except EmptyCohortError as error:
            if not self.folder.has_complete_results():  # a coordinator wants to know why a site has none
                self._publish([(built_in("attrition"), error.attrition)], {}, failure=str(error))
            raise

    def _fit(self, datasets: Mapping[str, Dataset], n_jobs: int) -> list[FittedSplit]:
        splitter = Splitter(self.study.validation, self.study.seed)
        fitted = []
        for name, dataset in datasets.items():
            main, *folds = (FittedSplit(name, split) for split in splitter.splits(dataset, self.gate.min_cell_count))
            fitted.append(replace(main, folds=folds, n_folds=self.study.validation.folds))
        every_split = [each for main in fitted for each in (main, *main.folds)]
        Scheduler(every_split, self.plans, self.folder.checkpoints, self.folder.spill, n_jobs).run()
        return fitted

    def _log_failures(self, fitted: Sequence[FittedSplit]) -> None:
        fits = [fit for each in fitted for fit in each.every_fit()]
        for note, trace in {fit.notes[-1]: fit.trace for fit in fits if fit.trace}.items():
            self.folder.log(f"{note}\n{trace}")
        for note in dict.fromkeys(fit.notes[-1] for fit in fits if fit.status == FAILED):
            warnings.warn(note, RarefeatWarning, stacklevel=4)

    def _keep_predictions(self, fitted: FittedSplit) -> None:
        """Who was held out, and each analysis's risk for them."""
        split = fitted.split
        risks = {f"risk:{name}": np.full(len(split.outcome), np.nan, dtype=np.float32) for name in fitted.analyses}
        for name, scores in fitted.scores.items():
            risks[f"risk:{name}"][split.validation] = expit(scores)
        table = pd.concat([split.dataset.rows.assign(held_out=split.held_out), pd.DataFrame(risks)], axis=1)
        with replacing(self.folder.private / f"predictions_{fitted.name}.parquet", 0o600) as file:
            table.to_parquet(file)

    def _pieces(self, cohort: Cohort, fitted: Sequence[FittedSplit]) -> Iterator[Piece]:
        yield from cohort_pieces(cohort, self.gate)
        yield from method_pieces(self.study, self.plans.values())
        for each in fitted:
            evaluations = self.plans[each.name].evaluations
            saved = {name: model for name, model in self.saved.items() if model.dataset == each.name}
            pieces = chain(
                dataset_pieces(each.split, self.study.datasets[each.name], len(cohort.members)),
                fit_pieces(screened(with_group_names(each)), evaluations),
                external_pieces(saved, each, self.site, evaluations),
            )
            yield from with_columns(pieces, dataset=each.name)

    def _publish(self, pieces: Iterable[Piece], models: Mapping[str, str], failure: str = "") -> Results:
        site = dict(self.site)
        database_id = site.pop("database_id")
        about = [(built_in("database_meta_data"), [site]), *study_pieces(self.study, self.gate, failure)]
        tables = gathered(chain(about, pieces))
        results = Results.released(tables, {STUDY: as_yaml(self.study), **models}, database_id, self.gate)
        self.folder.publish(results.files, report_files(results) | zip_with_contents(results))
        return results
