"""How the risk builds up over the risk window: overall, by predicted risk, and for confirmed groups."""

from collections.abc import Iterator

import numpy as np

from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece, Row
from ohdsi_rarefeat.evaluation.relative_risk import confirmed_groups
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.report import run as report
from ohdsi_rarefeat.report.blocks import Block, Figure, Fold, Panels, Text
from ohdsi_rarefeat.report.figures.chart import GUIDES, PENS, Axis, Series, chart
from ohdsi_rarefeat.results.schema import built_in

INCIDENCE = built_in("cumulative_incidence")
WHOLE_COHORT = "(cohort)"
"""The source of the overall curve. An empty key would reach a database as NULL."""
EVERYONE = "Everyone"
DAYS_IN_GRID = 40
"""Days are given as one of this many, so that none is the day of one person's event."""
# The points of a curve, by the cases behind it in multiples of k. With only three choices, they tell little of that.
N_POINTS = (10, 4, 1)


class CumulativeIncidence(Evaluation):
    """Leaving the database censors, and a competing event rules the outcome out. Risks are cumulative incidences at the
    end of the risk window. Fits and measures weight each person by the inverse of their chance of being followed, from
    a Cox model of the covariates and the commonest codes."""

    tables = (INCIDENCE,)
    title = "Risk over time"

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterator[Piece]:
        split = fitted.split
        if split.horizon is None or split.smallest_cell < split.min_cell_count:
            return
        yield (
            INCIDENCE,
            _curve(split, split.outcome.is_known, {"kind": "overall", "source": WHOLE_COHORT, "curve": EVERYONE}),
        )
        for analysis, scores in fitted.scores.items():
            for label, rows in _by_predicted_risk(split, scores):
                yield INCIDENCE, _curve(split, rows, {"kind": "risk", "source": analysis, "curve": label})
        for found in confirmed_groups(fitted):
            key = {"kind": "group", "source": found.selection, "curve": str(found.group_id)}
            yield INCIDENCE, _curve(split, found.exposed_rows, key, found.exposed_risk)

    def section(self, run: report.Run) -> Iterator[Block]:
        if run.rows("cumulative_incidence"):
            yield Text(
                "Each curve is the share of persons who have had the outcome by that day. It allows for those who left "
                "the database, and for those who could no longer have the outcome, such as by dying first."
            )
        for part in run.parts:
            figures = list(_figures(part))
            further = Fold("Further confirmed groups", [Panels(figures[2:])])
            yield from part.in_view("Risk over time", [Panels(figures[:2]), further])


def _by_predicted_risk(split: Split, scores: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    rows = np.flatnonzero(split.validation)
    low, high = np.quantile(scores, [0.5, 0.85])
    yield "Highest 15%", rows[scores > high]
    yield "Next 35%", rows[(scores > low) & (scores <= high)]
    yield "Lower half", rows[scores <= low]


def _curve(split: Split, rows: np.ndarray, key: Row, final_risk: float | None = None) -> list[Row]:
    """A curve is its final risk, from rounded counts, and the days by which equal shares of that were reached.

    `final_risk` is given where another table has already shared a blurred one, which a second figure would sharpen.
    """
    k = split.min_cell_count
    outcome = split.outcome.take(rows)
    assert outcome.weights is not None and split.horizon is not None
    n_cases, _ = outcome.cells()
    n_points = next((n for n in N_POINTS if n_cases >= n * k), 0)
    if not n_points:
        return []
    case_weights = outcome.weights[outcome.is_case]
    if final_risk is None:
        final_risk = round(case_weights.sum() / k) / round(outcome.weights.sum() / k)
    case_days = split.dataset.rows.time.to_numpy(np.float64, na_value=np.nan)[rows][outcome.is_case]
    shares = np.arange(1, n_points + 1) / n_points
    days = np.quantile(case_days, shares, weights=case_weights, method="inverted_cdf")
    step = split.horizon / DAYS_IN_GRID
    days = np.append(np.round(days[:-1] / step) * step, split.horizon).round().astype(int)
    about = key | {SMALLEST_CELL: outcome.smallest_cell()}
    return [
        about | {"point": at + 1, "risk_day": day, "risk": final_risk * share}
        for at, (day, share) in enumerate(zip(days.tolist(), shares.tolist(), strict=True))
    ]


def _figures(part: report.Part) -> Iterator[Figure]:
    def curves(kind: str, source: str) -> dict[str, list[report.Row]]:
        rows = [row for row in part.rows("cumulative_incidence", kind=kind, source=source) if row.risk is not None]
        return {curve: points for (curve,), points in report.grouped(rows, "curve").items()}

    overall = curves("overall", WHOLE_COHORT)
    if by_risk := curves("risk", part.leading_name or "") | overall:
        yield _figure(part, "by risk", "Risk over time, by the risk that was predicted", by_risk)
    for selection in (row.selection for row in part.selections if part.has_findings(row.selection)):
        names = {str(group.group_id): group.label for group in part.groups(selection)}
        by_group = [(names[number], points) for number, points in curves("group", selection).items()]
        per_figure = len(PENS) - 1
        for start in range(0, min(len(by_group), 3 * per_figure), per_figure):
            shown = dict(by_group[start : start + per_figure]) | overall
            yield _figure(part, f"by group {start + 1}", "Risk over time in confirmed groups", shown)


def _figure(part: report.Part, name: str, caption: str, curves: dict[str, list[report.Row]]) -> Figure:
    series = [
        Series(label, [(0, 0), *((row.risk_day, row.risk) for row in rows)], GUIDES[0] if label == EVERYONE else pen)
        for (label, rows), pen in zip(curves.items(), PENS, strict=False)
    ]
    highest = max(each.points[-1][1] for each in series)
    days = Axis("Days", high=max(part.run.study.risk_window_end, 1), in_percent=False)
    drawing = chart(series, days, Axis("Have had the outcome", high=1.05 * highest or 1))
    note = (
        "Everyone is the whole cohort, and the other curves are of the validation persons. A curve with few cases is "
        "drawn straight to its end."
    )
    return Figure(f"incidence {name} {part.name}", caption + part.suffix, drawing, note)
