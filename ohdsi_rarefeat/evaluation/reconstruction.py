"""How well the selected codes stand for all the others."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.errors import NotEstimableError
from ohdsi_rarefeat.core.matrices import column_counts
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece, Row
from ohdsi_rarefeat.fitting.scoring import at_most, training_rows
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import OK, FittedSplit, SelectionFit
from ohdsi_rarefeat.report.blocks import Block, Fold, Table, Text
from ohdsi_rarefeat.report.figures.histogram import histogram_figure
from ohdsi_rarefeat.report.formats import number, p_value, whole
from ohdsi_rarefeat.report.run import Columns, Part, Run
from ohdsi_rarefeat.report.sections.reconstruction import by_loss, share_recovered
from ohdsi_rarefeat.results.schema import BASELINE, built_in
from ohdsi_rarefeat.stats import paired_t_test

RECONSTRUCTION = built_in("reconstruction")
HISTOGRAM = built_in("reconstruction_histogram")
MOST_TRAINING_ROWS = 1_000_000
MOST_TEST_ROWS = 500_000
# Nearly every code is rare, and so is nearly always rightly absent. The bins therefore narrow towards 1.
ACCURACY_EDGES = np.array([0, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 1])


class Reconstruction(Evaluation):
    """Reconstruction is scored by cross-entropy and accuracy over all codes."""

    tables = (RECONSTRUCTION, HISTOGRAM)
    title = "Reconstruction"
    needs = ("torch",)

    def measure_selection(self, selection: SelectionFit, split: Split) -> dict[str, Any]:
        from ohdsi_rarefeat.numerics.reconstruction import reconstruct  # imports torch

        k = split.min_cell_count
        X = split.view(selection.with_ancestors).X
        train = X[at_most(training_rows(split, supervised=False), MOST_TRAINING_ROWS, split.seed)]
        if not selection.chosen or split.outcome.n_persons(split.held_out) < k:
            raise NotEstimableError(f"It needs a selected code, and at least {k} validation persons.")
        seen = np.flatnonzero(column_counts(train))
        selected = np.searchsorted(seen, np.intersect1d(seen, selection.columns))
        train = train[:, seen]
        test = X[at_most(np.flatnonzero(split.held_out), MOST_TEST_ROWS, split.seed)][:, seen]
        found = reconstruct(train, test, selected, seed=split.seed)
        return {
            "cross_entropy": found.cross_entropy,
            "baseline_cross_entropy": found.mode_cross_entropy,
            "accuracy": found.column_accuracy,
            "baseline_accuracy": found.mode_accuracy,
        }

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterator[Piece]:
        n_persons = fitted.split.outcome.n_persons(fitted.split.held_out)
        accuracies: dict[str, np.ndarray] = {}
        for selection, fit in fitted.selections.items():
            measured = fit.measurements.get(name)
            if measured is None:
                continue
            row = {"selection": selection, "status": measured.status, "notes": " ".join(measured.notes)}
            if measured.ok:
                row |= _measures(measured.values)
                accuracies.setdefault(BASELINE, measured.values["baseline_accuracy"])
                accuracies[selection] = measured.values["accuracy"]
            yield RECONSTRUCTION, [row | {SMALLEST_CELL: n_persons}]
        for selection, accuracy in accuracies.items():
            yield HISTOGRAM, _histogram(accuracy).assign(selection=selection)

    def section(self, run: Run) -> Iterator[Block]:
        parts = [part for part in run.parts if part.rows("reconstruction", status=OK)]
        if parts:
            yield Text(
                "Can a few codes stand for the whole record? A model was trained to guess every code from the selected "
                "ones, and then tried on records that it had not seen. The better it guesses, the less was lost by "
                "keeping only those codes."
            )
        for part in parts:
            yield from part.in_view("How well the rest is rebuilt", _blocks(part))


def _blocks(part: Part) -> Iterator[Block]:
    name: Columns = {"Selection": lambda row: part.selection_name(row.selection)}
    recovered: Columns = {"Error removed": lambda row: number(share_recovered(row), ".1%")}
    note = "Against guesses made from each code's frequency alone. 100% would be a perfect rebuild."
    yield Table.of(f"How well each selection rebuilds the rest{part.suffix}", by_loss(part), name | recovered, note)
    note = (
        "The error is the cross-entropy, and the baseline knows only each code's frequency. p is from a paired t test "
        "of the accuracies over codes."
    )
    yield Fold("The errors in detail", [Table.of("", by_loss(part), name | _COLUMNS, note), *histogram_figure(part)])


def _measures(measured: Mapping[str, Any]) -> Row:
    accuracy = measured["accuracy"]
    baseline = measured["baseline_accuracy"]
    return {
        "n_columns": len(accuracy),
        "cross_entropy": measured["cross_entropy"],
        "baseline_cross_entropy": measured["baseline_cross_entropy"],
        "error_rate": 1 - accuracy.mean(),
        "baseline_error_rate": 1 - baseline.mean(),
        "p_value": paired_t_test(accuracy, baseline).p_value,
    }


def _histogram(accuracy: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "bin": np.arange(1, len(ACCURACY_EDGES)),
            "accuracy_from": ACCURACY_EDGES[:-1],
            "accuracy_to": ACCURACY_EDGES[1:],
            "n_columns": np.histogram(accuracy, ACCURACY_EDGES)[0],
        }
    )


def _accuracy(error_rate: float | None) -> str:
    return number(None if error_rate is None else 1 - error_rate, ".3%")


_COLUMNS: Columns = {
    "Codes rebuilt": lambda row: whole(row.n_columns),
    "Cross-entropy": lambda row: number(row.cross_entropy, ",.2f"),
    "Baseline cross-entropy": lambda row: number(row.baseline_cross_entropy, ",.2f"),
    "Accuracy": lambda row: _accuracy(row.error_rate),
    "Baseline accuracy": lambda row: _accuracy(row.baseline_error_rate),
    "p": lambda row: p_value(row.p_value),
}
