"""Fits one selector to the training rows of one split."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.errors import NotEstimableError, PluginError
from ohdsi_rarefeat.core.matrices import first_equal_column
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import Table
from ohdsi_rarefeat.design.plan import Recipe
from ohdsi_rarefeat.fitting.scoring import scored, training_rows
from ohdsi_rarefeat.plugin.base import Selector
from ohdsi_rarefeat.plugin.evaluation import Evaluation, TrainedAnalysis
from ohdsi_rarefeat.plugin.fits import Group, OwnTable, SelectionFit
from ohdsi_rarefeat.plugin.offers import Predicts, group_statistics, notes_of, per_group
from ohdsi_rarefeat.results.gate import Gate

LEAST_FREQUENCY = 0.1
MAX_PAIRS = 50_000


def fit_selection(
    split: Split, recipe: Recipe, settled: dict[str, int], evaluations: Mapping[str, Evaluation], n_jobs: int
) -> SelectionFit:
    """`settled` holds the values of the parameters that refer to other selections."""
    selector: Selector = recipe.make({"random_state": split.seed, "n_jobs": n_jobs}, **settled)
    rows = training_rows(split, supervised=selector.supervised)
    view = split.view(recipe.with_ancestors)
    train = view.take_rows(rows)
    stand_in = _stand_ins(train.X, selector.keeps_duplicates)
    offered = np.flatnonzero(stand_in == np.arange(len(stand_in)))
    if not len(offered):
        raise NotEstimableError(
            "The training rows hold no codes. `rarefeat check` shows how the database's rows are read."
        )
    train = train.take_columns(offered)
    y = split.outcome.y[rows] if selector.supervised else None
    selector.fit(train.X, y, covariates=train.covariates, hierarchy=train.hierarchy, person_ids=train.rows.person_id)
    fit = SelectionFit(
        notes=notes_of(selector),
        groups=_groups(selector, offered),
        keeps_every_code=selector.keeps_every_code,
        stand_in=stand_in,
        frequency=_frequency(selector, offered),
        coselection=_coselection(selector, offered),
        tables=[_own_table(table, frame, split) for table, frame in getattr(selector, "tables_", {}).items()],
    )
    if isinstance(selector, Predicts):
        trained = TrainedAnalysis(selector, view.X[:, offered], view.covariates.to_numpy(), split)
        fit.prediction = scored(trained, evaluations)
        fit.prediction.features = fit.groups
    return fit


def _stand_ins(X: sparse.csr_array, keep_duplicates: bool) -> np.ndarray:
    """For each column, the one that the selector sees in its place; -1 for an empty one."""
    first_equal = first_equal_column(X)
    return np.where(first_equal < 0, -1, np.arange(X.shape[1])) if keep_duplicates else first_equal


def _groups(selector: Selector, offered: np.ndarray) -> list[Group]:
    names = per_group(selector, "group_names_")
    statistics = group_statistics(selector)
    return [
        Group(
            columns=list(dict.fromkeys(offered[members].tolist())),
            name=str(names[at]) if names else "",
            statistics={name: float(values[at]) for name, values in statistics.items()},
        )
        for at, members in enumerate(selector.groups_)
    ]


def _frequency(selector: Selector, offered: np.ndarray) -> np.ndarray | None:
    given = getattr(selector, "selection_frequency_", None)
    if given is None:
        return None
    frequency = np.zeros(offered[-1] + 1)
    frequency[offered] = given
    return frequency


def _coselection(selector: Selector, offered: np.ndarray) -> np.ndarray | None:
    given = getattr(selector, "coselection_frequency_", None)
    if given is None:
        return None
    pairs = sparse.triu(sparse.coo_array(given), k=1)
    order = np.lexsort((pairs.col, pairs.row, -pairs.data))[:MAX_PAIRS]
    order = order[pairs.data[order] >= LEAST_FREQUENCY]
    return np.column_stack([offered[pairs.row[order]], offered[pairs.col[order]], pairs.data[order]])


def _own_table(table: Table, frame: pd.DataFrame, split: Split) -> OwnTable:
    if {"database_id", "dataset", "selection"} & set(table.names_of()):
        raise PluginError("A table in tables_ must leave database_id, dataset and selection to the study.")
    # Try the gate now, so that a table which it refuses fails this selection and not the whole run.
    Gate(split.min_cell_count).release(table, frame)
    return OwnTable(table, frame.astype(object).where(frame.notna(), None).to_dict("list"))
