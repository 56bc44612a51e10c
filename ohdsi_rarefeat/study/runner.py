"""Runs a study from the database to the report."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count
from scipy.special import expit

from ohdsi_rarefeat.cdm.connect import connect
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError, RarefeatWarning
from ohdsi_rarefeat.core.files import replacing, user_path
from ohdsi_rarefeat.core.parallel import on_cluster
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.design.files import StudyLike, as_yaml, load_study
from ohdsi_rarefeat.design.plan import Plan, plan
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.evaluation import Rows
from ohdsi_rarefeat.evaluation.assembly import gathered, labelled, method_rows, round_rows
from ohdsi_rarefeat.evaluation.cohort import cohort_rows, study_rows
from ohdsi_rarefeat.evaluation.external import external_rows
from ohdsi_rarefeat.fitting import fingerprints
from ohdsi_rarefeat.fitting.fits import FAILED
from ohdsi_rarefeat.fitting.model_files import model_files
from ohdsi_rarefeat.fitting.saved_models import SavedModel, shipped_models
from ohdsi_rarefeat.fitting.scheduling import Round, Scheduler
from ohdsi_rarefeat.fitting.splitting import Data, splits_of
from ohdsi_rarefeat.report import report_files
from ohdsi_rarefeat.results.bundle import STUDY, Results
from ohdsi_rarefeat.results.contents import zip_with_contents
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.study import memory
from ohdsi_rarefeat.study.extraction import Extraction, extract
from ohdsi_rarefeat.study.folder import RunFolder


def run(
    study: StudyLike,
    cdm: Cdm | str | os.PathLike[str] | None = None,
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
        database = cdm if isinstance(cdm, Cdm) else stack.enter_context(connect(cdm))
        stack.enter_context(on_cluster(scheduler))
        folder = stack.enter_context(RunFolder.opened(user_path(out), study.name))
        database.engine.spill_to(folder.spill)
        site = database.describe() | ({"database_id": database_id} if database_id else {})
        return _Run(study, gate, folder, site, saved).complete(database, plans, n_jobs or cpu_count(), bool(scheduler))


def _check_options(database_id: str | None, n_jobs: int | None) -> None:
    if database_id is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,49}", database_id):
        raise InputError(f"{database_id!r} cannot be a database id. Use up to 50 letters, digits, dots, _ and -.")
    if n_jobs is not None and not (isinstance(n_jobs, int) and n_jobs >= 1):
        raise InputError("The number of workers must be a whole number of 1 or more, or be left out.")


@dataclass(frozen=True)
class _Run:
    study: Study
    gate: Gate
    folder: RunFolder
    site: dict[str, Any]
    """The database's description, with its id."""
    saved: Mapping[str, SavedModel]

    def complete(self, cdm: Cdm, plans: Mapping[str, Plan], n_jobs: int, on_cluster: bool) -> Results:
        self.folder.log(f"Running {self.study.name}, design {self.study.design_hash}")
        extraction = self._extract(cdm)
        fitting = memory.workers_that_fit(self.study, extraction, 1 if on_cluster else n_jobs, memory.available_bytes())
        rounds = {name: self._rounds(name, extraction, plans[name]) for name in extraction}
        everything = [each for of_dataset in rounds.values() for each in of_dataset]
        Scheduler(
            self.study, everything, self.gate, self.folder.checkpoints, self.folder.spill, -1 if on_cluster else fitting
        ).run()
        self._log_failures(everything)
        with stage("Writing the results and the report"):
            models: dict[str, str] = {}
            for main, *_ in rounds.values():
                self._keep_predictions(main)
                models.update(model_files(self.study, main, self.site))
            return self._publish(self._rows(extraction, rounds), models)

    def _extract(self, cdm: Cdm) -> Extraction:
        try:
            return extract(self.study, cdm)
        except EmptyCohortError as error:
            if not self.folder.has_complete_results():  # a coordinator wants to know why a site has none
                self._publish(iter([("attrition", error.attrition)]), {}, failure=str(error))
            raise

    def _rounds(self, name: str, extraction: Extraction, plan: Plan) -> list[Round]:
        fingerprint = fingerprints.of_dataset(extraction[name])
        return [Round(name, plan, split, fingerprint) for split in splits_of(Data(extraction[name]), self.study)]

    def _log_failures(self, rounds: Sequence[Round]) -> None:
        fits = [
            fit
            for each in rounds
            for kind in (each.selections, each.models, each.reconstructions)
            for fit in kind.values()
        ]
        for refusal in dict.fromkeys(fit.trace for fit in fits if fit.trace and fit.status != FAILED):
            self.folder.log(refusal)
        failures = {
            fit.notes[-1]: fit.trace for fit in sorted(fits, key=lambda fit: bool(fit.trace)) if fit.status == FAILED
        }
        for note, trace in failures.items():
            self.folder.log(f"{note}\n{trace}")
            warnings.warn(note, RarefeatWarning, stacklevel=4)

    def _keep_predictions(self, main: Round) -> None:
        """Who was held out, and each analysis's risk for them."""
        rows = main.split.data.dataset.rows
        risks = np.full((len(rows), len(main.plan.analyses)), np.nan, dtype=np.float32)
        for at, analysis in enumerate(main.plan.analyses):
            if (scores := main.models[analysis.name].scores) is not None:
                risks[main.split.validation(), at] = expit(scores)
        named = {f"risk:{analysis.name}": risks[:, at] for at, analysis in enumerate(main.plan.analyses)}
        with replacing(self.folder.private / f"predictions_{main.dataset}.parquet", 0o600) as file:
            pd.concat([rows.assign(held_out=main.split.held_out), pd.DataFrame(named)], axis=1).to_parquet(file)

    def _rows(self, extraction: Extraction, rounds: Mapping[str, Sequence[Round]]) -> Rows:
        yield from cohort_rows(extraction.cohort, self.gate)
        yield from method_rows(self.study, (main.plan for main, *_ in rounds.values()))
        for name, each in rounds.items():
            yield from labelled(round_rows(self.study, each, len(extraction.cohort.members), self.gate), dataset=name)
            saved = {key: model for key, model in self.saved.items() if model.dataset == name}
            external = external_rows(saved, each[0].split, self.site, self.study.evaluations, self.gate)
            yield from labelled(external, dataset=name)

    def _publish(self, rows: Rows, models: Mapping[str, str], failure: str = "") -> Results:
        site = dict(self.site)
        database_id = site.pop("database_id")
        pieces = chain([("database_meta_data", [site])], study_rows(self.study, self.gate, failure), rows)
        results = Results.released(gathered(pieces), {STUDY: as_yaml(self.study), **models}, database_id, self.gate)
        beside = report_files(results) | zip_with_contents(results)
        self.folder.publish(results.files, beside)
        return results
