"""Gathers the pieces of every table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ohdsi_rarefeat.core.tables import Table
from ohdsi_rarefeat.design.plan import Analysis, Plan, recipes_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.evaluation import Rows, cohort, explanation, prediction, risk, selection
from ohdsi_rarefeat.fitting import splitting
from ohdsi_rarefeat.fitting.scheduling import Round
from ohdsi_rarefeat.plugin.registry import KINDS
from ohdsi_rarefeat.results.gate import Gate, smallest_cell
from ohdsi_rarefeat.results.schema import built_in_tables


def gathered(pieces: Rows) -> dict[Table, pd.DataFrame]:
    """Whole tables. Two plugins' tables of one name but different columns are kept apart by a number."""
    parts: dict[Table, list[pd.DataFrame]] = defaultdict(list)
    for table, rows in pieces:
        if len(rows):
            parts[built_in_tables()[table] if isinstance(table, str) else table].append(
                pd.DataFrame(rows, dtype=object)
            )
    whole: dict[Table, pd.DataFrame] = {}
    for table, frames in parts.items():
        if any(other.name == table.name for other in whole):
            table = replace(table, name=f"{table.name[:50]}_{len(whole)}")
        whole[table] = pd.concat(frames, ignore_index=True)
    return whole


def labelled(pieces: Rows, **values: Any) -> Rows:
    """The pieces, with these columns added."""
    for table, rows in pieces:
        yield table, rows.assign(**values) if isinstance(rows, pd.DataFrame) else [row | values for row in rows]


def method_rows(study: Study, plans: Iterable[Plan]) -> Rows:
    rows = {}
    for recipe in recipes_of(plans):
        if entry := recipe.entry:
            rows[entry.kind, recipe.name] = {
                "kind": entry.kind,
                "name": recipe.name,
                "method": entry.name,
                "origin": entry.origin,
                "description": entry.description,
                "parameters": recipe.described(splitting.method_seed(study)),
            }
    yield "methods", sorted(rows.values(), key=lambda row: list(KINDS).index(row["kind"]))


def round_rows(study: Study, rounds: Sequence[Round], n_members: int, gate: Gate) -> Rows:
    """Every table's rows for one data set, from its validation split and then its folds."""
    main, *folds = rounds
    split, data = main.split, main.split.data
    chosen = {
        name: selection.Chosen(split, recipe, main.selections[name], gate)
        for name, recipe in main.plan.selections.items()
    }
    yield from cohort.dataset_rows(split, study.datasets[main.dataset], n_members, gate)
    for name, each in chosen.items():
        yield from labelled(selection.selection_rows(each), selection=name)
    yield from _prediction_rows(study, main, chosen, gate)
    yield from _comparison_rows(main, chosen)
    yield from explanation.reconstruction_rows(_in_order(main.reconstructions, chosen), data.n_persons(split.held_out))
    if folds and main.models:
        outcomes = [(data.y[fold.split.validation()], _in_order(fold.models, _names(main))) for fold in folds]
        least = int(smallest_cell(*split.cells(data.labelled)))
        yield from prediction.cross_validation_rows(outcomes, study.validation.folds, least)
    for kind, fits in (
        ("selection", main.selections),
        ("analysis", main.models),
        ("reconstruction", main.reconstructions),
    ):
        yield "timings", [{"kind": kind, "name": name, "seconds": fits[name].seconds} for name in sorted(fits)]


def _names(main: Round) -> list[str]:
    return [analysis.name for analysis in main.plan.analyses]


def _in_order(fits: dict[str, Any], names: Any) -> dict[str, Any]:
    """Fits finish in any order."""
    return {name: fits[name] for name in names if name in fits}


def _prediction_rows(study: Study, main: Round, chosen: dict[str, selection.Chosen], gate: Gate) -> Rows:
    split, data, rows = main.split, main.split.data, main.split.validation()
    scored = prediction.Scored(data.y[rows], data.persons.of_row[rows], gate)
    about = {analysis.name: _about(analysis) for analysis in main.plan.analyses}
    yield from prediction.prediction_rows(scored, _in_order(main.models, about), about, study.evaluations)
    for analysis in main.plan.analyses:
        own = explanation.model_rows(
            main.models[analysis.name], chosen.get(analysis.selection or ""), list(data.dataset.covariates)
        )
        yield from labelled(own, analysis=analysis.name)
    if (
        "relative_risk" in study.evaluations
        and min(*split.cells(rows), *split.cells(split.training())) >= gate.min_cell_count
    ):
        yield from risk.covariate_risk_rows(split)
        for name in (name for name, each in chosen.items() if each.is_listed):
            yield from labelled(risk.group_risk_rows(chosen[name]), selection=name)


def _about(analysis: Analysis) -> dict[str, Any]:
    aggregator, model = analysis.aggregator, analysis.model
    return {
        "selection": analysis.selection,
        "aggregator": aggregator and aggregator.name,
        "model": model and model.name,
    }


def _comparison_rows(main: Round, chosen: dict[str, selection.Chosen]) -> Rows:
    n_persons = main.split.data.n_persons(main.split.held_out)
    yield from selection.welch_rows(
        "depth", {name: each.depths for name, each in chosen.items() if each.is_listed}, n_persons
    )
    fits = _in_order(main.models, _names(main))
    effects = {name: fit.shap[: len(fit.sources), 0] for name, fit in fits.items() if fit.shap is not None}
    yield from selection.welch_rows("shap", effects, n_persons)
