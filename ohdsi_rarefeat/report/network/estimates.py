"""Pooled estimates as text, as a table's columns and as the lines of a forest plot."""

from collections.abc import Callable, Sequence

from ohdsi_rarefeat.report.forest import Line, Mark, Style
from ohdsi_rarefeat.report.formats import Number, number, whole
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.run import Columns, Row

MOST_LINES = 300
LARGEST_SHOWN = 1000
SMALLEST_RATIO = 0.01
I2 = "I\N{SUPERSCRIPT TWO}"
Form = Callable[[float | None], str]
"""Prints a value. A missing one prints as nothing."""


def as_share(value: float | None) -> str:
    return number(value, ".3f")


def as_number(value: float | None) -> str:
    """Two sites that disagree give an interval with too many digits to print in full.

    >>> as_number(2.5), as_number(1e304)
    ('2.50', '>1,000')
    """
    if value is None or abs(value) <= LARGEST_SHOWN:
        return number(value, ".2f")
    return f">{whole(LARGEST_SHOWN)}" if value > 0 else f"<{whole(-LARGEST_SHOWN)}"


def as_ratio(value: float | None) -> str:
    """The same for a ratio, whose lower end may be as extreme.

    >>> as_ratio(1e-304), as_ratio(0)
    ('<0.01', '<0.01')
    """
    return f"<{SMALLEST_RATIO}" if value is not None and value < SMALLEST_RATIO else as_number(value)


def _span(lower: float | None, upper: float | None, form: Form) -> str:
    if lower is None or upper is None:
        return ""
    is_boundless = upper > LARGEST_SHOWN and lower < SMALLEST_RATIO
    return "too wide to tell" if is_boundless else f"{form(lower)} to {form(upper)}"


def with_interval(row: Row, form: Form) -> Number:
    """A row's estimate and its interval."""
    point = form(row.estimate)
    span = _span(row.lower, row.upper, form)
    return Number(f"{point} ({span})" if point and span else point, row.estimate)


def pooled_columns(label: str, form: Form) -> Columns:
    def predicted(row: Row) -> Number:
        return Number(_span(row.prediction_lower, row.prediction_upper, form), row.prediction_lower)

    return {
        f"{label} (95% CI)": lambda row: with_interval(row, form),
        "Prediction interval": predicted,
        I2: lambda row: number(row.i_squared if row.n_sites > 1 else None, ".0%"),
        "Sites": lambda row: whole(row.n_sites),
        "Sites without a result": lambda row: whole(row.n_left_out or None),
    }


def line_of(label: str, row: Row, form: Form, style: Style = "filled", *, bold: bool = False) -> Line:
    mark = Mark(row.estimate, row.lower, row.upper, style)
    return Line(label, [mark], with_interval(row, form) or "no result", bold=bold)


def site_lines(merged: Merged, pooled: Row, form: Form) -> list[Line]:
    """Each site, and then all of them together."""
    lines = []
    for site in merged.at_sites(pooled):
        weight = f" (weight {site.weight:.0%})" if site.weight is not None and pooled.n_sites > 1 else ""
        lines.append(line_of(site.database_id + weight, site, form))
    if pooled.n_sites > 1:
        lines.append(line_of(f"Pooled ({I2} {pooled.i_squared:.0%})", pooled, form, "pooled", bold=True))
    return lines


def headed_lines(
    merged: Merged, rows: Sequence[Row], heading: Callable[[Row], str], form: Form
) -> tuple[list[Line], str]:
    """A heading and the sites for each row; and a note if there were too many to draw."""
    lines: list[Line] = []
    for at, row in enumerate(rows):
        if len(lines) > MOST_LINES:
            return lines, f"These are the first {at:,} of {len(rows):,}; the results files hold them all."
        lines += [Line(heading(row)), *site_lines(merged, row, form)]
    return lines, ""
