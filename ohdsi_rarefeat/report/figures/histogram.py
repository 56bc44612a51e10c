"""The columns of a data set by how accurately they are rebuilt: one small histogram for each selection."""

from collections.abc import Iterator, Mapping, Sequence

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.run import Part, Row, grouped
from ohdsi_rarefeat.report.svg import BLUE, MUTED, NARROW, WIDE, Canvas, Drawing, wrapped
from ohdsi_rarefeat.results.schema import BASELINE

MOST_PANELS, HEIGHT, TALLEST = 12, 150, 72


def histogram_figure(part: Part) -> Iterator[Figure]:
    every = grouped(part.rows("reconstruction_histogram"), "selection")
    if panels := {name: bins for (name,), bins in list(every.items())[:MOST_PANELS]}:
        yield Figure(
            f"reconstruction {part.name}",
            f"Codes by the accuracy with which they are rebuilt{part.suffix}",
            Drawing(_draw(panels, WIDE, 3), _draw(panels, NARROW, 1)),
            "Each bar is a number of codes, on a square-root scale. The bins narrow towards 100%, since a rare code is "
            "nearly always rightly absent. A good selection empties the bins on the left."
            + (f" The first {len(panels)} of {len(every)} panels are shown." if len(every) > len(panels) else ""),
        )


def _draw(panels: Mapping[str, Sequence[Row]], width: int, across: int) -> Canvas:
    canvas = Canvas(width, HEIGHT * -(-len(panels) // across) + 4)
    most = max(each.n_columns for bins in panels.values() for each in bins) or 1
    for at, (name, bins) in enumerate(panels.items()):
        left, top, room = at % across * width / across + 12, at // across * HEIGHT, width / across - 28
        title = "Baseline: the commonest value" if name == BASELINE else name
        canvas.text(left, top + 18, wrapped(title, room / 1.07, 1)[0], font_weight="bold")
        floor, step = top + 40 + TALLEST, room / len(bins)
        for place, each in enumerate(bins):
            x, height = left + place * step, TALLEST * (each.n_columns / most) ** 0.5
            canvas.box(x + 1, floor - height, step - 2, height, fill=MUTED if name == BASELINE else BLUE)
            canvas.text(x + step / 2, floor - height - 4, f"{each.n_columns:,}", "middle", font_size=10.5)
        for place, edge in enumerate([bins[0].accuracy_from, *(each.accuracy_to for each in bins)]):
            canvas.text(left + place * step, floor + 14, f"{edge * 100:.4g}", "middle", font_size=10.5)
        canvas.line((left, floor), (left + room, floor))
        canvas.text(left + room / 2, floor + 29, "Accuracy (%)", "middle", font_size=11.5)
    return canvas
