"""The columns of a data set by how accurately they are rebuilt: one small histogram for each selection."""

from collections.abc import Iterator, Sequence

from ohdsi_rarefeat.report import svg
from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.run import Part, Row, grouped
from ohdsi_rarefeat.report.svg import Canvas, Drawing, Picture
from ohdsi_rarefeat.results.schema import BASELINE

MOST_PANELS = 12
WIDTH = svg.PAGE_WIDTH // 2
MARGIN = 16
TALLEST_BAR = 70
GROUND = 124
LABEL_SIZE = 11


def histogram_figure(part: Part) -> Iterator[Figure]:
    every = grouped(part.rows("reconstruction_histogram"), "selection")
    if panels := {name: bins for (name,), bins in list(every.items())[:MOST_PANELS]}:
        most = max(each.n_columns for bins in panels.values() for each in bins) or 1
        pictures = [_panel(_title(part, name), bins, most) for name, bins in panels.items()]
        yield Figure(
            f"reconstruction {part.name}",
            f"Codes by the accuracy with which they are rebuilt{part.suffix}",
            Drawing(svg.tiled(pictures, 2), svg.tiled(pictures, 1)),
            "Each bar is a number of codes, on a square-root scale. The bins narrow towards 100%, since a rare code is "
            "nearly always rightly absent. A good selection empties the bins on the left."
            + (f" The first {len(panels)} of {len(every)} panels are shown." if len(every) > len(panels) else ""),
        )


def _title(part: Part, selection: str) -> str:
    return "Always guessing the commonest value" if selection == BASELINE else part.selection_name(selection)


def _panel(title: str, bins: Sequence[Row], most: int) -> Picture:
    """Bins are drawn equally wide, and a bar of `most` codes fills the panel."""
    canvas = Canvas()
    canvas.text((4, 12), svg.wrapped(title, WIDTH - 8, 2, svg.SMALL, bold=True), svg.SMALL, bold=True)
    step = (WIDTH - 2 * MARGIN) / len(bins)
    colour = svg.MUTED if bins[0].selection == BASELINE else svg.BLUE
    for at, each in enumerate(bins):
        left = MARGIN + at * step
        height = TALLEST_BAR * (each.n_columns / most) ** 0.5
        canvas.box((left + 1, GROUND - height), step - 2, height, colour)
        count = f"{each.n_columns:,}" if each.n_columns < 10_000 else f"{each.n_columns / 1000:.0f}k"
        canvas.text((left + step / 2, GROUND - height - 8), count, LABEL_SIZE, anchor="middle")
    canvas.line([(MARGIN, GROUND), (WIDTH - MARGIN, GROUND)])
    for at, edge in enumerate([bins[0].accuracy_from, *(each.accuracy_to for each in bins)]):
        canvas.text((MARGIN + at * step, GROUND + 11), f"{edge * 100:.4g}", LABEL_SIZE, anchor="middle")
    canvas.text((WIDTH / 2, GROUND + 28), "Accuracy (%)", LABEL_SIZE, anchor="middle")
    return canvas.picture(WIDTH, GROUND + 46)
