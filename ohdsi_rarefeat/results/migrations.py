"""Brings the tables of earlier results to the present data model."""

import pandas as pd

from ohdsi_rarefeat.core.migrations import Format
from ohdsi_rarefeat.core.tables import Table
from ohdsi_rarefeat.results.csv_files import DTYPES, NUMBER, TEXT
from ohdsi_rarefeat.results.schema import (
    DESIGN_HASH,
    FORMAT_VERSION,
    SQL_TYPES,
    STUDY_ROUND,
    built_in_specification,
    built_in_tables,
    specification,
    with_run_keys,
)

Tables = dict[str, pd.DataFrame]
RENAMED_TYPES = {"text": TEXT, "float": NUMBER}
"""The data types of format 1, by their present names."""


def upgraded_specification(stored: pd.DataFrame) -> pd.DataFrame:
    """The data model of earlier results once their tables are upgraded: today's, and their plugins' tables."""
    parts = [built_in_specification()]
    for name, columns in stored[~stored.table_name.isin(built_in_tables())].groupby("table_name", sort=False):
        parts += [columns, specification([Table(str(name), (DESIGN_HASH, STUDY_ROUND))])]
    return pd.concat(parts, ignore_index=True).drop_duplicates(["table_name", "column_name"], ignore_index=True)


def _with_every_column(tables: Tables) -> Tables:
    """Add the tables and columns that the data model has gained, as empty. Most changes need no more than this."""
    tables = dict(tables)
    for name, table in built_in_tables().items():
        frame = tables.get(name, pd.DataFrame())
        columns = with_run_keys(table).columns
        for column in [each for each in columns if each.name not in frame]:
            sql_type = SQL_TYPES[column.kind]
            empty = pd.Series("" if sql_type == TEXT else None, frame.index, dtype=DTYPES[sql_type])
            frame = frame.assign(**{column.name: empty})
        tables[name] = frame[[column.name for column in columns]]
    return tables


def _from_format_1(tables: Tables) -> Tables:
    """Every run was a first round, and every group a list of single codes, without descendants or exclusions."""
    run = {DESIGN_HASH.name: tables["study"].design_hash[0], STUDY_ROUND.name: 1}
    types = {DESIGN_HASH.name: "str", STUDY_ROUND.name: "Int64"}
    tables = {name: frame.assign(**run).astype(types) for name, frame in tables.items()}
    tables = _with_every_column(tables)
    tables["selected_groups"] = tables["selected_groups"].fillna({"with_descendants": 0, "is_excluded": 0})
    tables["missing_features"] = tables["missing_features"].fillna({"with_descendants": 0})
    return tables


RESULTS_FORMAT = Format[Tables](FORMAT_VERSION, {1: _from_format_1})
