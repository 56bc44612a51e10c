"""From an ATLAS definition to OHDSI-SQL, by ohdsi-circepy."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import Any

from circe.api import build_cohort_query
from circe.cohortdefinition import CohortExpression
from pydantic import ValidationError

from ohdsi_rarefeat.cohorts.atlas.schema import Definition
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.validation import explain

MAX_DEPTH = 60
MAX_CRITERIA = 500
MAX_SQL_LENGTH = 5_000_000
_REMEDY = "Correct it in ATLAS, or generate the cohort there and name its cohort table in the study file."


def expression_of(download: Mapping[str, Any]) -> dict[str, Any]:
    """The definition itself. ATLAS's web API wraps it in a record with the cohort's name and author."""
    inner = download.get("expression", download)
    try:
        return dict(json.loads(inner) if isinstance(inner, str) else inner)
    except (ValueError, TypeError, RecursionError):
        raise InputError("The ATLAS definition's expression is not JSON. Copy it from ATLAS's JSON tab.") from None


def compile_definition(definition: Mapping[str, Any]) -> str:
    """The script that ATLAS would run, with its usual parameters such as `@cdm_database_schema` left open.

    >>> entry = {"CriteriaList": [{"Death": {}}], "ObservationWindow": {"PriorDays": 0, "PostDays": 0}}
    >>> sql = compile_definition({"PrimaryCriteria": entry | {"PrimaryCriteriaLimit": {"Type": "First"}}})
    >>> "FROM @cdm_database_schema.DEATH" in sql
    True
    """
    checked = checked_definition(definition)
    with _explained():
        sql = str(build_cohort_query(CohortExpression.model_validate(checked.plain())))
        _require_meaning(sql, {each.id for each in checked.concept_sets})
    return sql


def checked_definition(definition: Mapping[str, Any]) -> Definition:
    """A download from ATLAS, once it is known to hold only what can be compiled."""
    expression = expression_of(definition)
    if "items" in expression:
        raise InputError("This is an ATLAS concept set, not a cohort. Put it under concept_sets, and use its name.")
    _require_modest_size(expression)
    with _explained():
        return Definition.model_validate(expression)


@contextmanager
def _explained() -> Iterator[None]:
    """Turns the errors of pydantic and of Circe into messages."""
    try:
        yield
    except ValidationError as error:
        raise InputError(
            f"The ATLAS definition cannot be used. {_REMEDY} It has {explain(error, Definition)}"
        ) from None
    except (ValueError, RuntimeError, OverflowError) as error:
        raise InputError(f"The ATLAS definition cannot be used: {str(error)[:300].rstrip('.')}. {_REMEDY}") from None


def _require_modest_size(definition: dict[str, Any]) -> None:
    level: list[Any] = [definition]
    n_criteria = 0
    for _ in range(MAX_DEPTH):
        records = [each for each in level if isinstance(each, dict)]
        for key, value in (item for record in records for item in record.items()):
            n_criteria += len(value) if isinstance(value, list) and re.search("(?i)criteria|groups", str(key)) else 0
        lists = [*(record.values() for record in records), *(each for each in level if isinstance(each, list))]
        level = [item for each in lists for item in each]
    if level or n_criteria > MAX_CRITERIA:
        raise InputError(
            f"The ATLAS definition has over {MAX_CRITERIA} criteria or {MAX_DEPTH} levels of nesting. {_REMEDY}"
        )


def _require_meaning(sql: str, concept_sets: set[int]) -> None:
    """Circe compiles a concept set that does not exist to one that matches nothing, and any three numbers to a date."""
    if len(sql) > MAX_SQL_LENGTH:
        raise ValueError(f"its SQL is over {MAX_SQL_LENGTH:,} characters long")
    if unknown := set(re.findall(r"codeset_id = (-?\w+)", sql)) - set(map(str, concept_sets)):
        raise ValueError(f"a criterion uses concept set {min(unknown)}, which is not among its ConceptSets")
    for parts in set(re.findall(r"DATEFROMPARTS\((\d+), (\d+), (\d+)\)", sql)):
        try:
            date(*map(int, parts))
        except ValueError:
            raise ValueError(f"{'-'.join(parts)} is not a date") from None
