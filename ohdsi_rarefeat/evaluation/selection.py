"""The tables about what the selectors chose."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.matrices import group_matrix
from ohdsi_rarefeat.core.naming import feature_columns
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import Piece, Row, total_of, with_columns
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.evaluation.columns import welch_rows
from ohdsi_rarefeat.fitting.selecting import LEAST_FREQUENCY
from ohdsi_rarefeat.plugin.fits import FittedSplit, SelectionFit
from ohdsi_rarefeat.results.schema import WITHHELD_CODE, as_plugin_table, built_in

HIDDEN_GROUP = "(a group that too few persons have)"


def with_group_names(fitted: FittedSplit) -> FittedSplit:
    selections = {}
    for name, fit in fitted.selections.items():
        code_names = fitted.split.view(fit.with_ancestors).features.name.tolist()
        persons = _group_persons(fitted.split, fit)
        groups = [
            replace(group, name=group.name or first_few([code_names[j] for j in group.columns]))
            if len(group.columns) == 1 or n >= fitted.split.min_cell_count
            else replace(group, name=HIDDEN_GROUP)
            for group, n in zip(fit.groups, persons, strict=True)
        ]
        selections[name] = replace(fit, groups=groups)
    return replace(fitted, selections=selections)


def withheld_columns(fit: SelectionFit, n_columns: int) -> np.ndarray:
    """A mask of the columns that lie in hidden groups alone. Naming them in any table would list those groups."""
    mask = np.zeros(n_columns, dtype=bool)
    mask[fit.columns] = True
    mask[[column for group in fit.groups if group.name != HIDDEN_GROUP for column in group.columns]] = False
    return mask


def selection_pieces(fitted: FittedSplit) -> Iterator[Piece]:
    split = fitted.split
    for name, fit in fitted.selections.items():
        yield from with_columns(_pieces(split, fit), selection=name)
    depths = {name: _depths(split, fit) for name, fit in fitted.selections.items() if fit.is_listed}
    yield built_in("selection_comparisons"), welch_rows("depth", depths, split.outcome.n_persons(split.held_out))


def _pieces(split: Split, fit: SelectionFit) -> Iterator[Piece]:
    yield built_in("selections"), [_summary(split, fit)]
    if not fit.ok:
        return
    view = split.view(fit.with_ancestors)
    codes = feature_columns(view)
    code_persons = split.count_persons(view.X, ~split.held_out)
    if fit.is_listed:
        yield built_in("selected_groups"), _groups(split, fit, codes, code_persons)
    yield from _frequencies(fit, codes, code_persons >= split.min_cell_count)
    for own in fit.tables:
        yield as_plugin_table(own.table, "dataset", "selection"), pd.DataFrame(own.columns)


def _summary(split: Split, fit: SelectionFit) -> Row:
    row = {**fit.about, "with_ancestors": fit.with_ancestors, "status": fit.status, "notes": " ".join(fit.notes)}
    if not fit.ok:
        return row
    depths = _depths(split, fit)
    return row | {
        "n_groups": len(fit.groups),
        "n_codes": len(fit.columns),
        "mean_depth": depths.mean() if len(depths) else None,
        "keeps_every_code": fit.keeps_every_code,
    }


def _depths(split: Split, fit: SelectionFit) -> np.ndarray:
    return split.view(fit.with_ancestors).features.level.to_numpy()[fit.columns] - 1


def _group_persons(split: Split, fit: SelectionFit) -> np.ndarray:
    X = split.view(fit.with_ancestors).X
    return split.count_persons(X @ group_matrix([group.columns for group in fit.groups], X.shape[1]), ~split.held_out)


def _groups(split: Split, fit: SelectionFit, features: pd.DataFrame, code_persons: np.ndarray) -> pd.DataFrame:
    duplicates = _duplicates(fit, code_persons >= split.min_cell_count)
    listed = [
        (at, column, member)
        for at, group in enumerate(fit.groups)
        for member in (group.columns[:1] if group.name == HIDDEN_GROUP else group.columns)
        for column in (member, *duplicates.get(member, ()))
    ]
    at, column, member = np.array(listed).T
    codes = features.iloc[column].reset_index(drop=True).astype({"concept_id": "Int64", "code_level": "Int64"})
    codes["code_persons"] = pd.array(code_persons[column], "Int64")
    codes["duplicate_of"] = np.where(column == member, "", features.feature_id.to_numpy()[member])
    groups = pd.DataFrame([{"group_name": group.name, **group.statistics} for group in fit.groups])
    groups = groups.assign(group_id=groups.index + 1, group_persons=_group_persons(split, fit))
    groups = groups.iloc[at].reset_index(drop=True)
    hidden = groups.group_name == HIDDEN_GROUP
    codes.loc[hidden] = None
    codes.loc[hidden, "feature_id"] = WITHHELD_CODE
    n_persons = split.outcome.n_persons(~split.held_out)
    totals = {total_of("group_persons"): n_persons, total_of("code_persons"): n_persons}
    return pd.concat([codes, groups], axis=1).assign(**totals)


def _duplicates(fit: SelectionFit, is_common: np.ndarray) -> dict[int, list[int]]:
    """The common columns that each column stood in for."""
    stand_in = fit.stand_in
    assert stand_in is not None
    is_duplicate = (stand_in >= 0) & (stand_in != np.arange(len(stand_in)))
    found = defaultdict(list)
    for column in np.flatnonzero(is_duplicate & is_common):
        found[int(stand_in[column])].append(int(column))
    return found


def _frequencies(fit: SelectionFit, codes: pd.DataFrame, is_common: np.ndarray) -> Iterator[Piece]:
    withheld = withheld_columns(fit, len(codes))
    if fit.frequency is not None:
        columns = np.flatnonzero(fit.frequency >= LEAST_FREQUENCY)
        columns = columns[~withheld[columns]]
        yield built_in("selection_frequency"), codes.iloc[columns].assign(frequency=fit.frequency[columns])
    if fit.coselection is not None:
        a, b = fit.coselection[:, :2].astype(np.int64).T
        ids = codes.feature_id.to_numpy()
        pairs = pd.DataFrame({"feature_a": ids[a], "feature_b": ids[b], "frequency": fit.coselection[:, 2]})
        yield built_in("coselection"), pairs[(is_common[a] | is_common[b]) & ~withheld[a] & ~withheld[b]]
