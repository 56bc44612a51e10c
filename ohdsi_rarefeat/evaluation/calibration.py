"""How well the predicted risks agree with what happened."""

from collections.abc import Iterator

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.tables import Piece
from ohdsi_rarefeat.evaluation.columns import estimate_columns
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.report.blocks import Block, Fold
from ohdsi_rarefeat.report.run import Run
from ohdsi_rarefeat.report.sections.prediction import calibration_table
from ohdsi_rarefeat.results.schema import built_in

PERFORMANCE = built_in("performance")


class Calibration(Evaluation):
    """Calibration is measured by the intercept (calibration in the large), the slope and the Brier score, and clinical
    use by net benefit."""

    tables = (PERFORMANCE,)
    title = "Performance"

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterator[Piece]:
        outcome = fitted.split.outcome.take(fitted.split.validation)
        for analysis, scores in fitted.scores.items():
            found = stats.calibration(outcome.y, scores, outcome.persons, weights=outcome.weights)
            intercept = estimate_columns("calibration_intercept", found.intercept)
            slope = estimate_columns("calibration_slope", found.slope)
            yield PERFORMANCE, [{"analysis": analysis, "brier": found.brier} | intercept | slope]

    def section(self, run: Run) -> Iterator[Block]:
        for part in run.parts:
            summary = f"Every analysis: whether its risks come true (calibration){part.suffix}"
            yield Fold(summary, [calibration_table(part, part.ranked)])
