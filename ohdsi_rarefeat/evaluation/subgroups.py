"""Whether the analyses predict as well for every sex, age and race."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.outcomes import Outcome
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece, Row, total_of
from ohdsi_rarefeat.evaluation.columns import estimate_columns
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.report.blocks import Block, Table
from ohdsi_rarefeat.report.formats import capital, number
from ohdsi_rarefeat.report.run import Columns, Run
from ohdsi_rarefeat.report.wording import estimate
from ohdsi_rarefeat.results.gate.bands import RISK_DIGITS
from ohdsi_rarefeat.results.gate.counts import significant
from ohdsi_rarefeat.results.gate.scores import has_few_values, rests_on
from ohdsi_rarefeat.results.schema import built_in

SUBGROUP_PERFORMANCE = built_in("subgroup_performance")


class Subgroups(Evaluation):
    """Discrimination and calibration are also measured within subgroups of the validation persons."""

    tables = (SUBGROUP_PERFORMANCE,)
    title = "Subgroups"

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterator[Piece]:
        rows = fitted.split.validation
        outcome = fitted.split.outcome.take(rows)
        for subgroup, categories in fitted.subgroups.items():
            for category in categories.categories:
                is_in = np.asarray(categories[rows] == category)
                if not is_in.any():
                    continue
                about = {"subgroup": subgroup, "category": category} | _counts(outcome, is_in)
                for analysis, scores in fitted.scores.items():
                    measures = _measures(outcome.take(is_in), scores[is_in])
                    yield SUBGROUP_PERFORMANCE, [about | {"analysis": analysis} | measures]

    def section(self, run: Run) -> Iterator[Block]:
        columns: Columns = {
            "Subgroup": lambda row: f"{capital(row.subgroup)}: {row.category}",
            "Persons": lambda row: run.rounded(row.persons),
            "With the outcome": lambda row: run.rounded(row.cases),
            "Mean predicted risk": lambda row: number(row.mean_risk, ".1%"),
            "AUROC (95% CI)": lambda row: estimate(row, "auroc"),
            "Calibration intercept (95% CI)": lambda row: estimate(row, "calibration_intercept", ".2f"),
            "Calibration slope (95% CI)": lambda row: estimate(row, "calibration_slope", ".2f"),
        }
        note = (
            "Of the validation persons. Risks that come true have an intercept of 0 and a slope of 1. An intercept "
            "above 0 means that they are too low, and a slope above 1 that they are too close together. A dash would "
            "rest on too few persons."
        )
        for part in run.parts:
            if part.leader:
                rows = part.rows("subgroup_performance", analysis=part.leader.analysis)
                caption = f"{part.name_of(part.leader.analysis)}, by subgroup{part.suffix}"
                yield from part.in_view("By subgroup", [Table.of(caption, rows, columns, note, sortable=False)])


def _counts(outcome: Outcome, is_in: np.ndarray) -> Row:
    return {
        "persons": outcome.n_persons(is_in),
        total_of("persons"): outcome.n_persons(),
        "cases": outcome.cells(is_in)[0],
        total_of("cases"): outcome.cells()[0],
    }


def _measures(outcome: Outcome, scores: np.ndarray) -> Row:
    # With a few distinct scores these would be exact counts, and the overall ones would give the remainder.
    if has_few_values(scores):
        return {SMALLEST_CELL: 0}
    auroc = stats.auroc(outcome.y, scores, outcome.persons, weights=outcome.weights)
    fit = stats.calibration(outcome.y, scores, outcome.persons, weights=outcome.weights)
    mean_risk = np.average(expit(scores), weights=outcome.weights, keepdims=True)
    return {
        "mean_risk": significant(mean_risk, RISK_DIGITS)[0],
        **estimate_columns("auroc", auroc),
        **estimate_columns("calibration_intercept", fit.intercept),
        **estimate_columns("calibration_slope", fit.slope),
        SMALLEST_CELL: rests_on(outcome, scores),
    }
