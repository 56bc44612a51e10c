"""The figures with a row for each estimate: AUROC, risk ratios and SHAP values."""

import math
from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.forest import WIDEST_RATIO, Forest, Line, Mark, Style
from ohdsi_rarefeat.report.formats import interval, number, quoted
from ohdsi_rarefeat.report.run import Part, Row, spaced
from ohdsi_rarefeat.report.wording import short_name, term_name
from ohdsi_rarefeat.results.schema import COVARIATES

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


def risk_ratio_figure(part: Part, selection: str) -> Iterator[Figure]:
    every = part.rows("relative_risk", selection=selection)
    known = [row for row in every if row.relative_risk is not None]
    if not (shown := sorted(known, key=lambda row: 1 if row.p_value is None else row.p_value)[:MOST_ROWS]):
        return
    names = {each.group_id: f"{each.group_id}. {' '.join(short_name(each))}" for each in part.groups(selection)}
    lines = []
    for row in sorted(shown, key=lambda row: -row.relative_risk):
        estimate = (row.relative_risk, row.relative_risk_lower, row.relative_risk_upper)
        lines.append(Line(names.get(row.group_id, row.group_name), [Mark(*estimate)], interval(*estimate, ".2f")))
    subject = "the covariates" if selection == COVARIATES else f"the groups of {quoted(selection)}"
    yield Figure(
        f"risk_ratios {part.name} {selection.strip('()')}",
        f"Risk ratios of {subject} among the validation persons{part.suffix}",
        Forest(lines, "Risk ratio (log scale)", "Risk ratio (95% CI)", reference=1, log=True).drawing(),
        _ratio_note(shown, len(known), len(every)),
    )


def _ratio_note(shown: list[Row], n_known: int, n_groups: int) -> str:
    note = "Stratified by age, and adjusted for nothing else. The dashed line is no association."
    if any(row.relative_risk_lower == 0 or (row.relative_risk_upper or 0) > WIDEST_RATIO for row in shown):
        note += " An arrow marks an interval that leaves the axis."
    if len(shown) < n_known:
        note += f" These are the {len(shown)} of {n_known:,} ratios with the smallest p values."
    if n_known < n_groups:
        note += f" Withheld or not estimable: {n_groups - n_known:,} of {n_groups:,}."
    return note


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
