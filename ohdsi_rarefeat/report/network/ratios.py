"""The pooled risk ratios. Only those that can be findings are in view."""

from collections.abc import Callable, Iterator

from ohdsi_rarefeat.report.blocks import Block, Figure, Fold, Table, Text
from ohdsi_rarefeat.report.forest import Forest, Style
from ohdsi_rarefeat.report.formats import capital, plural
from ohdsi_rarefeat.report.groups import verdict_of
from ohdsi_rarefeat.report.network.estimates import MOST_LINES, as_ratio, headed_lines, line_of, pooled_columns
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.run import Columns, Row, grouped
from ohdsi_rarefeat.results.schema import COVARIATES

_MEANING = (
    "Measured on the validation persons, allowing for age and for nothing else. Right of the dashed line the risk is "
    "higher, and an arrow marks a line that leaves the axis. A group is confirmed for these sites' persons. Its line "
    "also allows for how other sites may differ, so with few sites it can cross 1 all the same."
)
_ALIKE = (
    "These are the groups that the study gave to every site, or that several sites found alike. Each site's own report "
    "lists their codes."
)


def ratios(merged: Merged) -> Iterator[Block]:
    judged = (merged.primary.dataset, merged.judged_selection)
    selections = grouped(merged.rows("pooled_relative_risk"), "dataset", "selection")
    if rows := selections.pop(judged, []):
        blocks = list(_judged(merged, rows))
        # A new score's groups have no ratios yet, and the sites' own must not pass for them.
        is_a_sideline = merged.newest and not merged.validated and not any(row.confirmed for row in rows)
        yield from [Fold("Groups that several sites measured alike", blocks)] if is_a_sideline else blocks
    for (dataset, selection), rows in selections.items():
        subject = "Age and the other covariates"
        blocks = list(_details(merged, rows, lambda row: capital(merged.names.covariate(row.group_name))))
        if selection != COVARIATES:
            subject = f"{capital(merged.names.selection(selection))}: groups that several sites measured alike"
            blocks = [Text("These are not findings."), *_details(merged, rows, merged.label_of)]
        yield Fold(subject + merged.suffix(dataset), blocks)


def _judged(merged: Merged, rows: list[Row]) -> Iterator[Block]:
    if not merged.validated:
        yield Text(_ALIKE)
    known = [row for row in rows if row.estimate is not None]
    confirmed = [row for row in known if row.confirmed]
    others = [row for row in known if not row.confirmed]
    if confirmed:
        yield _figure(merged, "confirmed", confirmed, "filled")
    if others:
        figure = _figure(merged, "unconfirmed", others, "hollow")
        yield Fold("The groups that are not confirmed", [figure], [plural(len(others), "group")])
    finding: Columns = {"Finding": lambda row: verdict_of(row.confirmed)}
    yield Fold("The ratios as a table, and at each site", list(_details(merged, known, merged.label_of, finding)))
    if n_unknown := len(merged.judged_groups or rows) - len(known):
        yield Text(f"No site had enough persons for the ratio of {plural(n_unknown, 'group')}.")


def _figure(merged: Merged, kind: str, rows: list[Row], style: Style) -> Figure:
    lines = [line_of(merged.label_of(row), row, as_ratio, style) for row in rows[:MOST_LINES]]
    forest = Forest(lines, "Risk ratio", "Pooled ratio (95% CI)", reference=1, log=True)
    cut = f" These are the first {len(lines)} of {len(rows):,}." if len(lines) < len(rows) else ""
    caption = f"How many times as likely the outcome is with each {kind} group as without it"
    return Figure(f"risk_ratios {kind}", caption, forest.drawing(), _MEANING + cut)


def _details(
    merged: Merged, rows: list[Row], label: Callable[[Row], str], further: Columns | None = None
) -> Iterator[Block]:
    """A table of one selection's pooled ratios, and a figure of those that several sites have."""
    known = [row for row in rows if row.n_sites > 0]
    if len(known) < len(rows):
        yield Text(f"No site had enough persons for {len(rows) - len(known):,} of the {plural(len(rows), 'ratio')}.")
    columns: Columns = {"Name": label, **pooled_columns("Risk ratio", as_ratio), **(further or {})}
    yield Table.of("", known, columns)
    lines, note = headed_lines(merged, [row for row in known if row.n_sites > 1], label, as_ratio)
    if lines:
        forest = Forest(lines, "Risk ratio", "Ratio (95% CI)", reference=1, log=True)
        name = f"risk {rows[0].dataset} {rows[0].selection.strip('()')}"
        yield Figure(name, "The risk ratios at each site", forest.drawing(), note)
