"""A map of how often two codes were chosen together."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.formats import quoted
from ohdsi_rarefeat.report.run import Part, Row, ShownGroup, rows_of
from ohdsi_rarefeat.report.svg import INK, RULE, Drawing, Picture, new_axes, picture_of, wrapped

MOST_CODES, MOST_PER_GROUP = 42, 5
SHADES = ("#dbe9f6", "#a6cbe3", "#5ba3d0", "#2070b4", "#08306b")  # each darker than the last, so grey will do
LABEL_SIZE = 10.5
Frequencies = Mapping[tuple[str, str], float]


def coselection_figure(part: Part, selection: str) -> Iterator[Figure]:
    groups = part.groups(selection)
    blocks = _leading_codes(groups)
    ids = [code.feature_id for block in blocks for code in block]
    pairs = part.run.results["coselection"]  # too long to turn into rows before filtering
    pairs = pairs[(pairs.dataset == part.name) & (pairs.selection == selection)]
    pairs = pairs[pairs.feature_a.isin(ids) & pairs.feature_b.isin(ids)]
    if pairs.empty:
        return
    shares = {(row.feature_id,) * 2: row.frequency for row in part.rows("selection_frequency", selection=selection)}
    for row in rows_of(pairs):
        shares[row.feature_a, row.feature_b] = shares[row.feature_b, row.feature_a] = row.frequency
    yield Figure(
        f"coselection {part.name} {selection}",
        f"How often {quoted(selection)} chose two codes together{part.suffix}",
        Drawing(_draw(blocks, shares, wide=True), _draw(blocks, shares, wide=False)),
        f"Each outline is a group, with up to {max(map(len, blocks))} of its commonest codes. "
        f"Groups shown: {len(blocks)} of {len(groups):,}.  "
        "Columns follow the order of the rows, and the diagonal is how often the code itself was chosen. A blank is "
        "under 10%, or a pair that the results do not list.",
    )


def _leading_codes(groups: Sequence[ShownGroup]) -> list[list[Row]]:
    """Groups of several codes come first. A code that is in two groups is shown in the first."""
    blocks: list[list[Row]] = []
    seen: set[str] = set()
    share = min(max(MOST_CODES // (sum(group.n_codes > 1 for group in groups) or 1), 3), MOST_PER_GROUP)
    for group in sorted(groups, key=lambda group: group.n_codes < 2):
        new = (row for row in group.members if row.code and not row.duplicate_of and row.feature_id not in seen)
        block = sorted(new, key=lambda row: -(row.code_persons or 0))[:share]
        if len(seen) + len(block) > MOST_CODES:
            break
        seen |= {row.feature_id for row in block}
        blocks += [block] if block else []
    return blocks


def _draw(blocks: list[list[Row]], shares: Frequencies, *, wide: bool) -> Picture:
    from matplotlib.colors import ListedColormap

    rows = [row for block in blocks for row in block]
    cells = np.ma.masked_equal([[shares.get((a.feature_id, b.feature_id)) or 0 for b in rows] for a in rows], 0)
    codes = [wrapped(row.code, 70, 1, LABEL_SIZE) for row in rows]
    named = [f"{wrapped(row.code_name, 290, 1, LABEL_SIZE)} · {code}" for row, code in zip(rows, codes, strict=True)]
    width = min(24 * len(rows), 530 if wide else 270)
    height = max(width, 13 * len(rows))
    with new_axes(width, height) as axes:
        mesh = axes.pcolor(100 * cells + 1e-7, cmap=ListedColormap(SHADES), vmin=0, vmax=100, edgecolors="white")
        axes.set(xlim=(0, len(rows)), ylim=(len(rows), 0))
        axes.set_yticks(np.arange(len(rows)) + 0.5, named if wide else codes)
        axes.set_xticks(np.arange(len(rows)) + 0.5 if wide else [], codes if wide else [], rotation=90)
        axes.tick_params(length=0, labelsize=LABEL_SIZE)
        axes.spines[:].set(visible=True, color=RULE)
        for start, stop in pairwise(accumulate(map(len, blocks), initial=0)):
            axes.fill([start, stop, stop, start], [start, start, stop, stop], fill=False, edgecolor=INK, zorder=3)
        scale = axes.figure.colorbar(
            mesh, axes.inset_axes((0, 1 + 10 / height, 190 / width, 12 / height)), location="top"
        )
        scale.set_ticks(range(0, 101, 20), labels=["10", "20", "40", "60", "80", "100"], size=11)
        scale.set_label("Share of replicates (%)", size=12)
        return picture_of(axes)
