"""Fits one selector to the training rows of one split."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import NotEstimableError, PluginError
from ohdsi_rarefeat.core.matrices import first_equal_column
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import Table
from ohdsi_rarefeat.design.plan import Recipe
from ohdsi_rarefeat.fitting.inputs import ModelInputs
from ohdsi_rarefeat.fitting.linear_score import LinearScore
from ohdsi_rarefeat.fitting.scoring import at_most, describe, scored, training_rows
from ohdsi_rarefeat.fitting.shared_groups import shared_groups
from ohdsi_rarefeat.plugin.base import Selector
from ohdsi_rarefeat.plugin.evaluation import Evaluation, TrainedAnalysis
from ohdsi_rarefeat.plugin.fits import AnalysisFit, OwnTable, SelectionFit
from ohdsi_rarefeat.plugin.offers import UNLISTED_GROUPS, Linear, Predicts, notes_of
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.gate.groups import Describer
from ohdsi_rarefeat.results.gate.models import may_leave, protect
from ohdsi_rarefeat.results.schema import RUN_KEYS

LEAST_FREQUENCY = 0.1
MAX_PAIRS = 50_000


def fit_selection(
    split: Split, recipe: Recipe, settled: dict[str, int], evaluations: Mapping[str, Evaluation], n_jobs: int
) -> SelectionFit:
    """`settled` holds the values of the parameters that refer to other selections."""
    selector: Selector = recipe.make({"random_state": split.seed, "n_jobs": n_jobs}, **settled)
    protect(selector, split)
    all_rows = training_rows(split, supervised=selector.supervised)
    rows = at_most(all_rows, selector.most_rows, split.seed)
    view = split.view(recipe.with_ancestors)
    if split.outcome.n_persons(rows[np.diff(view.X.indptr)[rows] > 0]) < split.min_cell_count:
        raise NotEstimableError(
            f"The training rows hold no codes, or those of fewer than {split.min_cell_count} persons. "
            "`rarefeat check` shows how the database's rows are read."
        )
    train = (view if selector.uses_background else replace(view, background=None)).take_rows(rows)
    stand_in = _stand_ins(train.X, selector.keeps_duplicates)
    offered = np.flatnonzero(stand_in == np.arange(len(stand_in)))
    train = train.take_columns(offered)
    _fit(selector, train, split.outcome.y[rows] if selector.supervised else None)
    fit = SelectionFit(
        notes=notes_of(selector),
        with_ancestors=recipe.with_ancestors,
        chosen=[list(dict.fromkeys(offered[members].tolist())) for members in selector.groups_],
        keeps_every_code=selector.keeps_every_code,
        stand_in=stand_in,
        frequency=_frequency(selector, offered),
        coselection=_coselection(selector, offered),
        tables=[_own_table(table, frame, split) for table, frame in getattr(selector, "tables_", {}).items()],
    )
    if len(rows) < len(all_rows):
        fit.notes.append(f"It was fitted to a random sample of {selector.most_rows:,} training rows.")
    if not selector.keeps_every_code:
        fit.groups = shared_groups(selector, fit.chosen, offered, Describer.of_training(split, recipe.with_ancestors))
        if split.horizon is not None:
            # A selector's own test takes repeated rows at face value. Only the held-out test allows for the weights.
            for group in fit.groups:
                group.statistics.pop("confirmed", None)
        if len(fit.groups) < len(fit.chosen) and UNLISTED_GROUPS not in fit.notes:
            fit.notes.append(UNLISTED_GROUPS)
    if isinstance(selector, Predicts):
        own = TrainedAnalysis(selector, view.X[:, offered], view.covariates.to_numpy(), split)
        fit.prediction = _prediction(selector, own, fit, evaluations)
    return fit


def _fit(selector: Selector, train: Dataset, y: np.ndarray | None) -> None:
    # A plugin that overrides `fit` need not take a background.
    others = {"background": train.background} if selector.uses_background else {}
    person_ids = train.rows.person_id
    selector.fit(train.X, y, covariates=train.covariates, hierarchy=train.hierarchy, person_ids=person_ids, **others)


def _prediction(
    selector: Selector, own: TrainedAnalysis, selection: SelectionFit, evaluations: Mapping[str, Evaluation]
) -> AnalysisFit:
    """A selector's own prediction. It is saved if it is protected, and linear in the groups that the results list."""
    split = own.split
    score = _linear_score(selector, selection) if may_leave(selector, split) else None
    if score is not None:
        inputs = ModelInputs.of([group.expression for group in selection.groups], None)
        features = inputs.features(inputs.code_matrix(split.view(selection.with_ancestors)))
        shareable = TrainedAnalysis(score, features, own.covariates, split)
        if np.allclose(shareable.log_odds(split.training), own.log_odds(split.training), atol=1e-5):
            fit = scored(shareable, evaluations)
            describe(fit, shareable, inputs, selection.groups)
            fit.may_leave = True
            return fit
    return replace(scored(own, evaluations), n_features=len(selection.chosen))


def _linear_score(selector: Selector, selection: SelectionFit) -> LinearScore | None:
    n_chosen = len(selection.chosen)
    if not isinstance(selector, Linear) or len(selector.coef_) != n_chosen + selector.n_covariates_in_:
        return None
    listed = [group.position for group in selection.groups]
    coefficients = np.append(selector.coef_[listed], selector.coef_[n_chosen:])
    per_point = getattr(selector, "log_odds_per_point_", None)
    is_sparse = bool(getattr(selector, "is_sparse_", False))
    return LinearScore(float(selector.intercept_), coefficients, len(listed), per_point, is_sparse)


def _stand_ins(X: sparse.csr_array, keep_duplicates: bool) -> np.ndarray:
    """For each column, the one that the selector sees in its place; -1 for an empty one."""
    if not keep_duplicates:
        return first_equal_column(X)
    stand_in = np.full(X.shape[1], -1)
    stand_in[X.indices] = X.indices
    return stand_in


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
    if {*RUN_KEYS, "dataset", "selection"} & set(table.names_of()):
        raise PluginError(f"A table in tables_ must leave {', '.join(RUN_KEYS)}, dataset and selection to the study.")
    # Try the gate now, so that a table which it refuses fails this selection and not the whole run.
    Gate(split.min_cell_count).release(table, frame)
    return OwnTable(table, frame.astype(object).where(frame.notna(), None).to_dict("list"))
