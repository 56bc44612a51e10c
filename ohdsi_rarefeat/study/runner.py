"""Runs a study from the database to the report."""

import os
import re
from contextlib import ExitStack

from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.parallel import on_cluster
from ohdsi_rarefeat.design.files import StudyLike, load_study
from ohdsi_rarefeat.design.plan import plan
from ohdsi_rarefeat.fitting.saved_models import shipped_models
from ohdsi_rarefeat.results.bundle import Results
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.study.extraction import extract
from ohdsi_rarefeat.study.folder import RunFolder
from ohdsi_rarefeat.study.pipeline import Pipeline, check_workers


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
    plans = plan(study)
    saved = shipped_models(study)
    _check_database_id(database_id)
    check_workers(n_jobs)
    gate = Gate.stricter(study.min_cell_count, min_cell_count)
    with ExitStack() as stack:
        database = stack.enter_context(opened(cdm))
        stack.enter_context(on_cluster(scheduler))
        folder = stack.enter_context(RunFolder.opened(user_path(out), study.name))
        database.engine.spill_to(folder.spill)
        site = database.describe()
        site |= {"source_id": site["database_id"], "database_id": database_id or site["database_id"]}
        pipeline = Pipeline(study, plans, gate, folder, site, saved)
        folder.log(f"Running {study.name}, design {study.design_hash}")
        try:
            extraction = extract(study, database)
        except EmptyCohortError as error:
            pipeline.publish_failure(error)
            raise
        return pipeline.complete(extraction, extraction.cohort, n_jobs, on_cluster=bool(scheduler))


def _check_database_id(database_id: str | None) -> None:
    if database_id is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,49}", database_id):
        raise InputError(f"{database_id!r} cannot be a database id. Use up to 50 letters, digits, dots, _ and -.")
