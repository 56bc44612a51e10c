"""The figures with a row for each estimate: AUROC and SHAP values."""

import math
from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.forest import Forest, Line, Mark, Style
from ohdsi_rarefeat.report.formats import interval, number
from ohdsi_rarefeat.report.run import Part, Row, spaced
from ohdsi_rarefeat.report.wording import term_name

MOST_ROWS, MOST_FEATURES = 30, 20


def auroc_figure(part: Part) -> Iterator[Figure]:
    scored = [row for row in part.ranked if row.auroc is not None]
    shown = [row for at, row in enumerate(scored) if at < MOST_ROWS or row in part.featured]
    lines = []
    for row in shown:
        estimate = (row.auroc, row.auroc_lower, row.auroc_upper)
        mark = Mark(*estimate, "hollow" if part.role(row) else "filled")
        lines.append(Line(spaced(row.analysis), [mark], interval(*estimate), bold=row is part.leader))
    legend: dict[Style, str] = {"filled": "Selected codes", "hollow": "Baseline"} if any(map(part.role, shown)) else {}
    if lines:
        yield Figure(
            f"auroc {part.name}",
            f"AUROC on the validation {part.units}{part.suffix}",
            Forest(lines, "AUROC", "AUROC (95% CI)", reference=0.5, legend=legend).drawing(),
            "The dashed line is chance. Overlapping intervals do not show that two analyses are equal: see the paired "
            "tests." + (f" {len(shown)} of the {len(scored)} analyses are shown." if len(shown) < len(scored) else ""),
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
        lines += [Line(term_name(row), marks, number(row.mean_absolute, shap_form(rows)))] if row.mean_absolute else []
    legend: dict[Style, str] = {"filled": "Feature present", "hollow": "Absent"}
    if lines:
        yield Figure(
            f"shap {part.name} {analysis}",
            f"The features that move {spaced(analysis)} most{part.suffix}",
            Forest(lines, "SHAP value (log-odds)", "Mean |SHAP|", reference=0, legend=legend).drawing(),
            f"Up to {MOST_FEATURES} features with any effect. Marks are means, and lines reach one standard deviation "
            "to each side. To the right of 0 a feature raises the risk. A covariate is present above its median.",
        )


def _spread(mean: float | None, deviation: float | None, style: Style) -> Mark:
    return Mark(None) if mean is None else Mark(mean, mean - (deviation or 0), mean + (deviation or 0), style)
