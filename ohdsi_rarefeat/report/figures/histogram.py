"""The columns of a data set by how accurately they are rebuilt: one small histogram for each selection."""

from collections.abc import Iterator, Sequence

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.run import Part, Row, grouped
from ohdsi_rarefeat.report.svg import BLUE, MUTED, Drawing, Picture, new_axes, picture_of, tiled, wrapped
from ohdsi_rarefeat.results.schema import BASELINE

MOST_PANELS = 12


def histogram_figure(part: Part) -> Iterator[Figure]:
    every = grouped(part.rows("reconstruction_histogram"), "selection")
    if panels := {name: bins for (name,), bins in list(every.items())[:MOST_PANELS]}:
        most = max(each.n_columns for bins in panels.values() for each in bins) or 1
        pictures = [_panel(name, bins, most) for name, bins in panels.items()]
        yield Figure(
            f"reconstruction {part.name}",
            f"Codes by the accuracy with which they are rebuilt{part.suffix}",
            Drawing(tiled(pictures, 3), tiled(pictures, 1)),
            "Each bar is a number of codes, on a square-root scale. The bins narrow towards 100%, since a rare code is "
            "nearly always rightly absent. A good selection empties the bins on the left."
            + (f" The first {len(panels)} of {len(every)} panels are shown." if len(every) > len(panels) else ""),
        )


def _panel(selection: str, bins: Sequence[Row], most: int) -> Picture:
    """Bins are drawn equally wide, and a bar of `most` codes fills the panel."""
    title = "Baseline: the commonest value" if selection == BASELINE else selection
    edges = [bins[0].accuracy_from, *(each.accuracy_to for each in bins)]
    with new_axes(256, 80) as axes:
        heights = [each.n_columns**0.5 for each in bins]
        bars = axes.bar(range(len(bins)), heights, 0.92, color=MUTED if selection == BASELINE else BLUE)
        is_crowded = most >= 10_000
        axes.bar_label(bars, [f"{each.n_columns:,}" for each in bins], padding=2, size=10, rotation=90 * is_crowded)
        axes.set_title(
            wrapped(title, 256, 1, bold=True), loc="left", y=1.6 if is_crowded else 1.2, size=13, weight="bold"
        )
        axes.set_xticks([at - 0.5 for at in range(len(edges))], [f"{edge * 100:.4g}" for edge in edges], size=10)
        axes.set(xlim=(-0.5, len(bins) - 0.5), ylim=(0, most**0.5), yticks=[])
        axes.set_xlabel("Accuracy (%)", size=11.5)
        axes.spines.left.set_visible(False)
        return picture_of(axes)
