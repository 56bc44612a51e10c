"""Table 1: the covariates by outcome."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Fold, Table
from ohdsi_rarefeat.report.formats import Number, capital, number
from ohdsi_rarefeat.report.run import Columns, Part, Row, Run
from ohdsi_rarefeat.results.gate.means import NOISE

_COLUMNS: Columns = {
    "With the outcome": lambda row: _summary(row, row.cases_mean, row.cases_sd),
    "Without it": lambda row: _summary(row, row.non_cases_mean, row.non_cases_sd),
    "Standardised difference": lambda row: number(row.standardised_difference, "+.2f"),
}


def by_outcome(run: Run) -> Iterator[Block]:
    for part in run.parts:
        if rows := sorted(part.rows("characteristics_by_outcome"), key=lambda row: row.sort_order):
            caption = f"Characteristics of the {part.units} by outcome{part.suffix}"
            columns: Columns = {"Characteristic": lambda row: _label(run, row)}
            yield Fold(caption, [Table.of("", rows, columns | _COLUMNS, _note(part), sortable=False)], printed=True)


def _label(run: Run, row: Row) -> str:
    name = capital(run.names.covariate(row.characteristic))
    return f"{name} ({row.unit})" if row.unit else name


def _summary(row: Row, mean: float | None, sd: float | None) -> Number:
    if mean is None or sd is None:
        return number(None)
    if not row.unit:
        return Number(f"{number(100 * mean, '.1f')}%", mean)
    size = max(abs(row.cases_mean or 0), abs(row.non_cases_mean or 0))
    form = ",.1f" if size >= 10 else ".2f" if size >= 0.1 else ".2g"
    return Number(f"{number(mean, form)} ({number(sd, form)})", mean)


def _note(part: Part) -> str:
    k = part.run.study.min_cell_count
    note = (
        "Each cell is a percentage, or a mean with its standard deviation among those who have a value. The "
        "standardised difference is the gap between the two in standard deviations: under 0.1 is slight. Ages over "
        "89 count as 90."
    )
    if part.run.has_database and part.run.settings.outcome.censors:
        note += " Those whose follow-up ended early count as without the outcome."
    if k > 1:
        note += (
            f" To protect privacy, each cell has random noise worth about {NOISE * k:g} persons, and the "
            f"{k - 1:,} most extreme values at each end are drawn in."
        )
    return note
