"""Table 1: the covariates by outcome."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Table
from ohdsi_rarefeat.report.formats import Number, number
from ohdsi_rarefeat.report.run import Columns, Part, Row, Run
from ohdsi_rarefeat.results.gate.means import NOISE

_COLUMNS: Columns = {
    "Characteristic": lambda row: f"{row.characteristic} ({row.unit})" if row.unit else row.characteristic,
    "With the outcome": lambda row: _summary(row, row.cases_mean, row.cases_sd),
    "Without it": lambda row: _summary(row, row.non_cases_mean, row.non_cases_sd),
    "Standardised difference": lambda row: number(row.standardised_difference, "+.2f"),
}


def by_outcome(run: Run) -> Iterator[Block]:
    for part in run.parts:
        if rows := sorted(part.rows("characteristics_by_outcome"), key=lambda row: row.sort_order):
            caption = f"Characteristics of the {part.units} by outcome{part.suffix}"
            yield Table.of(caption, rows, _COLUMNS, _note(part), sortable=False)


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
        "standardised difference is that of the means over the root of the mean variance. Ages over 89 count as 90."
    )
    if part.run.has_database and part.run.settings.outcome.censors:
        note += " Those whose follow-up ended early count as without the outcome."
    if k > 1:
        note += (
            f" To protect privacy, each cell has random noise worth about {NOISE * k:g} persons, and the "
            f"{k - 1:,} most extreme values at each end are drawn in."
        )
    return note
