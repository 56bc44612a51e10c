"""The flow diagram, from the first record to the training and validation parts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ohdsi_rarefeat.report.formats import bounds, exact_count, span
from ohdsi_rarefeat.report.run import Row, Run
from ohdsi_rarefeat.report.svg import INK, LEADING, MUTED, WASH, Drawing, Picture, new_axes, picture_of, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GAP = 26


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
    return Drawing(_draw(run, 660), _draw(run, 340))


def _draw(run: Run, width: int) -> Picture:
    """The axes count pixels, downwards from the top of the first box."""
    steps = run.rows("attrition")
    with new_axes(width, 1) as axes:
        axes.set(xlim=(0, width), ylim=(1, 0))
        axes.set_axis_off()
        y = 0.0
        for step, persons in zip(steps, persons_left(steps), strict=True):
            if y:
                _arrow(axes, [20, 20], [y, y + GAP - 4], "v")
                _arrow(axes, [20, 56], [y + 12, y + 12], ">")
                axes.text(66, y + 17, f"{exact_count(step.removed)} excluded" if step.removed else "None excluded")
                y += GAP
            title = f"n = {persons}".replace("= <", "< ")
            y = _box(axes, 0, y, width, title, [step.description], WASH if step is steps[-1] else "none")
        _parts(axes, run, y, width)
        return picture_of(axes)


def _parts(axes: "Axes", run: Run, start: float, width: int) -> None:
    """Every data set branches off one trunk, into its two parts side by side."""
    y = start
    half = (width - 26) / 2
    for part in (each for each in run.parts if each.validation):
        top = y + 14
        _arrow(axes, [6, 6, 18], [start, top + 20, top + 20], ">")
        for at, row in enumerate(part.rows("splits")):
            title = row.part.capitalize() + (f", {part.name}" if part.suffix else "")
            n_rows = f"{row.cases + row.non_cases:,} {part.units}"
            if run.settings.censors:
                n_rows = f"About {n_rows} who were not censored"
            texts = [n_rows, f"{row.cases:,} with the outcome", f"{row.non_cases:,} without"]
            y = max(y, _box(axes, 22 + at * (half + 4), top, half, title, texts))


def _box(axes: "Axes", x: float, y: float, width: float, title: str, texts: list[str], fill: str = "none") -> float:
    """Returns the box's lower edge. In a wide box the texts stand beside the title."""
    indent = 170 if width > 500 else 0
    title = wrapped(title, (indent or width) - 16, 3, bold=True)
    text = "\n".join(wrapped(each, width - indent - 16, 5) for each in texts)
    title_height, text_height = (LEADING * len(each.splitlines()) for each in (title, text))
    drop = 0 if indent else title_height
    height = max(title_height, drop + text_height) + 12
    axes.text(x + 8, y + 7, title, va="top", weight="bold")
    axes.text(x + 8 + indent, y + 7 + drop, text, va="top")
    axes.bar(x, height, width, y, align="edge", color=fill, edgecolor=MUTED)
    return y + height


def _arrow(axes: "Axes", x: list[float], y: list[float], head: str) -> None:
    axes.plot(x, y, color=INK, linewidth=1, marker=head, markevery=[-1])
