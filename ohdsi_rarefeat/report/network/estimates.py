"""The network report's tables and forest plots of pooled estimates."""

from collections.abc import Callable, Iterator

import pandas as pd

from ohdsi_rarefeat.design.primary import Primary
from ohdsi_rarefeat.report.blocks import Block, Figure, Fold, Heading, Table, Text
from ohdsi_rarefeat.report.forest import Forest, Line, Mark
from ohdsi_rarefeat.report.formats import Number, capital, number, p_value, plural, quoted, whole
from ohdsi_rarefeat.report.groups import verdict_of
from ohdsi_rarefeat.report.names import Names
from ohdsi_rarefeat.report.run import Columns, Row, rows_of
from ohdsi_rarefeat.results.network import NetworkResults
from ohdsi_rarefeat.results.schema import COVARIATES

MOST_LINES = 300
MOST_UNFOLDED = 80
I2 = "I\N{SUPERSCRIPT TWO}"
# Each measure's name, the value of no skill or of perfect calibration, and its format.
_MEASURES = {
    "auroc": ("AUROC", 0.5, ".3f"),
    "auprc": ("AUPRC", None, ".3f"),
    "calibration_intercept": ("Calibration intercept", 0, ".2f"),
    "calibration_slope": ("Calibration slope", 1, ".2f"),
}
_LEADS = {
    "internal": "Each site fitted its own models and scored them on persons whom it held out. "
    "So these figures judge a method, not one model.",
    "external": "Each site scored the same saved models, unchanged, on all of its persons with a known outcome.",
}


def performance_blocks(results: NetworkResults, names: Names, validation: str) -> Iterator[Block]:
    pooled, by_site = (
        results[name].query("validation == @validation", local_dict={"validation": validation})
        for name in ("pooled_performance", "site_performance")
    )
    if len(pooled):
        yield Text(_LEADS[validation])
    for dataset, rows in pooled.groupby("dataset", sort=False):
        if pooled.dataset.nunique() > 1:
            yield Heading(dataset)
        for measure in (each for each in _MEASURES if (rows.measure == each).any()):
            of_sites = by_site[(by_site.dataset == dataset) & (by_site.measure == measure)]
            name = f"{validation} {dataset} {measure}"
            blocks = _measure(name, rows[rows.measure == measure], of_sites, measure, names)
            yield from blocks if measure == "auroc" else [Fold(_MEASURES[measure][0], blocks)]


def _measure(name: str, pooled: pd.DataFrame, by_site: pd.DataFrame, measure: str, names: Names) -> list[Block]:
    def analysis(row: Row) -> str:
        return capital(names.analysis(row.analysis, row.dataset))

    label, reference, form = _MEASURES[measure]
    lines, note = _lines(pooled, by_site, "analysis", analysis, form)
    drawing = Forest(lines, label, f"{label} (95% CI)", reference).drawing()
    columns = {"Analysis": analysis} | _columns(label, form)
    return [
        Table.of(f"{label}, pooled", rows_of(pooled), columns),
        Figure(name, f"{label} at each site, and pooled", drawing, note),
    ]


def risk_blocks(results: NetworkResults, names: Names, primary: Primary) -> Iterator[Block]:
    by_site = results.site_relative_risk
    pooled = results.pooled_relative_risk
    is_primary = (pooled.dataset == primary.dataset) & (pooled.selection == primary.selection)
    pooled = pd.concat([pooled[is_primary], pooled[~is_primary].assign(confirmed=0)])  # only these can be findings
    if len(pooled):
        yield Text(
            "Each ratio compares held-out persons who have a group's codes, or more of them than the median, with the "
            "others of their age. Only the same group can be pooled: one that the study gave to every site, or one "
            "that several sites found alike. A second round pools the consensus groups."
        )
    for (dataset, selection), rows in pooled.groupby(["dataset", "selection"], sort=False):
        if (shown := rows[rows.n_sites > 0]).empty:
            groups = f"{plural(len(rows), 'group')} of {quoted(names.selection(selection))}"
            yield Text(f"No site could share a risk ratio for the {groups}.")
            continue
        what = "the covariates" if selection == COVARIATES else quoted(names.selection(selection))
        of_sites = by_site[(by_site.dataset == dataset) & (by_site.selection == selection)]
        what += f" ({dataset} data set)"
        blocks = _ratios(f"risk {dataset} {selection}", what, shown, of_sites, len(rows) - len(shown))
        yield from [Fold(f"The covariates ({dataset} data set)", blocks)] if selection == COVARIATES else blocks


def _ratios(name: str, what: str, pooled: pd.DataFrame, by_site: pd.DataFrame, n_withheld: int) -> list[Block]:
    columns = {"Group": lambda row: row.group_name} | _columns("Risk ratio", ".2f")
    columns["Finding"] = lambda row: verdict_of(row.confirmed)
    withheld = f"Every site withheld the ratios of {n_withheld:,} more." if n_withheld else ""
    table = Table.of(f"Pooled risk ratios of {what}", rows_of(pooled), columns, withheld)
    lines, note = _lines(pooled[pooled.n_sites > 1], by_site, "group_id", lambda row: row.group_name, ".2f")
    if not lines:
        return [table]
    drawing = Forest(lines, "Risk ratio", "Ratio (95% CI)", 1, log=True).drawing()
    figure = Figure(name, f"Risk ratios of {what}, where several sites have one", drawing, note)
    return [table, figure if len(lines) <= MOST_UNFOLDED else Fold("The ratios at each site", [figure])]


def _columns(label: str, form: str) -> Columns:
    def predicted(row: Row) -> str:
        ends = [_short(end, form) for end in (row.prediction_lower, row.prediction_upper)]
        return Number(" to ".join(ends) if all(ends) else "", row.prediction_lower)

    return {
        "Sites": lambda row: whole(row.n_sites),
        "Left out": lambda row: whole(row.n_left_out or None),
        f"{label} (95% CI)": lambda row: pooled_estimate(row, form),
        "Prediction interval": predicted,
        I2: lambda row: number(row.i_squared, ".0%"),
        "p for heterogeneity": lambda row: p_value(row.q_p_value),
    }


def _short(value: float | None, form: str) -> str:
    """Two sites that disagree give an interval with too many digits to print in full."""
    return ">1,000" if (value or 0) > 1000 else number(value, form)


def pooled_estimate(row: Row, form: str) -> str:
    """A row's estimate with its interval."""
    point, lower, upper = (_short(value, form) for value in (row.estimate, row.lower, row.upper))
    return Number(f"{point} ({lower} to {upper})" if point and lower and upper else point, row.estimate)


def _lines(
    pooled: pd.DataFrame, by_site: pd.DataFrame, key: str, label: Callable[[Row], str], form: str
) -> tuple[list[Line], str]:
    """A heading, the sites and the pooled estimate for each row; and a note if there were too many to draw."""
    lines: list[Line] = []
    for at, row in enumerate(rows_of(pooled)):
        if len(lines) > MOST_LINES:
            return lines, f"These are the first {at:,} of {len(pooled):,}; the results files hold them all."
        lines.append(Line(label(row)))
        for site in rows_of(by_site[by_site[key] == getattr(row, key)]):
            name = site.database_id + ("" if site.weight is None else f" (weight {site.weight:.0%})")
            lines.append(
                Line(name, [Mark(site.estimate, site.lower, site.upper)], pooled_estimate(site, form) or "no estimate")
            )
        if row.n_sites > 1:
            mark = Mark(row.estimate, row.lower, row.upper, "pooled")
            lines.append(Line(f"Pooled ({I2} {row.i_squared:.0%})", [mark], pooled_estimate(row, form), bold=True))
    return lines, ""
