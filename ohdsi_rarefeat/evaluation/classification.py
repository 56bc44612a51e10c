"""Yes-or-no predictions, at a threshold that is fixed on the training rows."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from scipy.special import expit

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.outcomes import Outcome, smallest_cell
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece, Row
from ohdsi_rarefeat.evaluation.columns import paired_row
from ohdsi_rarefeat.plugin.evaluation import Evaluation, TrainedAnalysis
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.plugin.offers import HasThreshold
from ohdsi_rarefeat.report.blocks import Block, Fold, Table
from ohdsi_rarefeat.report.formats import number
from ohdsi_rarefeat.report.paired import against_leader, name_column, paired_note, pairs
from ohdsi_rarefeat.report.run import Part, Run
from ohdsi_rarefeat.results.gate.scores import coarsened
from ohdsi_rarefeat.results.schema import built_in

CLASSIFICATION = built_in("classification")
COMPARISONS = built_in("comparisons")


class Classification(Evaluation):
    """Accuracy and F1 use a threshold fixed on the training data, and accuracies are compared by McNemar's test,
    clustered by person."""

    tables = (CLASSIFICATION, COMPARISONS)
    title = "Performance"

    def measure(self, analysis: TrainedAnalysis) -> dict[str, float]:
        if isinstance(analysis.estimator, HasThreshold):
            return {"threshold": analysis.estimator.threshold_}
        rows = analysis.split.training
        outcome = analysis.split.outcome.take(rows)
        return {"threshold": stats.best_f1_threshold(outcome.y, analysis.log_odds(rows), weights=outcome.weights)}

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterator[Piece]:
        outcome = fitted.split.outcome.take(fitted.split.validation)
        is_right = {}
        for analysis, measured in fitted.measured_analyses(name).items():
            threshold = measured["threshold"]
            if not np.isfinite(threshold):
                continue
            is_flagged = fitted.scores[analysis] >= threshold
            row = _row(outcome, is_flagged, fitted.split.min_cell_count)
            yield CLASSIFICATION, [row | {"analysis": analysis, "threshold": expit(threshold)}]
            if row[SMALLEST_CELL] >= fitted.split.min_cell_count:
                is_right[analysis] = is_flagged == outcome.is_case
        yield COMPARISONS, list(_comparisons(outcome, is_right))

    def section(self, run: Run) -> Iterator[Block]:
        for part in run.parts:
            yield Fold(f"Every analysis: yes-or-no predictions{part.suffix}", [_table(part), *pairs(part, "accuracy")])


def _row(outcome: Outcome, is_flagged: np.ndarray, min_cell_count: int) -> Row:
    """Accuracy and F1 together give all four counts, so they are made from rounded ones."""
    flags = coarsened(outcome, is_flagged.astype(np.float64), min_cell_count)
    return {
        "accuracy": stats.accuracy(outcome.y, flags, 0.5, weights=outcome.weights),
        "f1": stats.f1(outcome.y, flags, 0.5, weights=outcome.weights),
        SMALLEST_CELL: outcome.smallest_cell(is_flagged, ~is_flagged),
    }


def _comparisons(outcome: Outcome, is_right: Mapping[str, np.ndarray]) -> Iterator[Row]:
    for first, second in combinations(is_right, 2):
        only_first = outcome.n_persons(is_right[first] & ~is_right[second])
        only_second = outcome.n_persons(is_right[second] & ~is_right[first])
        test = stats.mcnemar(is_right[first], is_right[second], outcome.persons, weights=outcome.weights)
        yield paired_row(
            "accuracy", first, second, test, smallest_cell(outcome.smallest_cell(), only_first, only_second)
        )


def _table(part: Part) -> Table:
    columns = name_column(part) | {
        "Risk threshold": lambda row: number(row.threshold),
        "Accuracy": lambda row: number(row.accuracy),
        **against_leader(part, "accuracy"),
        "F1": lambda row: number(row.f1),
    }
    rows = [row for each in part.ranked for row in part.rows("classification", analysis=each.analysis)]
    note = (
        f"Those above the threshold are flagged. It is the one with the best F1 on the training {part.units}. Accuracy "
        f"is the share of the validation {part.units} that this gets right. {paired_note(part, 'accuracy')}"
    )
    return Table.of("", rows, columns, note)
