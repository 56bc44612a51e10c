"""Brings the tables of earlier results to the present data model."""

import pandas as pd

from ohdsi_rarefeat.core.migrations import Format
from ohdsi_rarefeat.results.csv_files import DTYPES
from ohdsi_rarefeat.results.schema import FORMAT_VERSION, SQL_TYPES, built_in_tables, with_database_id

Tables = dict[str, pd.DataFrame]


def _with_every_column(tables: Tables) -> Tables:
    """Add the tables and columns that the data model has gained, as empty. Most changes need no more than this."""
    tables = dict(tables)
    for name, table in built_in_tables().items():
        frame = tables.get(name, pd.DataFrame())
        columns = with_database_id(table).columns
        for column in [each for each in columns if each.name not in frame]:
            sql_type = SQL_TYPES[column.kind]
            empty = pd.Series("" if sql_type == "text" else None, frame.index, dtype=DTYPES[sql_type])
            frame = frame.assign(**{column.name: empty})
        tables[name] = frame[[column.name for column in columns]]
    return tables


def _from_format_1(tables: Tables) -> Tables:
    """A group was a list of single codes, which is an expression without descendants or exclusions."""
    tables = _with_every_column(tables)
    tables["selected_groups"] = tables["selected_groups"].fillna({"with_descendants": 0, "is_excluded": 0})
    tables["missing_features"] = tables["missing_features"].fillna({"with_descendants": 0})
    return tables


RESULTS_FORMAT = Format[Tables](FORMAT_VERSION, {1: _from_format_1})
