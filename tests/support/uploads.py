"""Results with the values that are easily changed on the way into a database."""

import io
import math
from functools import cache

import pandas as pd

from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Column, Table
from ohdsi_rarefeat.design.files import load_study
from ohdsi_rarefeat.evaluation.cohort import study_pieces
from ohdsi_rarefeat.results.bundle import Results
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.schema import as_plugin_table, built_in

CODES = ["250.00", "007", "1e5", "2010-01-01", "TRUE", 'a "b", c\nd', "Ménière's; DROP TABLE study --", "\\N"]
P_VALUES = [1.234e-300, 4.321e-17, 1e-05, 0.0004999, 0.1, 1.0, 0.0, None]
RANKS = as_plugin_table(Table("ranks", (Column("code", "text", key=True), Column("round", "integer"))), "dataset")


@cache
def awkward_results(database_id, study_round=1, n_rows=None, plugin_table=RANKS):
    """A site's results in which every code looks like something else, and one numeric column is empty throughout."""
    gate = Gate(5)
    [(_, [run])] = study_pieces(load_study("mci_ad"), gate)
    rows = list(enumerate(zip(CODES, P_VALUES, strict=True)))[:n_rows]
    group = {"dataset": "history", "selection": "tgl", SMALLEST_CELL: 100}
    tables = {
        built_in("study"): [run | {"design_hash": "0e12", "study_round": study_round, "package_version": "0.10"}],
        built_in("database_meta_data"): [{"cdm_release_date": "2024-01-31", "cdm_version": "5.40"}],
        built_in("methods"): [{"kind": "selector", "name": "tgl", "method": "tgl", "parameters": '{"a": [1, "b"]}'}],
        built_in("common_codes"): [
            {"dataset": "history", "feature_id": f"V:{at}", "code": code, "concept_id": 2**40 + at, "persons": 3 * at}
            for at, (code, _) in rows
        ],
        built_in("relative_risk"): [
            group | {"group_id": at, "group_name": code, "p_value": p, "relative_risk_upper": p or math.inf}
            for at, (code, p) in rows
        ],
    }
    if plugin_table:
        tables[plugin_table] = [{"dataset": "history", "code": code, "round": at} for at, (code, _) in rows]
    return Results.released({table: pd.DataFrame(rows) for table, rows in tables.items()}, {}, database_id, gate)


def two_sites_two_rounds():
    """The second id is of the kind that Strategus makes."""
    return [awkward_results(site, study_round) for site in ("007", "-1234567890") for study_round in (1, 2)]


def in_order(rows):
    return sorted(map(list, rows), key=repr)


def rows_in_files(runs, table):
    """What the runs' CSV files say, read without our own reader. An empty cell is None."""
    rows = []
    for results in runs:
        model = results.specification.query("table_name == @table")
        kinds = [{"varchar": str, "double precision": float}.get(each, int) for each in model.data_type]
        cells = pd.read_csv(io.BytesIO(results.files[f"{table}.csv"]), dtype=object, na_filter=False).to_numpy()
        rows += [[kind(cell) if cell else None for kind, cell in zip(kinds, row, strict=True)] for row in cells]
    return in_order(rows)


def described(query, schema):
    """By table, each column's name, type and whether it must have a value."""
    tables = {}
    for table, *column in query(
        "SELECT table_name, column_name, lower(data_type), is_nullable = 'NO' FROM information_schema.columns"
        f" WHERE table_schema = '{schema}' ORDER BY table_name, ordinal_position"
    ):
        tables.setdefault(table, []).append(column)
    return tables
