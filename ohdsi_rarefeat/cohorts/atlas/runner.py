"""Runs the script that Circe compiles, in temporary tables of the session.

The script is never sent as it is. Only its SELECTs are taken from it, and the engine decides how to hold their rows,
so no statement here can write to a table that outlives the session.
"""

import hashlib
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import pyarrow as pa

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import NEVER
from ohdsi_rarefeat.cdm.loading.tables import cdm_tables
from ohdsi_rarefeat.cdm.tables import CdmColumn
from ohdsi_rarefeat.cohorts.atlas.compiler import compile_definition
from ohdsi_rarefeat.core.errors import DatabaseError, RarefeatWarning

_RESULT = "result"
_CDM_TABLE = re.compile(r"@(?:cdm|vocabulary)_database_schema\.(\w+)(\s+where\b)?", re.IGNORECASE)
_KINDS: dict[pa.DataType, Literal["id", "number", "text"]] = {
    pa.int64(): "id",
    pa.float64(): "number",
    pa.string(): "text",
}


def generate(definition: Mapping[str, Any], cdm: Cdm) -> str:
    """Build the cohort, and return the name of a temporary table with its person_id, start_date and end_date."""
    engine = cdm.engine
    dialect = cdm.catalog.dialect
    script, parameters = _without_values(compile_definition(definition))
    parameters |= _views(script, cdm.catalog)
    selects = dict(_selects(script))
    # Cohorts that differ in anything, the schemas included, must not meet in a session that they share.
    tag = hashlib.sha256(repr((script, parameters)).encode()).hexdigest()[:12]
    names = {step: dialect.temporary(f"rarefeat_{tag}_{step}") for step in selects}
    parameters |= {f"step_{step}": name for step, name in names.items()}
    for step, select in selects.items():
        engine.keep(names[step], dialect.create_temporary(names[step], select, **parameters))
    engine.release(name for step, name in names.items() if step != _RESULT)
    return names[_RESULT]


def _without_values(script: str) -> tuple[str, dict[str, str]]:
    """The script without comments, and with parameters for its strings and id lists, out of the translator's reach."""
    values: dict[str, str] = {}

    def replace(match: re.Match[str]) -> str:
        return "" if match[0].startswith("--") else "@" + values.setdefault(match[0], f"value_{len(values)}")

    script = re.sub(r"--.*|'[^']*'|(?<= in )\([\d,]+\)", replace, script)
    # Circe leaves SqlRender's conditional around the test of the inclusion rules. Its condition is always true.
    script = re.sub(r"\{\d+ != 0\}\?\{([^{}]*)\}", r"\1", script)
    # Vocabularies that were loaded from CSV often hold '' for "valid".
    script = re.sub(r"(?i)(\w+\.invalid_reason) is null", r"COALESCE(\1, '') = ''", script)
    return script, {name: value for value, name in values.items()}


def _views(script: str, catalog: Catalog) -> dict[str, str]:
    """For each CDM table in the script, a view of those columns that the script names."""
    tables = sorted({match[1].lower() for match in _CDM_TABLE.finditer(script)})
    if "concept" in tables and not catalog.has("concept"):
        raise DatabaseError(
            "An ATLAS cohort needs the concept table, which this CDM lacks. Name the vocabulary's schema with "
            "--vocabulary-schema, or define the cohort by concept sets in the study file."
        )
    words = set(re.findall(r"\w+", script.lower()))
    wanted = {table: _columns(table, words) for table in tables}
    catalog = catalog.including(wanted)
    for table in tables:
        if not catalog.has(table):
            message = f"An ATLAS cohort reads the {table} table, which this CDM lacks. It counts as empty."
            warnings.warn(message, RarefeatWarning, stacklevel=2)
    return {f"table_{table}": catalog.view(table, columns) for table, columns in wanted.items()}


def _columns(table: str, words: set[str]) -> dict[str, CdmColumn]:
    return {
        name: CdmColumn(name, _KINDS.get(column.type, "date"), required=column.status == "required")
        for name, column in cdm_tables()[table].items()
        if name in words
    }


def _selects(script: str) -> Iterator[tuple[str, str]]:
    """Each table that the script fills, with the SELECT that fills it. `@into` follows the SELECT's columns."""
    script = _CDM_TABLE.sub(lambda match: f"@table_{match[1].lower()}{' c WHERE' if match[2] else ''}", script)
    script = re.sub(r"#(\w+)", lambda match: f"@step_{match[1].lower()}", script)
    for statement in re.sub(r"\s*\n\s*", "\n", script).split(";"):
        statement = statement.strip()
        if empty := re.fullmatch(r"(?is)CREATE TABLE @step_(\w+) \((.*)\)", statement):
            nulls = (f"CAST(NULL AS BIGINT) AS {column.split()[0]}" for column in empty[2].split(","))
            yield empty[1], f"SELECT {', '.join(nulls)} @into WHERE {NEVER}"
        elif filled := re.fullmatch(r"(?is)INSERT INTO @step_(\w+) \(([^)]*)\)\s*(.*)", statement):
            yield filled[1], f"SELECT {filled[2]} @into FROM ({filled[3]}) s"
        elif statement.startswith("INSERT INTO @target_database_schema"):
            yield _RESULT, _final_select(statement)
        elif selected := re.fullmatch(r"(?is)((?:SELECT|WITH)\b.*?)\bINTO @step_(\w+)(.*)", statement):
            yield selected[2], f"{selected[1]}@into{selected[3]}"


def _final_select(insert: str) -> str:
    """Circe's last columns have no names where a censoring window applies, so they are named here."""
    select = re.search(r"(?s)person_id, (start_date|CASE .*? END), (end_date|CASE .*? END)\b.*?(FROM .*)", insert)
    assert select, "the pinned ohdsi-circepy ends every script this way"
    return f"SELECT person_id, {select[1]} AS start_date, {select[2]} AS end_date @into {select[3]}"
