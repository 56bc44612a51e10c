"""The forest plot of a selection's risk ratios."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.forest import WIDEST_RATIO, Forest, Line, Mark, Style
from ohdsi_rarefeat.report.formats import interval, quoted
from ohdsi_rarefeat.report.run import Part, Row
from ohdsi_rarefeat.results.schema import COVARIATES

MOST_ROWS = 30
_LEGEND: dict[Style, str] = {"filled": "Confirmed", "hollow": "Not confirmed"}


def risk_ratio_figure(part: Part, selection: str) -> Iterator[Figure]:
    """The first groups in the selector's order, and any later findings. The most striking would mislead."""
    every = part.rows("relative_risk", selection=selection)
    known = [row for row in every if row.relative_risk is not None]
    is_judged = part.has_findings(selection)
    shown = [row for at, row in enumerate(known) if at < MOST_ROWS or (is_judged and row.confirmed)][: 2 * MOST_ROWS]
    if not shown:
        return
    lines = [_line(row, "filled" if is_judged and row.confirmed else "hollow") for row in shown]
    legend = _LEGEND if is_judged else {}
    subject = "the covariates" if selection == COVARIATES else f"the groups of {quoted(selection)}"
    yield Figure(
        f"risk_ratios {part.name} {selection.strip('()')}",
        f"Risk ratios of {subject} among the validation persons{part.suffix}",
        Forest(lines, "Risk ratio (log scale)", "Risk ratio (95% CI)", reference=1, log=True, legend=legend).drawing(),
        _note(part, shown, len(known), len(every)),
    )


def _line(row: Row, style: Style) -> Line:
    estimate = (row.relative_risk, row.relative_risk_lower, row.relative_risk_upper)
    name = row.group_name if row.selection == COVARIATES else f"{row.group_id}. {row.group_name}"
    return Line(name, [Mark(*estimate, style)], interval(*estimate, ".2f"))


def _note(part: Part, shown: list[Row], n_known: int, n_groups: int) -> str:
    note = "Stratified by age, and adjusted for nothing else." if part.has_ages else "Adjusted for nothing."
    note += " The dashed line is no association."
    if any(row.relative_risk_lower == 0 or (row.relative_risk_upper or 0) > WIDEST_RATIO for row in shown):
        note += " An arrow marks an interval that leaves the axis."
    if len(shown) < n_known:
        note += f" These are {len(shown)} of the {n_known:,} ratios, in the selector's order."
    if n_known < n_groups:
        note += f" Too few persons for a ratio: {n_groups - n_known:,} of {n_groups:,}."
    return note
