"""ATLAS cohorts as the files that CohortGenerator reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from ohdsi_rarefeat.results.csv_files import to_csv

TARGET_ID = 1
OUTCOME_ID = 2


@dataclass(frozen=True)
class ExportedCohort:
    cohort_id: int
    name: str
    logic_description: str
    definition: dict[str, Any]
    """The JSON that ATLAS imports."""
    sql: str
    """The OHDSI-SQL that Circe compiles from `definition`."""
    limits: tuple[str, ...]
    """A sentence for each way in which the definition differs from the study."""

    @classmethod
    def compiled(cls, cohort_id: int, name: str, logic: str, definition: dict[str, Any], limits: Sequence[str]) -> Self:
        from ohdsi_rarefeat.cohorts.atlas.compiler import compile_definition  # takes a second to import

        unshared = json.loads(json.dumps(definition))  # one criterion can stand in several rules
        return cls(cohort_id, name, logic, unshared, compile_definition(unshared), tuple(dict.fromkeys(limits)))


def cohort_files(cohorts: Sequence[ExportedCohort]) -> dict[str, bytes]:
    """The list of the cohorts, and each one's JSON and SQL."""
    listed = [
        {
            "atlas_id": each.cohort_id,
            "cohort_id": each.cohort_id,
            "cohort_name": each.name,
            "logic_description": each.logic_description,
            "generate_stats": False,
        }
        for each in cohorts
    ]
    files = {"Cohorts.csv": to_csv(pd.DataFrame(listed))}
    for each in cohorts:
        files[f"cohorts/{each.cohort_id}.json"] = json.dumps(each.definition, indent=2).encode()
        files[f"sql/sql_server/{each.cohort_id}.sql"] = each.sql.encode("utf-8")
    return files


def in_folder(folder: str, files: dict[str, bytes]) -> dict[str, bytes]:
    return {f"{folder}/{name}": content for name, content in files.items()}
