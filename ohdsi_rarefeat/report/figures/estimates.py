"""The figures with a row for each estimate: AUROC and SHAP values."""

import math
from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.forest import Forest, Line, Mark, Style
from ohdsi_rarefeat.report.formats import interval, number
from ohdsi_rarefeat.report.run import Part, Row

MOST_FEATURES = 20


def auroc_figure(part: Part) -> Iterator[Figure]:
    shown = [row for row in part.featured if row.auroc is not None]
    lines = []
    for row in shown:
        estimate = (row.auroc, row.auroc_lower, row.auroc_upper)
        mark = Mark(*estimate, "hollow" if row in part.baselines else "filled")
        lines.append(Line(part.name_of(row.analysis), [mark], interval(*estimate), bold=row is part.leader))
    legend: dict[Style, str] = {"hollow": "Baseline"} if part.baselines else {}
    if lines:
        yield Figure(
            f"auroc {part.name}",
            f"How well those who had the outcome are told from the others{part.suffix}",
            Forest(lines, "AUROC", "AUROC (95% CI)", reference=0.5, legend=legend).drawing(),
            f"Measured on the validation {part.units}. Further right is better, and the dashed line is a coin toss. "
            "Two lines can overlap although one analysis is clearly better: the findings give the direct test.",
        )


def by_importance(part: Part, analysis: str) -> list[Row]:
    """An analysis's SHAP rows, from the largest mean absolute value."""
    return sorted(part.rows("shap", analysis=analysis), key=lambda row: -(row.mean_absolute or 0))


def shap_form(rows: list[Row]) -> str:
    """Enough decimals for three digits of the largest value."""
    largest = max(row.mean_absolute or 0 for row in rows) or 1
    return f".{max(2 - math.floor(math.log10(largest)), 3)}f"


def shap_figure(part: Part, analysis: str) -> Iterator[Figure]:
    lines = []
    rows = by_importance(part, analysis)[:MOST_FEATURES]
    for row in rows:
        marks = [_spread(row.mean_present, row.sd_present, "filled"), _spread(row.mean_absent, row.sd_absent, "hollow")]
        if row.mean_absolute:
            lines.append(Line(part.term_label(analysis, row), marks, number(row.mean_absolute, shap_form(rows))))
    legend: dict[Style, str] = {"filled": "Present", "hollow": "Absent"}
    if lines:
        yield Figure(
            f"shap {part.name} {analysis}",
            f"{part.name_of(analysis)}: what moves the predictions most{part.suffix}",
            Forest(lines, "SHAP value (log-odds)", "Mean size", reference=0, legend=legend).drawing(),
            f"Up to {MOST_FEATURES} features with any effect. Marks are means, and lines reach one standard deviation "
            "to each side. To the right of 0 a feature pushes the predicted risk up. A covariate such as age counts as "
            "present in the upper half of its values.",
        )


def _spread(mean: float | None, deviation: float | None, style: Style) -> Mark:
    return Mark(None) if mean is None else Mark(mean, mean - (deviation or 0), mean + (deviation or 0), style)
