"""The flow diagram, from the first record to the training and validation parts."""

from collections.abc import Sequence

from ohdsi_rarefeat.report import svg
from ohdsi_rarefeat.report.formats import bounds, exact_count, span
from ohdsi_rarefeat.report.run import Row, Run
from ohdsi_rarefeat.report.svg import Canvas, Drawing, Picture, wrapped

GAP = 22
PHONE_WIDTH = 340
TITLE_WIDTH = 150


def persons_left(steps: Sequence[Row]) -> list[str]:
    """After each step. Where the gate left that empty, it is the range that the later steps imply.

    >>> steps = [Row(persons=None, removed=0), Row(persons=997, removed=-5)]
    >>> persons_left(steps) == [span(998, 1001), "997"]
    True
    """
    texts = []
    least = most = 0
    for step in reversed(steps):
        texts.append(span(least, most) if step.persons is None else exact_count(step.persons))
        if step.persons is not None:
            least, most = bounds(step.persons)
        least_removed, most_removed = bounds(step.removed)
        least += least_removed
        most += most_removed
    return [*reversed(texts)]


def flow(run: Run) -> Drawing:
    return Drawing(_draw(run, svg.PAGE_WIDTH), _draw(run, PHONE_WIDTH))


def _draw(run: Run, width: int) -> Picture:
    canvas = Canvas()
    steps = run.rows("attrition")
    y = 1.0
    for at, (step, persons) in enumerate(zip(steps, persons_left(steps), strict=True)):
        if at:
            _draw_removal(canvas, step, y)
            y += GAP
        title = f"n = {persons}".replace("= <", "< ")
        fill = svg.WASH if step is steps[-1] else "none"
        y = _draw_box(canvas, (1, y), width - 2, title, [step.description], fill)
    return canvas.picture(width, _draw_parts(canvas, run, y, width) + 2)


def _draw_removal(canvas: Canvas, step: Row, top: float) -> None:
    canvas.line([(20, top), (20, top + GAP - 4)])
    canvas.marker((20, top + GAP - 5), "down")
    canvas.line([(20, top + 8), (54, top + 8)])
    canvas.marker((54, top + 8), "right")
    canvas.text((64, top + 10), f"{exact_count(step.removed)} left out" if step.removed else "Nobody left out")


def _draw_parts(canvas: Canvas, run: Run, start: float, width: int) -> float:
    """Every data set branches off one trunk, into its two parts side by side. Returns the lower edge."""
    y = start
    half = (width - 28) / 2
    for part in (each for each in run.parts if each.validation):
        top = y + 14
        canvas.line([(7, start), (7, top + 20), (18, top + 20)])
        canvas.marker((18, top + 20), "right")
        for at, row in enumerate(part.rows("splits")):
            title = row.part.capitalize() + (f", {part.name}" if part.suffix else "")
            n_rows = f"{row.cases + row.non_cases:,} {part.units}"
            if run.settings.censors:
                n_rows = f"About {n_rows} whose outcome is known"
            texts = [n_rows, f"{row.cases:,} with the outcome", f"{row.non_cases:,} without"]
            y = max(y, _draw_box(canvas, (23 + at * (half + 4), top), half, title, texts))
    return y


def _draw_box(canvas: Canvas, at: svg.Point, width: float, title: str, texts: list[str], fill: str = "none") -> float:
    """Returns the box's lower edge. In a wide box the texts stand beside the title."""
    x, y = at
    indent = TITLE_WIDTH if width > 500 else 0
    title = wrapped(title, (indent or width) - 16, 3, bold=True)
    text = "\n".join(wrapped(each, width - indent - 16, 5) for each in texts)
    drop = 0 if indent else svg.height_of(title)
    height = max(svg.height_of(title), drop + svg.height_of(text)) + 10
    canvas.box(at, width, height, fill, svg.MUTED)
    canvas.text((x + 8, y + 13), title, bold=True)
    canvas.text((x + 8 + indent, y + 13 + drop), text)
    return y + height
