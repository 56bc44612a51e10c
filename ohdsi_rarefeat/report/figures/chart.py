"""A small line chart. Its lines differ in dash and marker as well as in colour."""

from collections.abc import Sequence
from dataclasses import dataclass

from ohdsi_rarefeat.report.svg import BLUE, GREEN, INK, MUTED, ORANGE, Drawing, Point, new_axes, picture_of, wrapped


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: tuple[float, ...] = ()
    marker: str = ""
    """One of matplotlib's."""
    width: float = 1.8


PENS = (Pen(BLUE, (), "o", 2.4), Pen(INK, (2, 3), "s"), Pen(ORANGE, (7, 4), "^"), Pen(GREEN, (9, 3, 2, 3), "D"))
GUIDES = (Pen(MUTED, width=1), Pen(MUTED, (12, 5), width=1))


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    pen: Pen
    marked: Sequence[Point] = ()
    """Those of `points` that get the pen's marker."""
    whiskers: Sequence[tuple[float, float, float]] = ()
    """Each is an x with its lower and upper y."""


def chart(
    series: Sequence[Series], x_label: str, y_label: str, x_range: Point = (0, 1), y_range: Point = (0, 1)
) -> Drawing:
    """The first series is drawn on top. Every point must lie within the ranges."""
    with new_axes(320, 290) as axes:
        axes.set(xlim=x_range, ylim=y_range, xlabel=x_label, ylabel=y_label)
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        axes.tick_params(length=0, pad=8, labelsize=12)
        axes.grid()
        for at, each in enumerate(series):
            pen = each.pen
            [line] = axes.plot([x for x, _ in each.points], [y for _, y in each.points], zorder=2 + len(series) - at)
            line.set(color=pen.colour, linestyle=(0, pen.dashes), linewidth=pen.width, marker=pen.marker)
            line.set_markevery([point in each.marked for point in each.points])
            if each.whiskers:
                axes.vlines(*zip(*each.whiskers, strict=True), color=pen.colour, linewidth=1)
        labels = [wrapped(each.label, 345, 3, 12) for each in series]
        axes.legend(axes.lines, labels, loc="upper left", bbox_to_anchor=(-0.14, -0.17), handlelength=3, fontsize=12)
        return Drawing(picture_of(axes))
