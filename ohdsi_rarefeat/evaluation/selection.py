"""The tables about what the selectors chose."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.core.naming import feature_columns, feature_id, has_several_windows, item_columns
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import Piece, Row, total_of, with_columns
from ohdsi_rarefeat.evaluation.columns import welch_rows
from ohdsi_rarefeat.fitting.selecting import LEAST_FREQUENCY
from ohdsi_rarefeat.plugin.fits import FittedSplit, SelectionFit
from ohdsi_rarefeat.results.gate.groups import Describer
from ohdsi_rarefeat.results.schema import as_plugin_table, built_in


def selection_pieces(fitted: FittedSplit) -> Iterator[Piece]:
    split = fitted.split
    for name, fit in fitted.selections.items():
        yield from with_columns(_pieces(split, fit), selection=name)
    depths = {name: _depths(split, fit) for name, fit in fitted.selections.items() if _selects(fit)}
    yield built_in("selection_comparisons"), welch_rows("depth", depths, split.outcome.n_persons(split.held_out))


def _selects(fit: SelectionFit) -> bool:
    return bool(fit.chosen) and not fit.keeps_every_code


def _pieces(split: Split, fit: SelectionFit) -> Iterator[Piece]:
    yield built_in("selections"), [_summary(split, fit)]
    if not fit.ok:
        return
    describer = Describer.of_training(split, fit.with_ancestors)
    view = split.view(fit.with_ancestors)
    yield built_in("selected_groups"), list(_group_rows(split, fit, describer))
    is_common = describer.own_persons >= split.min_cell_count
    yield from _frequencies(fit, feature_columns(view), is_common)
    for own in fit.tables:
        yield as_plugin_table(own.table, "dataset", "selection"), pd.DataFrame(own.columns)


def _summary(split: Split, fit: SelectionFit) -> Row:
    row = {**fit.about, "with_ancestors": fit.with_ancestors, "status": fit.status, "notes": " ".join(fit.notes)}
    if not fit.ok:
        return row
    depths = _depths(split, fit)
    return row | {
        "n_groups": len(fit.chosen if fit.keeps_every_code else fit.groups),
        "n_codes": len(fit.columns) if fit.keeps_every_code else _n_listed_codes(fit),
        "mean_depth": depths.mean() if len(depths) else None,
        "keeps_every_code": fit.keeps_every_code,
    }


def _depths(split: Split, fit: SelectionFit) -> np.ndarray:
    return split.view(fit.with_ancestors).features.level.to_numpy()[fit.columns] - 1


def _n_listed_codes(fit: SelectionFit) -> int:
    """The columns that the listed groups cover and the training rows have."""
    assert fit.stand_in is not None
    covered = np.unique([column for group in fit.groups for column in group.columns]).astype(np.int64)
    return int((fit.stand_in[covered] >= 0).sum())


def _group_rows(split: Split, fit: SelectionFit, describer: Describer) -> Iterator[Row]:
    """A row for each item of each group."""
    several_windows = has_several_windows(split.dataset)
    n_persons = split.outcome.n_persons(~split.held_out)
    duplicates = _duplicates(fit, describer)
    for number, group in enumerate(fit.groups, 1):
        about = {
            "group_id": number,
            "group_name": group.name,
            "group_persons": describer.n_persons(np.array(group.columns)),
            total_of("group_persons"): n_persons,
            total_of("code_persons"): n_persons,
            **{name: value for name, value in group.statistics.items() if name != "confirmed"},
        }
        listed = dict.fromkeys(group.expression.items, "")
        for item in group.expression.included:
            for duplicate in duplicates.get(item, ()):
                listed.setdefault(duplicate, feature_id(item, several_windows))
        rows = (
            about | item_columns(item, several_windows) | _about_item(item, describer) | {"duplicate_of": original}
            for item, original in listed.items()
        )
        # A given expression may name one code twice. Its first mention stands.
        yield from reversed({row["feature_id"]: row for row in reversed(list(rows))}.values())


def _about_item(item: Item, describer: Describer) -> Row:
    row: Row = {"is_excluded": item.excluded}
    if not describer.may_name(item):
        return row  # it was given by the study file, and must look the same whether or not anyone has it
    resolver = describer.resolver
    node = resolver.nodes(item)[0]
    return row | {
        "code_persons": describer.n_persons(resolver.columns(Expression((replace(item, excluded=False),)))),
        "standard_concepts": " ".join(map(str, item.standard_concepts)),
        "ancestors": describer.ancestor_codes(node),
    }


def _duplicates(fit: SelectionFit, describer: Describer) -> dict[Item, list[Item]]:
    """The common codes that each code stood in for, since they equal it on the training rows."""
    stand_in = fit.stand_in
    assert stand_in is not None
    is_duplicate = (stand_in >= 0) & (stand_in != np.arange(len(stand_in)))
    is_common = describer.own_persons[: len(stand_in)] >= describer.min_cell_count
    found = defaultdict(list)
    for column in np.flatnonzero(is_duplicate & is_common).tolist():
        found[describer.resolver.item(stand_in[column])].append(describer.resolver.item(column))
    return found


def _frequencies(fit: SelectionFit, codes: pd.DataFrame, is_common: np.ndarray) -> Iterator[Piece]:
    if fit.frequency is not None:
        columns = np.flatnonzero(fit.frequency >= LEAST_FREQUENCY)
        columns = columns[is_common[columns]]
        yield built_in("selection_frequency"), codes.iloc[columns].assign(frequency=fit.frequency[columns])
    if fit.coselection is not None:
        first, second = fit.coselection[:, :2].astype(np.int64).T
        ids = codes.feature_id.to_numpy()
        pairs = pd.DataFrame({"feature_a": ids[first], "feature_b": ids[second], "frequency": fit.coselection[:, 2]})
        yield built_in("coselection"), pairs[is_common[first] & is_common[second]]
