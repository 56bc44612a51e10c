"""The self-test: the real queries, on rows that the queries themselves hold, against answers worked out beforehand."""

import os
import warnings
from collections.abc import Iterable, Iterator

from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.engines.base import first_line
from ohdsi_rarefeat.core.errors import DatabaseError, RarefeatWarning
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.study.check_table import Finding
from ohdsi_rarefeat.study.engine_checks.example import Check
from ohdsi_rarefeat.study.engine_checks.functions import function_checks
from ohdsi_rarefeat.study.engine_checks.studies import study_checks

SKIP = "RAREFEAT_SKIP_SELF_TEST"
_REMEDY = (
    "Results from this engine could be wrong. Report this message, which holds none of your data. "
    "Meanwhile, export the tables and use `rarefeat load`."
)


def run_self_test(cdm: Cdm) -> list[Finding]:
    """A finding for each check. Single functions come first, and if one fails, no study is tried."""
    findings = list(_findings("Testing SQL functions", function_checks(cdm.engine)))
    if not _failures(findings):
        findings += _findings("Testing a study's queries", study_checks(cdm.engine))
    if not _failures(findings):
        cdm.engine.needs_self_test = False
    return findings


def is_due(cdm: Cdm) -> bool:
    """Whether a study must wait for the self-test."""
    return cdm.engine.needs_self_test and os.environ.get(SKIP) != "1"


def require_self_test(cdm: Cdm) -> None:
    """On an engine that the project never ran, raise unless the self-test passes. A connection is tested once."""
    if is_due(cdm) and (found := summary(run_self_test(cdm))).status == "problem":
        raise DatabaseError(f"The self-test failed on {cdm.engine.label}.\n{found.finding}\n{found.remedy}")


def summary(findings: list[Finding]) -> Finding:
    """All the checks as one row."""
    if failures := _failures(findings):
        return Finding("Self-test", "problem", "\n".join(f"{each.item}: {each.finding}" for each in failures), _REMEDY)
    return Finding("Self-test", "ok", f"All {len(findings)} checks gave the known answers")


def _failures(findings: Iterable[Finding]) -> list[Finding]:
    return [each for each in findings if each.status == "problem"]


def _findings(title: str, checks: list[Check]) -> Iterator[Finding]:
    with stage(title, len(checks)) as advance, warnings.catch_warnings(action="ignore", category=RarefeatWarning):
        for check in checks:
            fault = _fault(check)
            yield Finding(check.name, "problem", fault, _REMEDY) if fault else Finding(check.name, "ok", "As known")
            advance()


def _fault(check: Check) -> str:
    try:
        found = check.find()
    except Exception as error:  # a wrong answer to one query can upset any code that comes after it
        return f"failed with: {first_line(error)}."
    return "" if found == check.answer else f"gave {found}, where {check.answer} is right."
