"""Gathers the pieces of every table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from ohdsi_rarefeat.core.errors import PluginError
from ohdsi_rarefeat.core.tables import Piece, Table
from ohdsi_rarefeat.evaluation.coefficients import coefficient_pieces
from ohdsi_rarefeat.evaluation.performance import cross_validation_pieces, performance_pieces
from ohdsi_rarefeat.evaluation.relative_risk import RELATIVE_RISK, verdict_pieces
from ohdsi_rarefeat.evaluation.selection import selection_pieces
from ohdsi_rarefeat.fitting.attempts import attempt
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import Fit, FittedSplit
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.schema import RUN_KEYS, as_plugin_table, built_in, built_in_tables

_FILLED_BY_SEVERAL = ("performance", "external_validation")
"""Each evaluation adds its own columns to an analysis's row of these tables."""


def fit_pieces(fitted: FittedSplit, evaluations: Mapping[str, Evaluation]) -> Iterator[Piece]:
    """Every table's rows about the fits to one data set, which the gate must have screened."""
    yield from selection_pieces(fitted)
    yield from performance_pieces(fitted)
    yield from coefficient_pieces(fitted)
    yield from evaluation_pieces(fitted, evaluations)
    if not any(RELATIVE_RISK in each.tables for each in evaluations.values()):
        yield from verdict_pieces(fitted)
    yield from cross_validation_pieces(fitted)
    yield from _timings(fitted)


def evaluation_pieces(fitted: FittedSplit, evaluations: Mapping[str, Evaluation]) -> Iterator[Piece]:
    """An evaluation that raises gives no rows, and its failure is added to `fitted.failures`."""
    for name, evaluation in evaluations.items():
        pieces: list[Piece] = []
        outcome = attempt(partial(_tabulate, evaluation, fitted, name, pieces), Fit, f"the evaluation {name!r}")
        if outcome.ok:
            yield from pieces
        else:
            fitted.failures.append(outcome)


def _tabulate(evaluation: Evaluation, fitted: FittedSplit, name: str, pieces: list[Piece]) -> Fit:
    pieces += checked_pieces(evaluation.tabulate(fitted, name), evaluation.tables, fitted.split.min_cell_count)
    return Fit()


def checked_pieces(pieces: Iterable[Piece], declared: Collection[Table], min_cell_count: int) -> list[Piece]:
    """An evaluation's pieces as the results hold them. Raises if a table is undeclared, or the gate refuses it."""
    checked: list[Piece] = []
    own: list[Piece] = []
    for table, rows in pieces:
        if table not in declared:
            raise PluginError(f"It fills the table {table.name!r}, which is not among its `tables`.")
        is_built_in = built_in_tables().get(table.name) == table
        (checked if is_built_in else own).append((table, rows))
    for table, frame in gathered(own).items():
        if taken := [name for name in table.names_of() if name in (*RUN_KEYS, "dataset")]:
            raise PluginError(f"The table {table.name!r} must leave the column {taken[0]} to the study.")
        # Try the gate now, so that a table which it refuses fails this evaluation and not the whole run.
        Gate(min_cell_count).release(table, frame)
        checked.append((as_plugin_table(table, "dataset"), frame))
    return checked


def _timings(fitted: FittedSplit) -> Iterator[Piece]:
    fits: list[tuple[str, str, Fit]] = []
    fits += [("selection", name, fit) for name, fit in sorted(fitted.selections.items())]
    fits += [("analysis", name, fit) for name, fit in sorted(fitted.analyses.items())]
    for name, selection in sorted(fitted.selections.items()):
        fits += [(evaluation, name, fit) for evaluation, fit in sorted(selection.measurements.items())]
    yield built_in("timings"), [{"kind": kind, "name": name, "seconds": fit.seconds} for kind, name, fit in fits]


def gathered(pieces: Iterable[Piece]) -> dict[Table, pd.DataFrame]:
    """Whole tables. Two plugins' tables of one name but different columns are kept apart by a number."""
    parts: dict[Table, list[pd.DataFrame]] = defaultdict(list)
    for table, rows in pieces:
        if len(rows):
            parts[table].append(pd.DataFrame(rows, dtype=object))
    whole: dict[Table, pd.DataFrame] = {}
    for table, frames in parts.items():
        if any(other.name == table.name for other in whole):
            table = replace(table, name=f"{table.name[:50]}_{len(whole)}")
        whole[table] = pd.concat(frames, ignore_index=True)
        if table.name in _FILLED_BY_SEVERAL:
            whole[table] = whole[table].groupby(table.keys, as_index=False, sort=False).first()
    return whole
