"""A forest plot: a labelled row for each estimate, with its interval and its figures in print.

In the page it is a table (`templates/forest.html`), which breaks across printed pages. Its file is drawn here.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Literal

from ohdsi_rarefeat.report import svg
from ohdsi_rarefeat.report.formats import is_missing, number
from ohdsi_rarefeat.report.svg import Drawing, Picture, new_axes, picture_of, round_ticks, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Style = Literal["filled", "hollow", "pooled"]
WIDEST_RATIO = 100
_RATIO_TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
_MARK_SPACING = 9
_LOOKS: dict[Style, dict[str, Any]] = {
    "filled": {"color": svg.BLUE, "marker": "s"},
    "hollow": {"color": svg.ORANGE, "marker": "o", "markerfacecolor": "white"},
    "pooled": {"color": svg.INK, "marker": "D"},
}


@dataclass(frozen=True)
class Mark:
    """A filled square, a hollow circle, or a pooled estimate's diamond. Without a value, nothing is drawn."""

    value: float | None
    lower: float | None = None
    upper: float | None = None
    style: Style = "filled"

    def extent(self) -> tuple[float, float, float] | None:
        """The lower end, the value and the upper end. A missing end falls on the value."""
        if self.value is None or is_missing(self.value):
            return None
        lower, upper = (self.value if end is None or is_missing(end) else end for end in (self.lower, self.upper))
        return lower, self.value, upper


@dataclass(frozen=True)
class Line:
    """A row. One with neither marks nor text is a heading."""

    label: str
    marks: Sequence[Mark] = ()
    text: str = ""
    bold: bool = False

    @property
    def is_heading(self) -> bool:
        return not (self.marks or self.text)


@dataclass(frozen=True)
class PlacedMark:
    """A mark's ends and centre as shares of the axis, and its distance in pixels below the middle of its row."""

    style: Style
    left: float
    centre: float
    right: float
    drop: float
    shows_centre: bool
    leaves_left: bool
    leaves_right: bool


@dataclass(frozen=True)
class Forest:
    """An interval that leaves the axis ends in an arrow. A dashed line stands at `reference`.

    >>> lines = [Line("Site A", [Mark(2, 1, 4)], "2 (1 to 4)"), Line("Pooled", [Mark(2, 1.5, 3, "pooled")], "2")]
    >>> [label for _, label in Forest(lines, "Risk ratio", "Ratio (95% CI)", reference=1, log=True).ticks()]
    ['0.5', '1', '2']
    """

    lines: Sequence[Line]
    axis_label: str
    text_heading: str
    reference: float | None = None
    log: bool = False
    legend: Mapping[Style, str] = field(default_factory=dict)

    def drawing(self) -> Drawing:
        return Drawing(_draw(self), table=self)

    @cached_property
    def limits(self) -> tuple[float, float]:
        values = [value for line in self.lines for mark in line.marks for value in mark.extent() or ()]
        values += [] if self.reference is None else [self.reference]
        values = [value for value in values if math.isfinite(value) and (value > 0 or not self.log)] or [1]
        low, high = min(values), max(values)
        if self.log:
            return max(min(low / 1.15, 0.5), 1 / WIDEST_RATIO), min(max(high * 1.15, 2), WIDEST_RATIO)
        margin = (high - low) * 0.05 or 0.1
        return low - margin, high + margin

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1. A value outside lands on the nearer end."""
        low, high = self.limits
        value = min(max(value, low), high)
        return math.log(value / low, high / low) if self.log else (value - low) / (high - low)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, as shares of the axis with their labels."""
        low, high = self.limits
        if self.log:
            values = _RATIO_TICKS[::3] if high / low > 150 else _RATIO_TICKS
            return [(self.share(each), f"{each:g}") for each in values if low <= each <= high]
        steps = round_ticks(low, high, 6)
        decimals = max(0, -math.floor(math.log10(steps[1] - steps[0]) + 1e-6))
        return [(self.share(each), number(each, f",.{decimals}f")) for each in steps if low <= each <= high]

    def placed(self, line: Line) -> list[PlacedMark]:
        low, high = self.limits
        marks = []
        for at, mark in enumerate(line.marks):
            if extent := mark.extent():
                lower, value, upper = extent
                left, centre, right = map(self.share, extent)
                drop = _MARK_SPACING * (at - (len(line.marks) - 1) / 2)
                is_inside = low <= value <= high
                marks.append(PlacedMark(mark.style, left, centre, right, drop, is_inside, lower < low, upper > high))
        return marks


def _draw(forest: Forest) -> Picture:
    """x counts shares of the axis, which is 300 pixels long, and y counts pixels."""
    labels = [wrapped(line.label, 840 if line.is_heading else 350, 3, bold=True) for line in forest.lines]
    edges = list(accumulate((svg.LEADING * label.count("\n") + 25 for label in labels), initial=0))
    with new_axes(855, edges[-1] + 1) as axes:
        axes.set(xlim=(-1.2, 1.65), ylim=(edges[-1] + 1, 0), yticks=[])
        axes.set_xticks(*zip(*forest.ticks(), strict=True))
        axes.set_xlabel(forest.axis_label, x=0.6)
        axes.spines.left.set_visible(False)
        axes.spines.top.set_visible(True)
        axes.spines.bottom.set_bounds(0, 1)
        axes.text(1.63, -8, forest.text_heading, ha="right", weight="bold")
        if keys := [axes.plot([], label=label, **_LOOKS[style])[0] for style, label in forest.legend.items()]:
            axes.legend(handles=keys, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.4)
        for at, (line, (top, bottom)) in enumerate(zip(forest.lines, pairwise(edges), strict=True)):
            middle = (top + bottom) / 2
            weight = "bold" if line.bold or line.is_heading else "normal"
            axes.text(-1.18, middle, labels[at], va="center", weight=weight)
            axes.text(1.63, middle, line.text, va="center", ha="right", weight=weight)
            if at % 2 == 0:
                axes.axhspan(top, bottom, color=svg.WASH, linewidth=0)
            if forest.reference is not None and not line.is_heading:
                axes.plot([forest.share(forest.reference)] * 2, [top, bottom], color=svg.MUTED, dashes=(3, 3), lw=1)
            for mark in forest.placed(line):
                _draw_mark(axes, mark, middle + mark.drop)
        return picture_of(axes)


def _draw_mark(axes: "Axes", mark: PlacedMark, y: float) -> None:
    look = _LOOKS[mark.style]
    x = [mark.left, mark.centre, mark.right]
    if mark.style == "pooled":
        axes.fill([*x, mark.centre], [y, y - 6, y, y + 6], color=look["color"])
    else:
        axes.plot(x, [y] * 3, markevery=[1] if mark.shows_centre else [], **look)
    for end, arrow, leaves in ((0, "<", mark.leaves_left), (1, ">", mark.leaves_right)):
        if leaves:
            axes.plot(end, y, arrow, color=look["color"])
