"""The flow diagram, from the first record to the training and validation parts."""

from collections.abc import Sequence
from dataclasses import dataclass

from ohdsi_rarefeat.report.formats import bounds, exact_count, span
from ohdsi_rarefeat.report.run import Part, Row, Run
from ohdsi_rarefeat.report.svg import INK, LEADING, MUTED, NARROW, WASH, Canvas, Drawing, wrapped

WIDTH, GAP = 660, 26


def persons_left(steps: Sequence[Row]) -> list[str]:
    """After each step. Where the gate left that empty, it is the range that the later steps imply.

    >>> steps = [Row(persons=None, removed=0), Row(persons=997, removed=-5)]
    >>> persons_left(steps) == [span(998, 1001), "997"]
    True
    """
    texts, least, most = [], 0, 0
    for step in reversed(steps):
        texts.append(span(least, most) if step.persons is None else exact_count(step.persons))
        least, most = (least, most) if step.persons is None else bounds(step.persons)
        least, most = least + bounds(step.removed)[0], most + bounds(step.removed)[1]
    return [*reversed(texts)]


@dataclass(frozen=True)
class _Box:
    title: str
    text: str

    def draw(self, canvas: Canvas, x: float, y: float, width: float, fill: str = "#fff") -> float:
        """Returns its lower edge."""
        lines = [(line, "bold") for line in wrapped(self.title, (width - 16) / 1.07, 3)]
        lines += [(line, "normal") for each in self.text.splitlines() for line in wrapped(each, width - 16, 5)]
        canvas.box(x, y, width, LEADING * len(lines) + 12, fill=fill, stroke=MUTED, rx=3)
        for at, (line, weight) in enumerate(lines):
            canvas.text(x + 8, y + 18.5 + LEADING * at, line, font_weight=weight)
        return y + LEADING * len(lines) + 12


def flow(run: Run) -> Drawing:
    return Drawing(_draw(run, WIDTH), _draw(run, NARROW))


def _draw(run: Run, width: int) -> Canvas:
    canvas, steps = Canvas(width), run.rows("attrition")
    left, inner = 1, width - 2
    for step, persons in zip(steps, persons_left(steps), strict=True):
        if canvas.height:
            _arrow(canvas, left + 40, f"{exact_count(step.removed)} excluded" if step.removed else "None excluded")
        box = _Box(f"n = {persons}".replace("= <", "< "), step.description)
        canvas.height = _step(canvas, box, left, inner, WASH if step is steps[-1] else "#fff")
    _parts(canvas, run, left, inner)
    canvas.height += 2
    return canvas


def _step(canvas: Canvas, box: _Box, left: float, width: float, fill: str) -> float:
    """On one line where there is room."""
    top = canvas.height or 1
    if canvas.width == NARROW or len(box.title) > 18 or len(wrapped(box.text, width - 150)) > 1:
        return box.draw(canvas, left, top, width, fill)
    bottom = _Box(box.title, "").draw(canvas, left, top, width, fill)
    canvas.text(left + 142, top + 18.5, box.text)
    return bottom


def _arrow(canvas: Canvas, x: float, label: str = "") -> None:
    top, bottom = canvas.height, canvas.height + GAP
    canvas.line((x, top), (x, bottom - 2))
    canvas.line((x - 3.5, bottom - 8), (x, bottom - 1), (x + 3.5, bottom - 8), fill=INK)
    if label:
        canvas.line((x, top + 12), (x + 34, top + 12))
        canvas.marker(x + 40, top + 12, "right", INK)
        canvas.text(x + 46, top + 17, label)
    canvas.height = bottom


def _parts(canvas: Canvas, run: Run, left: float, width: float) -> None:
    """Every data set branches off one trunk, into a frame around its two parts."""
    trunk, x = (left + 40, left + 80) if canvas.width == WIDTH else (left + 6, left + 22)
    start, half = canvas.height, (left + width - x - 15) / 2
    for part in (each for each in run.parts if each.validation):
        top = canvas.height + 14
        canvas.line((trunk, start), (trunk, top + 20), (x - 3, top + 20))
        canvas.marker(x - 1, top + 20, "right", INK)
        boxes = enumerate(_side(part, row) for row in part.rows("splits"))
        canvas.height = 5 + max(box.draw(canvas, x + 5 + at * (half + 5), top + 5, half) for at, box in boxes)
        canvas.box(x, top, left + width - x, canvas.height - top, fill="none", stroke=INK, rx=5)


def _side(part: Part, row: Row) -> _Box:
    text = f"{row.cases + row.non_cases:,} {part.units}\n{row.cases:,} with the outcome\n{row.non_cases:,} without"
    return _Box(row.part.capitalize() + (f", {part.name}" if part.suffix else ""), text)
