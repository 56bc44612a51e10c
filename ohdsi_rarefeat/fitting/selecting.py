"""Fits one selector to the training rows of one split, and rebuilds the other columns from its choice."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import NotEstimableError, PluginError
from ohdsi_rarefeat.core.matrices import first_equal_column
from ohdsi_rarefeat.design.plan import Recipe
from ohdsi_rarefeat.fitting.fits import ReconstructionFit, SelectionFit
from ohdsi_rarefeat.fitting.splitting import Split
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.stats import best_f1_threshold

LEAST_FREQUENCY, MAX_PAIRS = 0.1, 50_000


@dataclass(frozen=True)
class Needs:
    """What a study asks of every fit."""

    min_cell_count: int
    threshold: bool
    shap: bool

    def require_training(self, split: Split, *, labelled: bool) -> np.ndarray:
        """The training rows. What is learned from fewer persons than the threshold would describe those persons."""
        rows, k = split.training(labelled=labelled), self.min_cell_count
        if labelled and min(split.cells(rows)) < k:
            raise NotEstimableError(
                f"Training needs at least {k} persons with the outcome and {k} without it. "
                "Widen the cohort or the outcome."
            )
        if split.data.n_persons(rows) < k:
            raise NotEstimableError(f"Training needs at least {k} persons with codes. Widen the cohort.")
        return rows


def fit_selection(split: Split, recipe: Recipe, settled: dict[str, int], needs: Needs, n_jobs: int) -> SelectionFit:
    """`settled` holds the values of the parameters that refer to other selections."""
    selector = recipe.make({"random_state": split.seed, "n_jobs": n_jobs}, **settled)
    fit = SelectionFit()
    rows = needs.require_training(split, labelled=selector.supervised)
    view = split.data.view(recipe.with_ancestors)
    train = view.take_rows(rows)
    stand_in = first_equal_column(train.X)
    fit.stand_in = np.where(stand_in < 0, -1, np.arange(len(stand_in))) if selector.keeps_duplicates else stand_in
    kept = np.flatnonzero(fit.stand_in == np.arange(len(stand_in)))
    if not len(kept):
        raise NotEstimableError(
            "The training rows hold no codes. `rarefeat check` shows how the database's rows are read."
        )
    train = train.take_columns(kept)
    y = split.data.y[rows] if selector.supervised else None
    selector.fit(train.X, y, covariates=train.covariates, hierarchy=train.hierarchy, person_ids=train.rows.person_id)
    _copy_offers(selector, kept, fit)
    fit.tables = [_plugin_table(table, frame, needs) for table, frame in getattr(selector, "tables_", {}).items()]
    if hasattr(selector, "decision_function"):
        fit.scores = _own_scores(selector, view, split.validation(), kept)
        if needs.threshold:
            labelled = split.training()
            fit.threshold = best_f1_threshold(split.data.y[labelled], _own_scores(selector, view, labelled, kept))
    return fit


def _copy_offers(selector: Any, kept: np.ndarray, fit: SelectionFit) -> None:
    fit.groups = [list(dict.fromkeys(kept[group].tolist())) for group in selector.groups_]
    fit.keeps_every_code = selector.keeps_every_code
    fit.notes = [str(note) for note in getattr(selector, "notes_", [])]
    names = _per_group(selector, "group_names_", object)
    fit.names = None if names is None else [str(name) for name in names]
    fit.directions = _per_group(selector, "group_directions_", np.int64)
    fit.stability = _per_group(selector, "group_stability_", np.float64)
    if hasattr(selector, "selection_frequency_"):
        fit.frequency = np.zeros(kept[-1] + 1)
        fit.frequency[kept] = selector.selection_frequency_
    if hasattr(selector, "coselection_frequency_"):
        pairs = sparse.triu(sparse.coo_array(selector.coselection_frequency_), k=1)
        order = np.lexsort((pairs.col, pairs.row, -pairs.data))[:MAX_PAIRS]
        order = order[pairs.data[order] >= LEAST_FREQUENCY]
        fit.coselection = np.column_stack([kept[pairs.row[order]], kept[pairs.col[order]], pairs.data[order]])


def _per_group(selector: Any, attribute: str, dtype: type) -> np.ndarray | None:
    if getattr(selector, attribute, None) is None:
        return None
    values: np.ndarray = np.asarray(getattr(selector, attribute), dtype=dtype)
    if values.shape != (len(selector.groups_),):
        raise PluginError(f"{attribute} must have one entry for each group.")
    return values


def _plugin_table(table: Any, frame: Any, needs: Needs) -> dict[str, Any]:
    if {"database_id", "dataset", "selection"} & set(table.names_of()):
        raise PluginError("A table in tables_ must leave database_id, dataset and selection to the study.")
    Gate(needs.min_cell_count).release(table, frame)  # a table that the gate refuses fails this selection alone
    return {"table": asdict(table), "rows": frame.astype(object).where(frame.notna(), None).to_dict("list")}


def _own_scores(selector: Any, view: Dataset, rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return checked_scores(selector, view.X[rows][:, kept], view.covariates[rows])


def checked_scores(method: Any, X: sparse.csr_array, covariates: Any) -> np.ndarray:
    """`decision_function`, which must give a finite number for each row."""
    scores = np.asarray(method.decision_function(X, covariates=covariates) if X.shape[0] else [], dtype=np.float64)
    if scores.shape != (X.shape[0],) or not np.isfinite(scores).all():
        raise PluginError(f"{type(method).__name__} must give one finite log-odds for each row.")
    return scores


def fit_reconstruction(split: Split, recipe: Recipe, columns: np.ndarray, needs: Needs) -> ReconstructionFit:
    from ohdsi_rarefeat.numerics.reconstruction import reconstruct

    X = split.data.view(recipe.with_ancestors).X
    train = X[needs.require_training(split, labelled=False)]
    if not len(columns) or split.data.n_persons(split.held_out) < needs.min_cell_count:
        raise NotEstimableError(f"It needs a selected code, and at least {needs.min_cell_count} validation persons.")
    seen = np.flatnonzero(np.bincount(train.indices, minlength=X.shape[1]))
    found = reconstruct(train[:, seen], X[split.held_out][:, seen], np.searchsorted(seen, columns), seed=split.seed)
    return ReconstructionFit(
        cross_entropy=float(found.cross_entropy),
        baseline_cross_entropy=float(found.mode_cross_entropy),
        accuracy=found.column_accuracy,
        baseline_accuracy=found.mode_accuracy,
    )
