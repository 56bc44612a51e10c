"""Joins the results of a study's several outcomes into one set of files, and takes them apart again.

Each outcome is a whole study of its own. In the joined files every table has a further key that names the outcome.
"""

from collections.abc import Mapping

import pandas as pd

from ohdsi_rarefeat.core.tables import Column, Table
from ohdsi_rarefeat.design.files import as_yaml, parse_study
from ohdsi_rarefeat.results.bundle import SPECIFICATION, STUDY, Results
from ohdsi_rarefeat.results.csv_files import to_csv
from ohdsi_rarefeat.results.schema import specification

_MODELS = "models/"


def joined_files(parts: Mapping[str, Results]) -> dict[str, bytes]:
    """The tables, their data model and the saved models of every outcome."""
    model = pd.concat([part.specification for part in parts.values()]).drop_duplicates(["table_name", "column_name"])
    files = {}
    for table, columns in model.groupby("table_name", sort=False):
        key = _key_of(str(table))
        frames = [part[table].assign(**{key: name}) for name, part in parts.items() if table in part]
        files[f"{table}.csv"] = to_csv(pd.concat(frames)[[key, *columns.column_name]])
    files[SPECIFICATION] = to_csv(with_outcome_key(model))
    for name, part in parts.items():
        models = {path: content for path, content in part.files.items() if path.startswith(_MODELS)}
        files |= {path.replace(_MODELS, f"{_MODELS}{name}.", 1): content for path, content in models.items()}
    return files


def with_outcome_key(model: pd.DataFrame) -> pd.DataFrame:
    """The data model of several outcomes, from that of one."""
    described = []
    for table, columns in model.groupby("table_name", sort=False):
        key = Column(_key_of(str(table)), "text", "The outcome's name in the study file.", key=True)
        described += [specification([Table(str(table), (key,))]), columns]
    return pd.concat(described)


def outcomes_in(results: Results) -> list[str]:
    """Empty for the results of a study with a single outcome."""
    return list(results["study"].get(_key_of("study"), ()))


def of_outcome(results: Results, name: str) -> Results:
    """One outcome's results, as a study of that outcome alone would have written them."""
    model = results.specification
    files = {SPECIFICATION: to_csv(model[model.column_name != model.table_name.map(_key_of)])}
    for table, frame in results.items():
        key = _key_of(table)
        files[f"{table}.csv"] = to_csv(frame[frame[key] == name].drop(columns=key))
    prefix = f"{_MODELS}{name}."
    for path, content in results.files.items():
        if path.startswith(prefix):
            files[_MODELS + path.removeprefix(prefix)] = content
    study = parse_study(results.files[STUDY], "The study in the results")
    files[STUDY] = as_yaml(study.for_outcome(name)).encode()
    return Results.with_manifest(files)


def _key_of(table: str) -> str:
    """In the table `study`, `outcome` is already the outcome's description."""
    return "outcome_name" if table == "study" else "outcome"
