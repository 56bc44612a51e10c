"""Sites' results written by hand, and what the network tests share."""

import io
from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.codes import code_tree
from ohdsi_rarefeat.core.tables import SMALLEST_CELL
from ohdsi_rarefeat.design.files import as_yaml
from ohdsi_rarefeat.evaluation.cohort import study_pieces
from ohdsi_rarefeat.results.bundle import SPECIFICATION, STUDY, Results
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.schema import built_in_tables
from tests.support.postgres import quoted
from tests.support.studies import quick_study


def write_site(folder, database_id, study=None, *, failure="", **tables):
    """The path of a zip with these rows by table. The data set is history and the selection tgl, unless given."""
    study, gate = study or quick_study(), Gate(5)
    tables = {
        "database_meta_data": [{"cdm_source_name": f"Source {database_id}", "is_simulated": True}],
        "attrition": [{"step": 1, "description": "Everyone", "persons": 0 if failure else 1000, "removed": 0}],
        **{table.name: rows for table, rows in study_pieces(study, gate, failure)},
        **tables,
    }
    frames = {}
    for name, rows in tables.items():
        table = built_in_tables()[name]
        usual = {key: value for key, value in {"dataset": "history", "selection": "tgl"}.items() if key in table.keys}
        frames[table] = pd.DataFrame([usual | {SMALLEST_CELL: 100} | row for row in rows])
    path = folder / f"site_{len(list(folder.glob('*.zip')))}.zip"
    path.write_bytes(Results.released(frames, {STUDY: as_yaml(study)}, database_id, gate).as_zip())
    return path


def selected(groups, cases=100, frequencies=None, pairs=None, stability=None):
    """The tables of a selection. `groups` are strings, with a letter for each code."""

    def code(letter):
        return {"feature_id": f"V:{letter}", "vocabulary": "V", "code": letter, "code_name": f"Name {letter}"}

    return {
        "selections": [{"status": "ok", "with_ancestors": False, "keeps_every_code": False}],
        "splits": [{"part": "training", "cases": cases, "non_cases": 900}],
        "selected_groups": [
            {"group_id": number, "group_name": group, "direction": 1, "stability": stability} | code(letter)
            for number, group in enumerate(groups, 1)
            for letter in group
        ],
        "selection_frequency": [code(letter) | {"frequency": each} for letter, each in (frequencies or {}).items()],
        "coselection": [
            {"feature_a": f"V:{a}", "feature_b": f"V:{b}", "frequency": each} for (a, b), each in (pairs or {}).items()
        ],
    }


@cache
def _codes_under(vocabulary):
    """By node, the codes of the bundled list that lie under it."""
    tree = code_tree(vocabulary)
    parent = cache(tree.parent)
    under = defaultdict(set)
    for code in tree.listed():
        node = code
        while node:
            under[node].add(f"{vocabulary}:{code}")
            node = parent(node)
    return under


def covered_codes(rows, with_ancestors=False):
    """The set of codes that each group's expression stands for."""
    groups = []
    for _, members in rows.groupby("group_id"):
        included, excluded = set(), set()
        for row in members.itertuples():
            is_branch = row.with_descendants or with_ancestors
            below = _codes_under(row.vocabulary).get(row.code) if is_branch else None
            (excluded if row.is_excluded else included).update(below or {row.feature_id})
        groups.append(included - excluded)
    return groups


def recovery(found, planted):
    """The F1 of some sets of codes, and the planted groups' mean Jaccard index with their best match."""
    truth = [{f"{name}:{code}" for name, code in group.members} for group in planted]
    chosen, wanted = set().union(*found), set().union(*truth)
    best = [max((len(each & group) / len(each | group) for each in found), default=0) for group in truth]
    return 2 * len(chosen & wanted) / (len(chosen) + len(wanted)), float(np.mean(best))


def load_by_model(postgres, schema, specification, folders):
    """Create the tables that a data model describes, copy each folder's CSV files in, and count the rows by table."""
    model, counts = pd.read_csv(specification), {}
    with postgres.cursor() as cursor:
        cursor.execute(f"CREATE SCHEMA {schema}")
        for table, columns in model.groupby("table_name"):
            parts = [
                f"{quoted(row.column_name)} {row.data_type} {'NOT NULL' if row.is_required == 'Yes' else ''}"
                for row in columns.itertuples()
            ]
            key = ", ".join(map(quoted, columns.column_name[columns.primary_key == "Yes"]))
            cursor.execute(f"CREATE TABLE {schema}.{table} ({', '.join(parts)}, PRIMARY KEY ({key}))")
            for folder in folders:
                content = (folder / f"{table}.csv").read_bytes()
                assert content.decode().splitlines()[0] == ",".join(columns.column_name)
                cursor.copy_expert(f"COPY {schema}.{table} FROM STDIN (FORMAT csv, HEADER)", io.BytesIO(content))
            cursor.execute(f"SELECT COUNT(*) FROM {schema}.{table}")
            counts[table] = cursor.fetchone()[0]
    for folder in folders:
        assert {path.name for path in folder.glob("*.csv")} == {SPECIFICATION, *(f"{name}.csv" for name in counts)}
    return counts
