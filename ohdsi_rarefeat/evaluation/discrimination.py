"""How well the analyses rank cases above non-cases."""

from collections.abc import Iterator
from itertools import combinations

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.tables import Piece
from ohdsi_rarefeat.evaluation.columns import estimate_columns, paired_row
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.report.blocks import Block, Fold, Table
from ohdsi_rarefeat.report.formats import whole
from ohdsi_rarefeat.report.paired import against_leader, name_column, paired_note, pairs
from ohdsi_rarefeat.report.run import Part, Run
from ohdsi_rarefeat.report.wording import estimate
from ohdsi_rarefeat.results.gate.scores import pair_rests_on
from ohdsi_rarefeat.results.schema import built_in

PERFORMANCE = built_in("performance")
COMPARISONS = built_in("comparisons")


class Discrimination(Evaluation):
    """AUROC has DeLong's interval and paired test, clustered by person, and AUPRC has Boyd's interval."""

    tables = (PERFORMANCE, COMPARISONS)
    title = "Performance"

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterator[Piece]:
        outcome = fitted.split.outcome.take(fitted.split.validation)
        scores = fitted.scores
        for analysis, each in scores.items():
            auroc = estimate_columns("auroc", stats.auroc(outcome.y, each, outcome.persons, weights=outcome.weights))
            auprc = estimate_columns("auprc", stats.auprc(outcome.y, each, weights=outcome.weights))
            yield PERFORMANCE, [{"analysis": analysis} | auroc | auprc]
        for first, second in combinations(scores, 2):
            test = stats.compare_auroc(
                outcome.y, scores[first], scores[second], outcome.persons, weights=outcome.weights
            )
            smallest_cell = pair_rests_on(outcome, scores[first], scores[second])
            yield COMPARISONS, [paired_row("auroc", first, second, test, smallest_cell)]

    def section(self, run: Run) -> Iterator[Block]:
        for part in run.parts:
            summary = f"Every analysis: how well it tells cases from the others (discrimination){part.suffix}"
            yield Fold(summary, [_table(part), *pairs(part, "auroc")])


def _table(part: Part) -> Table:
    columns = name_column(part) | {
        "Features": lambda row: whole(row.n_features),
        "AUROC (95% CI)": lambda row: estimate(row, "auroc"),
        **against_leader(part, "auroc"),
        "AUPRC (95% CI)": lambda row: estimate(row, "auprc"),
    }
    rows = [row for row in part.ranked if row.auroc is not None]
    note = paired_note(part, "auroc") + "Features do not include the covariates."
    return Table.of("", rows, columns, note)
