"""A forest plot: a labelled row for each estimate, with its interval and its figures in print.

In the page it is a table (`templates/forest.html`), which breaks across printed pages. Its file is drawn here.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ohdsi_rarefeat.report import svg
from ohdsi_rarefeat.report.formats import is_missing, number
from ohdsi_rarefeat.report.svg import Canvas, Drawing, Picture, Shape, round_ticks, wrapped

Style = Literal["filled", "hollow", "pooled"]
WIDEST_RATIO = 100
_RATIO_TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
_MARK_SPACING = 9
_LOOKS: dict[Style, tuple[Shape, str]] = {
    "filled": ("square", svg.BLUE),
    "hollow": ("circle", svg.ORANGE),
    "pooled": ("diamond", svg.INK),
}
# The layout of the figure's file.
_WIDTH = 880
_AXIS_LEFT = 380
_AXIS_LENGTH = 290
_HEADER_HEIGHT = 28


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
        decimals = svg.decimals_for(steps[1] - steps[0])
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
    canvas = Canvas()
    _draw_header(canvas, forest)
    y = _HEADER_HEIGHT
    for at, line in enumerate(forest.lines):
        y += _draw_row(canvas, forest, line, y, svg.WHITE if at % 2 else svg.WASH)
    canvas.line([(_x(0), y), (_x(1), y)])
    for share, label in forest.ticks():
        canvas.line([(_x(share), y), (_x(share), y + 5)])
        canvas.text((_x(share), y + 15), label, svg.SMALL, anchor="middle")
    canvas.text((_x(0.5), y + 34), forest.axis_label, anchor="middle")
    return canvas.picture(_WIDTH, y + 46)


def _x(share: float) -> float:
    return _AXIS_LEFT + share * _AXIS_LENGTH


def _draw_header(canvas: Canvas, forest: Forest) -> None:
    middle = _HEADER_HEIGHT / 2
    x = 12.0
    for style, label in forest.legend.items():
        canvas.marker((x, middle), *_LOOKS[style], hollow=style == "hollow")
        canvas.text((x + 10, middle), label)
        x += svg.width_of(label) + 32
    canvas.text((_WIDTH - 6, middle), forest.text_heading, anchor="end", bold=True)
    canvas.line([(0, _HEADER_HEIGHT), (_WIDTH, _HEADER_HEIGHT)])


def _draw_row(canvas: Canvas, forest: Forest, line: Line, top: float, shade: str) -> int:
    """Returns the row's height."""
    bold = line.bold or line.is_heading
    label = wrapped(line.label, (_WIDTH if line.is_heading else _AXIS_LEFT) - 16, 3, bold=bold)
    height = svg.height_of(label) + 9
    middle = top + height / 2
    canvas.box((0, top), _WIDTH, height, shade)
    canvas.text((6, top + 12.5), label, bold=bold)
    canvas.text((_WIDTH - 6, middle), line.text, anchor="end", bold=bold)
    if forest.reference is not None and not line.is_heading:
        x = _x(forest.share(forest.reference))
        canvas.line([(x, top), (x, top + height)], svg.MUTED, dashes=(3, 3))
    for mark in forest.placed(line):
        _draw_mark(canvas, mark, middle + mark.drop)
    return height


def _draw_mark(canvas: Canvas, mark: PlacedMark, y: float) -> None:
    shape, colour = _LOOKS[mark.style]
    left, centre, right = map(_x, (mark.left, mark.centre, mark.right))
    if mark.style == "pooled":
        canvas.polygon([(left, y), (centre, y - 6), (right, y), (centre, y + 6)], colour)
    else:
        canvas.line([(left, y), (right, y)], colour, 1.6)
        if mark.shows_centre:
            canvas.marker((centre, y), shape, colour, hollow=mark.style == "hollow")
    if mark.leaves_left:
        canvas.marker((_x(0), y), "left", colour)
    if mark.leaves_right:
        canvas.marker((_x(1), y), "right", colour)
