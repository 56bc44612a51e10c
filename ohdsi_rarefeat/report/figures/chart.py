"""A small line chart. Its lines differ in dash and marker as well as in colour."""

from collections.abc import Sequence
from dataclasses import dataclass

from ohdsi_rarefeat.report import svg
from ohdsi_rarefeat.report.formats import number
from ohdsi_rarefeat.report.svg import SMALL, Canvas, Drawing, Point, Shape

WIDTH = 380
LEFT = 68
RIGHT = 358
TOP = 10
BOTTOM = 250
LEGEND_TOP = BOTTOM + 58


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: tuple[float, ...] = ()
    marker: Shape = "circle"
    width: float = 1.8


PENS = (
    Pen(svg.BLUE, (), "circle", 2.4),
    Pen(svg.INK, (2, 3), "square"),
    Pen(svg.ORANGE, (7, 4), "up"),
    Pen(svg.GREEN, (9, 3, 2, 3), "diamond"),
    Pen(svg.PURPLE, (4, 2), "down"),
)
GUIDES = (Pen(svg.MUTED, width=1), Pen(svg.MUTED, (12, 5), width=1))


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    pen: Pen
    marked: Sequence[Point] = ()
    """Those of `points` that get the pen's marker."""
    whiskers: Sequence[tuple[float, float, float]] = ()
    """Each is an x with its lower and upper y."""


@dataclass(frozen=True)
class Axis:
    label: str
    low: float = 0
    high: float = 1
    in_percent: bool = True

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values with their labels."""
        values = svg.round_ticks(self.low, self.high, 5)
        step = values[1] - values[0]
        form = f".{svg.decimals_for(100 * step)}%" if self.in_percent else f",.{svg.decimals_for(step)}f"
        return [(each, number(each, form)) for each in values if self.low <= each <= self.high]


def chart(series: Sequence[Series], x_axis: Axis, y_axis: Axis) -> Drawing:
    """The first series is drawn on top. Every point must lie within the axes."""
    plot = _Plot(x_axis, y_axis)
    plot.draw_axes()
    for each in reversed(series):
        plot.draw_series(each)
    y = LEGEND_TOP
    for each in series:
        y += plot.draw_key(each, y)
    return Drawing(plot.canvas.picture(WIDTH, y))


class _Plot:
    def __init__(self, x_axis: Axis, y_axis: Axis) -> None:
        self.canvas = Canvas()
        self.x_axis = x_axis
        self.y_axis = y_axis

    def _x(self, value: float) -> float:
        return LEFT + (RIGHT - LEFT) * self.x_axis.share(value)

    def _y(self, value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * self.y_axis.share(value)

    def draw_axes(self) -> None:
        canvas = self.canvas
        for value, label in self.x_axis.ticks():
            canvas.line([(self._x(value), TOP), (self._x(value), BOTTOM)], svg.RULE, 0.6)
            canvas.text((self._x(value), BOTTOM + 15), label, SMALL, anchor="middle")
        for value, label in self.y_axis.ticks():
            canvas.line([(LEFT, self._y(value)), (RIGHT, self._y(value))], svg.RULE, 0.6)
            canvas.text((LEFT - 5, self._y(value)), label, SMALL, anchor="end")
        canvas.line([(LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM)])
        canvas.text(((LEFT + RIGHT) / 2, BOTTOM + 34), self.x_axis.label, SMALL, anchor="middle")
        canvas.text((9, (TOP + BOTTOM) / 2), self.y_axis.label, SMALL, anchor="middle", upright=True)

    def draw_series(self, series: Series) -> None:
        pen = series.pen
        for x, lower, upper in series.whiskers:
            self.canvas.line([(self._x(x), self._y(lower)), (self._x(x), self._y(upper))], pen.colour)
        self.canvas.line([(self._x(x), self._y(y)) for x, y in series.points], pen.colour, pen.width, pen.dashes)
        for x, y in series.marked:
            self.canvas.marker((self._x(x), self._y(y)), pen.marker, pen.colour)

    def draw_key(self, series: Series, y: float) -> int:
        """A line of the legend. Returns its height."""
        pen = series.pen
        self.canvas.line([(4, y), (40, y)], pen.colour, pen.width, pen.dashes)
        if series.marked:
            self.canvas.marker((22, y), pen.marker, pen.colour)
        label = svg.wrapped(series.label, WIDTH - 50, 3, SMALL)
        self.canvas.text((48, y), label, SMALL)
        return svg.height_of(label) + 2
