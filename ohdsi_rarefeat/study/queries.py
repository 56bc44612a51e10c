"""The statements that a run sends, for a database administrator to read.

They are not put together a second time here. The study's own extraction runs, and what it sends is written down.
"""

import textwrap
import warnings
from contextlib import nullcontext
from dataclasses import replace

from ohdsi_rarefeat.cdm.catalog import Catalog, find
from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.postgres import session_settings
from ohdsi_rarefeat.cdm.tables import RELATIONSHIPS, TABLES
from ohdsi_rarefeat.cohorts.settings import AtlasCohort
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError, RarefeatWarning
from ohdsi_rarefeat.design.files import StudyLike, load_study
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.study.extraction import extract, sets_of
from ohdsi_rarefeat.study.fake_engine import FakeEngine
from ohdsi_rarefeat.study.outcomes import extract_outcomes
from ohdsi_rarefeat.study.transcript import LabellingCatalog, Transcript

_EXACT = (
    "These are the exact statements for this database. They were run to find them, since later ones hold the concept "
    "ids and source codes that earlier ones return. None holds a person's id or dates."
)
_EXAMPLES = (
    "No database was read. The tables are assumed to be those of CDM 5.4, and the lists of concept ids and codes are "
    "examples taken from the study's concept sets. A run fills in those that the database holds, and repeats the "
    "vocabulary look-ups as needed. Add --cdm for the exact statements."
)


def queries(
    study: StudyLike,
    dialect: str | None = None,
    *,
    cdm: CdmLike | None = None,
    cdm_schema: str = "cdm",
    vocabulary_schema: str | None = None,
) -> str:
    """A script of every distinct statement, each under a comment that says what it is for.

    Parameters
    ----------
    study : Study, path, name or dict
        Anything that `load_study` takes.
    dialect : str, optional
        The SQL dialect, such as "postgresql". Needed without `cdm`.
    cdm : Cdm, path or URL, optional
        With a database, the extraction is run, in its own dialect and schemas, and the statements are exact.
    cdm_schema, vocabulary_schema : str, optional
        The schemas to write in the statements when there is no database.

    Returns
    -------
    str
        The SQL script.

    Examples
    --------
    >>> "FROM omop.dbo.observation_period" in queries("mci_ad", "sql server", cdm_schema="omop.dbo")
    True
    """
    study = load_study(study)
    with nullcontext() if cdm is None else opened(cdm) as database:
        return _script(study, _dialect(dialect, database), database, cdm_schema, vocabulary_schema or cdm_schema)


def _script(study: Study, spoken: Dialect, cdm: Cdm | None, cdm_schema: str, vocabulary_schema: str) -> str:
    templates: dict[str, str] = {}
    if cdm:
        transcript = Transcript(cdm.engine, templates)
        catalog = replace(cdm.catalog, found={}, engine=transcript).including(TABLES | RELATIONSHIPS)
    else:
        catalog = Catalog.assumed(spoken, cdm_schema, vocabulary_schema).including(RELATIONSHIPS)
        transcript = Transcript(FakeEngine(catalog, sets_of(study), templates), templates)
        find(transcript, cdm_schema, ["person"])
    ending = _rehearse(study, Cdm(transcript, LabellingCatalog.like(catalog, templates)))
    numbered = []
    for number, (sql, purpose) in enumerate(transcript.statements.items(), 1):
        reads = _tables_in(sql, catalog) if sql in templates else ""
        numbered.append(f"{_comment(f'{number}. {purpose} {reads}')}\n{sql};")
    return "\n\n".join([*_opening(study, spoken, _EXACT if cdm else _EXAMPLES), *numbered, *ending]) + "\n"


def _dialect(name: str | None, cdm: Cdm | None) -> Dialect:
    named = Dialect.named(name) if name else None
    if cdm and named and named != cdm.catalog.dialect:
        raise InputError(f"The database speaks {cdm.catalog.dialect.name}, not {name}. Give either --cdm or --dialect.")
    if spoken := cdm.catalog.dialect if cdm else named:
        return spoken
    raise InputError("Name the SQL dialect with --dialect, such as postgresql, or the database with --cdm.")


def _rehearse(study: Study, cdm: Cdm) -> list[str]:
    """Read the database as a run does. Returns a closing remark, if one is due."""
    cdm.describe()
    try:
        with warnings.catch_warnings(action="ignore", category=RarefeatWarning):  # they are about the data
            (extract_outcomes if study.outcomes else extract)(study, cdm)
    except EmptyCohortError as error:
        return [_comment(f"A run stops here. {error}")]
    return []


def _opening(study: Study, dialect: Dialect, origin: str) -> list[str]:
    rights = "The statements only read, and need no right but SELECT."
    if dialect.traits.keeps_matches:
        rights = "The statements need no right but SELECT. They write only to # tables, which end with the session."
    elif any(isinstance(event, AtlasCohort) for event in study.events()):
        rights = "The statements need the right to SELECT and, for the ATLAS cohorts, to make temporary tables."
    parts = [_comment(f"What the study {study.name} sends to {dialect.name}. {rights}"), _comment(origin)]
    if dialect.name == "oracle":
        parts.append(f"{_comment('The session starts with this setting.')}\n-- {dialect.render('oracle_session')}")
    if dialect.name == "postgresql":
        remark = "Each SELECT is wrapped in COPY (...) TO STDOUT, and has a transaction of its own with these settings."
        parts.append(f"{_comment(remark)}\n{textwrap.indent(session_settings(), '-- ')}")
    return parts


def _tables_in(sql: str, catalog: Catalog) -> str:
    tables = sorted(table for table in catalog.found if catalog.is_read(table, sql))
    return f"Reads {', '.join(tables)}." if tables else ""


def _comment(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 120, initial_indent="-- ", subsequent_indent="-- ")
