"""Runs a study from the database to the report."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NoReturn

from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.core.devices import Device, on_device
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError, RarefeatWarning
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.parallel import on_cluster
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.design.files import StudyLike, as_yaml, load_study
from ohdsi_rarefeat.design.plan import entries_of, plan
from ohdsi_rarefeat.fitting.saved_models import shipped_models
from ohdsi_rarefeat.plugin.registry import UNPACKAGED
from ohdsi_rarefeat.results.bundle import STUDY, Results
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.outcomes import joined_files
from ohdsi_rarefeat.study.engine_checks import require_self_test
from ohdsi_rarefeat.study.extraction import extraction_of
from ohdsi_rarefeat.study.finished_run import FinishedRun, SiteChoices
from ohdsi_rarefeat.study.folder import RunFolder
from ohdsi_rarefeat.study.generated_cohorts import GeneratedCohorts, generated_cohorts
from ohdsi_rarefeat.study.outcomes import extract_each, extract_outcomes
from ohdsi_rarefeat.study.pipeline import Pipeline, check_machine
from ohdsi_rarefeat.study.rounds import id_in_the_network


def run(
    study: StudyLike,
    cdm: CdmLike | None = None,
    out: str | os.PathLike[str] = "out",
    *,
    database_id: str | None = None,
    min_cell_count: int | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    device: Device | None = None,
    cohort_table: str | None = None,
    cohort_ids: Sequence[int] | None = None,
) -> Results:
    """Run every analysis, and write `results/`, its zip and `report.html` to the folder `out`.

    Fits that an earlier run in `out` finished on the same data and settings are not repeated. A method that fails
    gives a warning and a status in the results, and the others go on.

    `min_cell_count` is the site's own threshold: the stricter of it and the study's applies. `n_jobs` is by default
    every core. `scheduler` is the address of a Dask cluster, to which the patient-level matrix is then sent.
    `device` is where torch and XGBoost train: "cpu", "cuda", or by default a GPU if there is one.

    `cohort_table` names a table, as `schema.table`, in which another tool has generated the study's target and outcome
    cohorts. `cohort_ids` are their ids there, by default those of a package's `inst/Cohorts.csv`.
    """
    study = load_study(study)
    plans = plan(study)
    saved = shipped_models(study)
    _check_database_id(database_id)
    generated = generated_cohorts(study, cohort_table, cohort_ids)
    gate = Gate.stricter(study.min_cell_count, min_cell_count)
    with ExitStack() as stack:
        stack.enter_context(on_device(device))
        stack.enter_context(on_cluster(scheduler))
        check_machine(plans, n_jobs)
        database = stack.enter_context(opened(cdm))
        require_self_test(database)
        folder = stack.enter_context(RunFolder.opened(user_path(out), study.name))
        choices = SiteChoices(database_id, min_cell_count, cohort_table, cohort_ids)
        last_run = FinishedRun.of(folder.path, study, database, choices)
        if (results := last_run.results()) is not None:
            return results
        last_run.forget()
        database.engine.spill_to(folder.spill)
        site = database.describe()
        site |= {"source_id": site["database_id"], "database_id": id_in_the_network(study, site, database_id)}
        folder.log(f"Running {study.name}, design {study.design_hash}")
        pipeline = Pipeline(study, plans, gate, folder, site, saved)
        work = _several_outcomes if study.outcomes else _one_outcome
        results = work(pipeline, database, generated, n_jobs, bool(scheduler))
        with stage("Writing the results and the report"):
            folder.publish_results(results)
        entries = entries_of(study, plans.values())
        if not folder.failures and all(entry.origin != UNPACKAGED for entry in entries):  # or they are fitted again
            last_run.record(entry.cls.__module__ for entry in entries)
        return results


def _one_outcome(
    pipeline: Pipeline, cdm: Cdm, generated: Mapping[str, GeneratedCohorts], n_jobs: int | None, on_cluster: bool
) -> Results:
    cohorts = generated.get("")
    pipeline = replace(pipeline, cohort_ids=str(cohorts or ""))
    study = cohorts.standing_in(pipeline.study) if cohorts else pipeline.study
    try:
        extraction = extraction_of(study, cdm, is_for_a_run=True)
    except EmptyCohortError as error:
        _stop(pipeline.folder, pipeline.after_earlier_rounds(error).failure(error), error)
    pipeline = pipeline.after_earlier_rounds(extraction)
    return pipeline.results(extraction, extraction.cohort, n_jobs, on_cluster=on_cluster)


def _several_outcomes(
    whole: Pipeline, cdm: Cdm, generated: Mapping[str, GeneratedCohorts], n_jobs: int | None, on_cluster: bool
) -> Results:
    """An outcome that nobody is at risk of is marked as failed, and the others go on."""
    gate = replace(whole.gate, rounds_every_count=True)
    parts = {}
    errors = []
    if generated:
        extractions = dict(extract_each(whole.study, cdm, generated))
    else:
        extractions = extract_outcomes(whole.study, cdm, is_for_a_run=True)
    for name, extraction in extractions.items():
        pipeline = replace(whole, study=whole.study.for_outcome(name), gate=gate, folder=whole.folder.for_outcome(name))
        pipeline = replace(pipeline, cohort_ids=str(generated.get(name, "")))
        if isinstance(extraction, EmptyCohortError):
            parts[name] = pipeline.failure(extraction)
            errors.append(extraction)
            warnings.warn(f"The outcome {name} was not studied. {extraction}", RarefeatWarning, stacklevel=3)
        else:
            parts[name] = pipeline.results(extraction, extraction.cohort, n_jobs, on_cluster=on_cluster)
    results = Results.with_manifest(joined_files(parts) | {STUDY: as_yaml(whole.study).encode()})
    if len(errors) == len(parts):
        _stop(whole.folder, results, errors[0])
    return results


def _stop(folder: RunFolder, explanation: Results, error: EmptyCohortError) -> NoReturn:
    """Complete results are never replaced by an explanation of why there are none."""
    if not folder.has_complete_results():
        folder.publish_results(explanation)
    raise error


def _check_database_id(database_id: str | None) -> None:
    """Half of the ids that Strategus makes are negative numbers."""
    if database_id is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,49}|-[0-9]{1,49}", database_id):
        raise InputError(f"{database_id!r} cannot be a database id. Use up to 50 letters, digits, dots, _ and -.")
