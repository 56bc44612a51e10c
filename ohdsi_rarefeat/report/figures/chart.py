"""A small line chart. Its lines differ in dash and marker as well as in colour."""

from collections.abc import Sequence
from dataclasses import dataclass

from ohdsi_rarefeat.report.svg import (
    BLUE,
    GREEN,
    INK,
    LEADING,
    MUTED,
    ORANGE,
    Canvas,
    Drawing,
    Point,
    Scale,
    wrapped,
)

WIDTH, LEFT, TOP, BOTTOM = 400, 62, 10, 300
GRID = "#e9ecf0"


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: str | None = None
    shape: str = ""
    width: float = 1.8


PENS = (
    Pen(BLUE, None, "circle", 2.4),
    Pen(INK, "2 3", "square"),
    Pen(ORANGE, "7 4", "triangle"),
    Pen(GREEN, "9 3 2 3", "diamond"),
)
GUIDES = (Pen(MUTED, None, width=1), Pen(MUTED, "12 5", width=1))


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    pen: Pen
    marked: Sequence[Point] = ()
    whiskers: Sequence[tuple[float, float, float]] = ()
    """Each is an x with its lower and upper y."""


def chart(
    series: Sequence[Series], x_label: str, y_label: str, x_range: Point = (0, 1), y_range: Point = (0, 1)
) -> Drawing:
    """The first series is drawn on top."""
    canvas = Canvas(WIDTH, BOTTOM + 50)
    x, y = Scale(*x_range, LEFT, WIDTH - 18), Scale(*y_range, BOTTOM, TOP)
    _axes(canvas, x, y)
    canvas.text((x.start + x.stop) / 2, BOTTOM + 38, x_label, "middle")
    canvas.upright_text(13, (TOP + BOTTOM) / 2, y_label)
    for each in reversed(series):
        for at, lower, upper in each.whiskers:
            canvas.line((x(at), y(lower)), (x(at), y(upper)), stroke=each.pen.colour)
        _stroke(canvas, each.pen, *([(x(a), y(b)) for a, b in points] for points in (each.points, each.marked)))
    for each in series:
        level = canvas.height + 10
        _stroke(canvas, each.pen, [(LEFT - 44, level), (LEFT - 4, level)], [(LEFT - 24, level)])
        for line in wrapped(each.label, WIDTH - LEFT - 6, 3):
            canvas.text(LEFT + 4, canvas.height + 14, line)
            canvas.height += LEADING
        canvas.height += 3
    canvas.height += 4
    return Drawing(canvas)


def _axes(canvas: Canvas, x: Scale, y: Scale) -> None:
    for at, label in x.ticks():
        canvas.line((at, TOP), (at, BOTTOM), stroke=GRID)
        canvas.text(at, BOTTOM + 18, label, "middle")
    for at, label in y.ticks():
        canvas.line((x.start, at), (x.stop, at), stroke=GRID)
        canvas.text(LEFT - 6, at + 4.5, label, "end")
    canvas.line((LEFT, TOP), (LEFT, BOTTOM), (x.stop, BOTTOM))


def _stroke(canvas: Canvas, pen: Pen, points: Sequence[Point], marked: Sequence[Point]) -> None:
    canvas.line(
        *points, stroke=pen.colour, stroke_width=pen.width, stroke_dasharray=pen.dashes, stroke_linejoin="round"
    )
    for point in marked if pen.shape else ():
        canvas.marker(*point, pen.shape, pen.colour)
