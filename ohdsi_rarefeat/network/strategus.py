"""The work behind a study package's Strategus module, which only hands over its settings."""

import os
import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from urllib.parse import parse_qsl

from pydantic import SecretStr, ValidationError
from sqlalchemy.engine import URL

from ohdsi_rarefeat.cdm.connect import connect
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError
from ohdsi_rarefeat.core.folders import write_folder
from ohdsi_rarefeat.core.settings import Settings
from ohdsi_rarefeat.design.files import load_study
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.results.bundle import SPECIFICATION, Results, load_results
from ohdsi_rarefeat.results.contents import zip_with_contents
from ohdsi_rarefeat.results.csv_files import to_csv
from ohdsi_rarefeat.study.runner import run

JOB_VARIABLE = "RAREFEAT_STRATEGUS_JOB"
MODULE = "RarefeatModule.R"
PREFIX = "rf_"
"""Strategus keeps every module's tables in one schema, and has a `database_meta_data` of its own."""
_SAME_IN_LIBPQ = {"user", "password", "sslmode", "sslrootcert"}
"""The settings of PostgreSQL's JDBC driver that ours has too, under the same name."""


class Connection(Settings):
    """DatabaseConnector's connection details."""

    dbms: str
    server: str = ""
    port: int | None = None
    user: str | None = None
    password: SecretStr | None = None
    connection_string: SecretStr | None = None
    extra_settings: SecretStr | None = None

    def address(self) -> str:
        """The same database as `connect` takes it. If that cannot be worked out, the site says it in RAREFEAT_CDM."""
        if self.dbms == "duckdb" and self.server:
            return self.server
        if self.dbms == "postgresql" and (url := self._postgres_url()):
            return url.render_as_string(hide_password=False)
        if address := os.environ.get("RAREFEAT_CDM"):
            return address
        raise InputError(
            f"These connection details for {self.dbms} cannot be turned into an address for Python. "
            "Put the same database's URL in the environment variable RAREFEAT_CDM."
        )

    def _postgres_url(self) -> URL | None:
        """None if a setting would be lost, since it might be the one that asks for encryption."""
        port = f":{self.port}" if self.port else ""
        from_parts = f"jdbc:postgresql://{self.server.replace('/', f'{port}/', 1)}?{_revealed(self.extra_settings)}"
        jdbc = _revealed(self.connection_string) or from_parts
        parts = re.fullmatch(r"jdbc:postgresql://([\w.-]+)(?::(\d+))?/([^?%]+)(?:\?(.*))?", jdbc)
        if parts is None:
            return None
        settings = dict(parse_qsl(parts[4] or "", keep_blank_values=True))
        if not _SAME_IN_LIBPQ.issuperset(settings):
            return None
        user = settings.pop("user", self.user)
        password = settings.pop("password", _revealed(self.password))
        return URL.create("postgresql", user, password or None, parts[1], int(parts[2] or 5432), parts[3], settings)


class Job(Settings):
    """What the module knows from Strategus's analysis specification and execution settings."""

    study_folder: Path
    design_hash: str
    cohort_ids: list[int] | None = None
    connection: Connection
    cdm_schema: str
    cohort_table: str
    database_id: int | str
    min_cell_count: int
    jobs: int
    work_folder: Path
    results_folder: Path


def module_files() -> dict[str, bytes]:
    """The module, by its path in a study package. It is the same for every study."""
    return {f"R/{MODULE}": (files(__package__) / "templates" / MODULE).read_bytes()}


def job_from_environment() -> Job:
    """The job holds a password, so it is never on a command line, and no worker inherits it."""
    try:
        return Job.model_validate_json(os.environ.pop(JOB_VARIABLE, ""))
    except ValidationError as error:
        places = ", ".join(".".join(map(str, each["loc"])) for each in error.errors()) or "all of it"
        raise InputError(
            f"{JOB_VARIABLE} does not hold a valid job (see {places}). A study package's R/{MODULE} sets it, "
            "and needs the version of ohdsi-rarefeat in that package's requirements.txt."
        ) from None


def run_job(job: Job) -> Results:
    """Run the study in the work folder, and put only what may be shared into the results folder."""
    study = load_study(job.study_folder)
    if study.design_hash != job.design_hash:
        raise InputError(
            f"The analysis specification was made for another design than the one in {job.study_folder}. "
            "Make it again from this study package."
        )
    if job.work_folder.resolve().is_relative_to(job.results_folder.resolve().parent):
        raise InputError(
            "The work folder lies in the results folder, so its patient-level files would be shared. "
            "Give Strategus a workFolder outside its resultsFolder."
        )
    try:
        results = _run(study, job)
    except EmptyCohortError:
        with suppress(InputError):  # the coordinator will want to know at which step the cohort became empty
            _share(load_results(job.work_folder), job.results_folder)
        raise
    _share(results, job.results_folder)
    return results


def _run(study: Study, job: Job) -> Results:
    with connect(job.connection.address(), cdm_schema=job.cdm_schema) as cdm:
        return run(
            study,
            cdm,
            job.work_folder,
            database_id=str(job.database_id),
            min_cell_count=max(job.min_cell_count, 1),  # Strategus allows 0
            n_jobs=job.jobs,
            cohort_table=job.cohort_table,
            cohort_ids=job.cohort_ids,
        )


def _share(results: Results, folder: Path) -> None:
    """The prefixed tables are for Strategus's results database, and the zip is for `merge`."""
    shared = {f"{PREFIX}{name}.csv": results.files[f"{name}.csv"] for name in results}
    model = results.specification
    shared[SPECIFICATION] = to_csv(model.assign(table_name=PREFIX + model.table_name))
    write_folder(folder, shared | zip_with_contents(results), overwrite=True)


def _revealed(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""
