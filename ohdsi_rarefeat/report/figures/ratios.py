"""The forest plot of a selection's risk ratios."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.forest import WIDEST_RATIO, Forest, Line, Mark, Style
from ohdsi_rarefeat.report.formats import capital, interval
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
    labels = ratio_labels(part, selection)
    lines = [_line(labels[row.group_id], row, "filled" if is_judged and row.confirmed else "hollow") for row in shown]
    legend = _LEGEND if is_judged else {}
    subject = "Covariates" if selection == COVARIATES else part.selection_name(selection)
    yield Figure(
        f"risk_ratios {part.name} {selection.strip('()')}",
        f"{subject}: how many times as likely the outcome is with each as without it{part.suffix}",
        Forest(lines, "Risk ratio", "Risk ratio (95% CI)", reference=1, log=True, legend=legend).drawing(),
        _note(part, shown, len(known), len(every)),
    )


def ratio_labels(part: Part, selection: str) -> dict[int, str]:
    """What to call each row of `relative_risk`, by its group_id."""
    rows = part.rows("relative_risk", selection=selection)
    if selection == COVARIATES:
        return {row.group_id: capital(part.run.names.covariate(row.group_name)) for row in rows}
    labels = {row.group_id: f"{row.group_id}. {row.group_name}" for row in rows}
    return labels | {group.group_id: group.label for group in part.groups(selection)}


def _line(label: str, row: Row, style: Style) -> Line:
    estimate = (row.relative_risk, row.relative_risk_lower, row.relative_risk_upper)
    return Line(label, [Mark(*estimate, style)], interval(*estimate, ".2f"))


def _note(part: Part, shown: list[Row], n_known: int, n_groups: int) -> str:
    allows_for = "age and for nothing else" if part.has_ages else "no other difference between them"
    note = (
        f"Measured on the validation persons, allowing for {allows_for}. Right of the dashed line the risk is higher, "
        "and a long line means an uncertain ratio."
    )
    if part.has_findings(shown[0].selection):
        note += " Among so many, some miss the dashed line by chance, so only the confirmed ones count."
    if any(row.relative_risk_lower == 0 or (row.relative_risk_upper or 0) > WIDEST_RATIO for row in shown):
        note += " An arrow marks an interval that leaves the axis."
    if len(shown) < n_known:
        note += f" These are the first {len(shown)} of {n_known:,}."
    if n_known < n_groups:
        note += f" Too few persons for a ratio: {n_groups - n_known:,} of {n_groups:,}."
    return note
