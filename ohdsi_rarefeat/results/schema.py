"""The results data model, and its form in OHDSI's resultsDataModelSpecification.csv."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

import pandas as pd
import yaml

from ohdsi_rarefeat.core.own_yaml import Loader
from ohdsi_rarefeat.core.tables import Column, Kind, Table
from ohdsi_rarefeat.results.csv_files import NUMBER, TEXT

FORMAT_VERSION = 2
# What stands in a table in place of a selection's name.
COVARIATES = "(covariates)"
BASELINE = "(baseline)"
NETWORK = "network"
"""The name of a network score among a package's saved models, and its database id."""
NETWORK_SCORE = "network_score"
"""The selection and the analysis as which a site validates that score."""
LEFT_OUT = "network_score_left_out"
"""The analysis of the score that the other sites would have made without this one."""
WITHHELD_CODE = "(withheld)"
"""In results of format 1, this stands for the codes of a group that too few persons have."""
DATABASE_ID = Column("database_id", "text", "The site.", key=True)
DESIGN_HASH = Column("design_hash", "text", "Equal wherever the same design was run.", key=True)
STUDY_ROUND = Column("study_round", "integer", "The round of a network study, from 1.", key=True)
RUN_KEYS = [DATABASE_ID.name, DESIGN_HASH.name, STUDY_ROUND.name]
"""The keys that tell one run's rows from those of another."""
SQL_TYPES: dict[Kind, str] = {
    "text": TEXT,
    "remark": TEXT,
    "integer": "bigint",
    "derived_integer": "bigint",
    "number": NUMBER,
    "flag": "int",
    "count": "bigint",
    "exact_count": "bigint",
    "derived": NUMBER,
    "derived_count": "bigint",
}
_COUNTS = ("count", "exact_count", "derived_count")


@cache
def built_in_tables() -> dict[str, Table]:
    """Every table that a run can write without plugins, by name, without the keys that every table has."""
    return tables_from_yaml((files(__package__) / "tables.yaml").read_text(encoding="utf-8"))


def built_in(name: str) -> Table:
    return built_in_tables()[name]


def as_plugin_table(table: Table, *keys: str) -> Table:
    """A plugin's table as the results hold it: under a name of its own, and with these further keys."""
    added = tuple(Column(key, "text", f"The {key.replace('dataset', 'data set')}.", key=True) for key in keys)
    return replace(table, name=f"plugin_{table.name}"[:55], columns=(*added, *table.columns))


def tables_from_yaml(text: str) -> dict[str, Table]:
    """Tables described as in `tables.yaml`."""
    return {name: _table(name, described) for name, described in yaml.load(text, _InOrder).items()}


class _InOrder(Loader):
    """Puts merged keys where `<<` stands, since their order is that of the columns."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        node.value = [
            each for key, value in node.value for each in (value.value if key.value == "<<" else [(key, value)])
        ]


def _table(name: str, described: Mapping[str, Any]) -> Table:
    columns = (
        Column(each, kind, text, each in described["key"]) for each, (kind, text) in described["columns"].items()
    )
    return Table(name, tuple(columns), described["description"], described.get("rule"), trusted_text=True)


def with_run_keys(table: Table) -> Table:
    """A table as a run writes it."""
    return replace(table, columns=(DATABASE_ID, *with_study_keys(table).columns))


def with_study_keys(table: Table) -> Table:
    """The design and the round come last, unless the table has a place for them."""
    keys = {column.name: column for column in (DESIGN_HASH, STUDY_ROUND)}
    own = [keys.get(column.name, column) for column in table.columns]
    added = [column for column in keys.values() if column not in own]
    return replace(table, columns=(*own, *added))


def built_in_specification() -> pd.DataFrame:
    """The data model of a run with one outcome and no plugin."""
    return _built_in_specification().copy(deep=False)


@cache
def _built_in_specification() -> pd.DataFrame:
    return specification(map(with_run_keys, built_in_tables().values()))


def specification(tables: Iterable[Table]) -> pd.DataFrame:
    """A row per column, as ResultModelManager reads it."""
    rows = [
        {
            "table_name": table.name,
            "column_name": column.name,
            "data_type": SQL_TYPES[column.kind],
            "is_required": "Yes" if column.key else "No",
            "primary_key": "Yes" if column.key else "No",
            "min_cell_count": "Yes" if column.kind in _COUNTS else "No",
            "description": column.description,
        }
        for table in tables
        for column in table.columns
    ]
    return pd.DataFrame(rows)
