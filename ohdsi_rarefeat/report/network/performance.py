"""Pooled performance. The leading results are in view, and every other analysis and measure is folded away."""

from collections.abc import Iterator
from typing import NamedTuple

from ohdsi_rarefeat.report.blocks import Block, Figure, Fold, Table, Text
from ohdsi_rarefeat.report.forest import Forest, Style
from ohdsi_rarefeat.report.formats import capital, number, whole
from ohdsi_rarefeat.report.network.estimates import (
    Form,
    as_number,
    as_share,
    headed_lines,
    line_of,
    pooled_columns,
    site_lines,
)
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.run import FEATURED, Columns, Row


class _Measure(NamedTuple):
    label: str
    meaning: str
    reference: float | None
    """The value of no skill, or of perfect calibration."""
    form: Form


_MEASURES = {
    "auroc": _Measure("AUROC", "how well cases are told from the others", 0.5, as_share),
    "auprc": _Measure("AUPRC", "how many of those flagged are cases", None, as_share),
    "calibration_intercept": _Measure(
        "Calibration intercept", "risks that are too low (above 0) or too high (below 0)", 0, as_number
    ),
    "calibration_slope": _Measure(
        "Calibration slope", "risks that are too extreme (below 1) or too close together (above 1)", 1, as_number
    ),
}
_READING = "Further right is better, and the dashed line is a coin toss."


def performance(merged: Merged) -> Iterator[Block]:
    """Of what was tested on the sites' validation persons."""
    for dataset in merged.datasets:
        rows = [row for row in merged.rows("pooled_performance", dataset=dataset) if row.validation != "external"]
        of_network = [merged.score_auroc, merged.left_out_auroc] if dataset == merged.primary.dataset else []
        leading = [row for row in (*of_network, merged.own_auroc(dataset)) if row]
        overview = _overview(merged, f"auroc {dataset}", leading, merged.baselines(dataset))
        blocks = [*overview, _differences(merged, dataset), *_every_measure(merged, f"internal {dataset}", rows)]
        yield from _in_view(merged, dataset, blocks)


def external(merged: Merged) -> Iterator[Block]:
    """Of the saved models that came in the package."""
    for dataset in merged.datasets:
        rows = merged.rows("pooled_performance", dataset=dataset, validation="external")
        if rows:
            about = Text("Each site used the same saved models, unchanged, on all its persons with a known outcome.")
            overview = _overview(merged, f"external auroc {dataset}", merged.saved_models(dataset)[:FEATURED], [])
            yield from _in_view(merged, dataset, [about, *overview, *_every_measure(merged, f"saved {dataset}", rows)])
    yield Fold("How much of each saved model a site's data can express", [_coverage(merged)])


def _in_view(merged: Merged, dataset: str, blocks: list[Block]) -> list[Block]:
    return blocks if dataset == merged.primary.dataset else [Fold(f"The {dataset} data set", blocks)]


def _name_column(merged: Merged) -> Columns:
    return {"Analysis": lambda row: capital(merged.name_of(row))}


def _overview(merged: Merged, name: str, leading: list[Row], baselines: list[Row]) -> Iterator[Block]:
    """The AUROCs of a few analyses, and that of the first at each site."""
    if not leading:
        return
    first = leading[0]
    lines = [line_of(capital(merged.name_of(row)), row, as_share, bold=row is first) for row in leading]
    lines += [line_of(capital(merged.name_of(row)), row, as_share, "hollow") for row in baselines]
    legend: dict[Style, str] = {"hollow": "Baseline"} if baselines else {}
    forest = Forest(lines, "AUROC", "Pooled AUROC (95% CI)", reference=0.5, legend=legend)
    yield Figure(name, "How well those who had the outcome are told from the others", forest.drawing(), _READING)
    if first.n_sites > 1:
        forest = Forest(site_lines(merged, first, as_share), "AUROC", "AUROC (95% CI)", reference=0.5)
        note = "A surer figure has a shorter line, and counts for more in the diamond."
        yield Figure(f"{name} by site", f"{capital(merged.name_of(first))}: site by site", forest.drawing(), note)
        columns = _name_column(merged) | pooled_columns("AUROC", as_share)
        yield Table.of("How much the sites differ", [*leading, *baselines], columns, sortable=False)


def _differences(merged: Merged, dataset: str) -> Fold:
    rows = [row for row in merged.rows("pooled_comparisons", dataset=dataset) if row.estimate is not None]
    columns = _name_column(merged) | pooled_columns("Lead in AUROC", lambda value: number(value, "+.3f"))
    note = "Each site compared the two on the same persons. Above 0, the network's score is the better."
    return Fold("How far the network's score is ahead of each analysis", [Table.of("", rows, columns, note)])


def _every_measure(merged: Merged, name: str, rows: list[Row]) -> Iterator[Fold]:
    for key, measure in _MEASURES.items():
        if not (of_measure := [row for row in rows if row.measure == key]):
            continue
        label = measure.label
        table = Table.of("", of_measure, _name_column(merged) | pooled_columns(label, measure.form))
        lines, note = headed_lines(merged, of_measure, lambda row: capital(merged.name_of(row)), measure.form)
        drawing = Forest(lines, label, f"{label} (95% CI)", measure.reference).drawing()
        figure = Figure(f"{name} {key}", f"{label} at each site, and pooled", drawing, note)
        yield Fold(f"Every analysis: {measure.meaning}", [table, figure], [label])


def _coverage(merged: Merged) -> Table:
    rows = [row for row in merged.rows("model_coverage") if row.n_codes]
    columns: Columns = {
        "Saved model": lambda row: capital(merged.name_of(row)),
        "Site": lambda row: row.database_id,
        "Codes": lambda row: whole(row.n_codes),
        "Missing": lambda row: whole(row.n_missing_codes),
        "Features without any code": lambda row: whole(row.n_empty_features),
        "Share expressed": lambda row: number(row.share_expressed, ".0%"),
        "Without translation": lambda row: number(row.share_direct, ".0%"),
    }
    note = (
        "A missing code is one that too few persons have. Each site's missing_features.csv lists them. A site that "
        "lacks most of a model is not pooled."
    )
    return Table.of("", sorted(rows, key=lambda row: (row.dataset, row.analysis, row.database_id)), columns, note)
