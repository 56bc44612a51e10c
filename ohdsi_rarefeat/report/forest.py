"""A forest plot: a labelled row for each estimate, with its interval and its figures in print."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ohdsi_rarefeat.report.formats import is_missing
from ohdsi_rarefeat.report.svg import (
    BLUE,
    INK,
    LEADING,
    MUTED,
    NARROW,
    ORANGE,
    RULE,
    WASH,
    WIDE,
    Canvas,
    Drawing,
    Scale,
    text_width,
    wrapped,
)

Style = Literal["filled", "hollow", "pooled"]
WIDEST_RATIO = 100


@dataclass(frozen=True)
class Mark:
    """A filled square, a hollow circle, or a pooled estimate's diamond. Without a value, nothing is drawn."""

    value: float | None
    lower: float | None = None
    upper: float | None = None
    style: Style = "filled"

    def extent(self) -> tuple[float, float, float] | None:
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


@dataclass(frozen=True)
class Forest:
    """An interval that leaves the axis ends in an arrow.

    >>> lines = [Line("Site A", [Mark(2, 1, 4)], "2 (1 to 4)"), Line("Pooled", [Mark(2, 1.5, 3, "pooled")], "2")]
    >>> Forest(lines, "Risk ratio", "Ratio (95% CI)", reference=1, log=True).drawing().wide.width
    860
    """

    lines: Sequence[Line]
    axis_label: str
    text_heading: str
    reference: float | None = None
    """Where a dashed line is drawn."""
    log: bool = False
    legend: Mapping[Style, str] = field(default_factory=dict)

    def drawing(self) -> Drawing:
        return Drawing(self._draw(WIDE), self._draw(NARROW))

    def _limits(self) -> tuple[float, float]:
        values = [value for line in self.lines for mark in line.marks for value in mark.extent() or ()]
        values += [] if self.reference is None else [self.reference]
        values = [value for value in values if math.isfinite(value) and (value > 0 or not self.log)] or [1]
        low, high = min(values), max(values)
        if self.log:
            return max(min(low / 1.15, 0.5), 1 / WIDEST_RATIO), min(max(high * 1.15, 2), WIDEST_RATIO)
        margin = (high - low) * 0.05 or 0.1
        return low - margin, high + margin

    def _draw(self, width: int) -> Canvas:
        """On a narrow canvas each label stands above its marks."""
        canvas = Canvas(width)
        right = width - 22 - min(max(text_width(line.text) for line in [*self.lines, Line("", text="000000")]), 190)
        longest = max((text_width(line.label) * 1.08 for line in self.lines), default=0)
        left = min(max(longest, 80), 370) + 20 if width == WIDE else 12
        scale = Scale(*self._limits(), left, right, self.log)
        self._head(canvas)
        for at, line in enumerate(self.lines):
            self._row(canvas, scale, line, shaded=at % 2 == 0)
        self._axis(canvas, scale)
        return canvas

    def _head(self, canvas: Canvas) -> None:
        x, y = 6.0, 16
        for style, label in self.legend.items():
            if x > 6 and x + 32 + text_width(label) > canvas.width:
                x, y = 6, y + 18
            _mark(canvas, Scale(0, 2, x, x + 26), Mark(1, 0, 2, style), y - 4)
            canvas.text(x + 32, y, label)
            x += text_width(label) + 52
        y += 20 if self.legend and x + text_width(self.text_heading) * 1.1 > canvas.width else 0
        canvas.text(canvas.width - 6, y, self.text_heading, "end", font_weight="bold")
        canvas.height = y + 8
        canvas.line((0, canvas.height), (canvas.width, canvas.height))

    def _row(self, canvas: Canvas, scale: Scale, line: Line, *, shaded: bool) -> None:
        is_heading, top = not (line.marks or line.text), canvas.height
        weight = "bold" if line.bold or is_heading else None
        beside = canvas.width == WIDE and not is_heading
        labels = wrapped(line.label, (scale.start - 16 if beside else canvas.width - 12) / (1.07 if weight else 1))
        of_labels, of_marks = LEADING * len(labels) + 7, 0 if is_heading else 9 * len(line.marks) + 11
        height = max(of_labels, of_marks) if beside or is_heading else of_labels + of_marks - 4
        band = top if beside else top + height - of_marks
        middle, canvas.height = (band + top + height) / 2, top + height
        if shaded:
            canvas.box(0, top + 0.5, canvas.width, height, fill=WASH)
        first = (middle - of_labels / 2 if beside else top) + LEADING
        for at, label in enumerate(labels):
            canvas.text(6, first + LEADING * at, label, font_weight=weight)
        if not is_heading:
            self._guides(canvas, scale, band)
            canvas.text(canvas.width - 6, middle + 4.5, line.text, "end", font_weight=weight)
        for at, mark in enumerate(line.marks):
            _mark(canvas, scale, mark, middle + 9 * at - 4.5 * (len(line.marks) - 1))

    def _guides(self, canvas: Canvas, scale: Scale, top: float) -> None:
        if self.reference is not None:
            x = scale(self.reference)
            canvas.line((x, top), (x, canvas.height), stroke=MUTED, stroke_dasharray="3 3")

    def _axis(self, canvas: Canvas, scale: Scale) -> None:
        y = canvas.height + 1
        canvas.line((0, y), (canvas.width, y), stroke=RULE)
        canvas.line((scale.start, y), (scale.stop, y))
        for x, label in scale.ticks():
            canvas.line((x, y), (x, y + 5))
            canvas.text(x, y + 19, label, "middle")
        centre = max((scale.start + scale.stop) / 2, text_width(self.axis_label) / 2)
        canvas.text(centre, y + 38, self.axis_label, "middle")
        canvas.height = y + 46


def _mark(canvas: Canvas, scale: Scale, mark: Mark, y: float) -> None:
    if (extent := mark.extent()) is None:
        return
    left, x, right = map(scale, extent)
    hollow = mark.style == "hollow"
    colour = ORANGE if hollow else BLUE
    if mark.style == "pooled":
        canvas.line((left, y), (x, y - 6), (right, y), (x, y + 6), (left, y), fill=INK)
    else:
        canvas.line((left, y), (right, y), stroke=colour, stroke_width=1.6)
    for at, shape, beyond in ((left, "left", extent[0] < scale.low), (right, "right", extent[2] > scale.high)):
        if beyond:
            canvas.marker(at, y, shape, colour)
    if mark.style != "pooled" and scale.clip(extent[1]) == extent[1]:
        canvas.marker(x, y, "circle" if hollow else "square", colour, hollow=hollow)
