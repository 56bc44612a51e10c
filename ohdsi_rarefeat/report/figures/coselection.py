"""A map of how often two codes were chosen together."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from ohdsi_rarefeat.report import svg
from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.run import Part, Row, grouped, rows_of
from ohdsi_rarefeat.report.svg import Canvas, Drawing, Picture, wrapped

MOST_CODES = 42
MOST_PER_GROUP = 5
SHADES = ("#dbe9f6", "#a6cbe3", "#5ba3d0", "#2070b4", "#08306b")  # each darker than the last, so grey will do
LABEL_SIZE = 11
ROW_HEIGHT = 14
KEY_HEIGHT = 56
Frequencies = Mapping[tuple[str, str], float]


def coselection_figure(part: Part, selection: str) -> Iterator[Figure]:
    if not part.rows("selection_frequency", selection=selection):
        return
    rows = [row for row in part.rows("selected_groups", selection=selection) if row.code and not row.duplicate_of]
    groups = list(grouped(rows, "group_id").values())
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
        f"{part.selection_name(selection)}: how often two codes were chosen together{part.suffix}",
        Drawing(_draw(blocks, shares, wide=True), _draw(blocks, shares, wide=False)),
        f"Each outline is the group of that number, with up to {max(map(len, blocks))} of its commonest codes. "
        f"Groups shown: {len(blocks)} of {len(groups):,}. "
        "Columns follow the order of the rows, and the diagonal is how often the code itself was chosen. A blank is "
        "under 10%, or a pair that the results do not list.",
    )


def _leading_codes(groups: Sequence[list[Row]]) -> list[list[Row]]:
    """Groups of several codes come first. A code that is in two groups is shown in the first."""
    blocks: list[list[Row]] = []
    seen: set[str] = set()
    share = min(max(MOST_CODES // (sum(len(group) > 1 for group in groups) or 1), 3), MOST_PER_GROUP)
    for group in sorted(groups, key=lambda group: len(group) < 2):
        new = (row for row in group if row.feature_id not in seen)
        block = sorted(new, key=lambda row: -(row.code_persons or 0))[:share]
        if len(seen) + len(block) > MOST_CODES:
            break
        seen |= {row.feature_id for row in block}
        blocks += [block] if block else []
    return blocks


def _draw(blocks: list[list[Row]], shares: Frequencies, *, wide: bool) -> Picture:
    rows = [row for block in blocks for row in block]
    width = svg.PAGE_WIDTH if wide else 340
    left = 360 if wide else 80
    cell = min((width - left - 2) / len(rows), ROW_HEIGHT)
    canvas = Canvas()
    _draw_key(canvas, left)
    for at, row in enumerate(rows):
        top = KEY_HEIGHT + at * ROW_HEIGHT
        label = wrapped(row.code, 70, 1, LABEL_SIZE)
        if wide:
            label = f"{wrapped(f'{row.group_id}. {row.code_name}', 265, 1, LABEL_SIZE)} \N{MIDDLE DOT} {label}"
        canvas.text((left - 5, top + ROW_HEIGHT / 2), label, LABEL_SIZE, anchor="end")
        for column, other in enumerate(rows):
            if share := shares.get((row.feature_id, other.feature_id)):
                shade = SHADES[min(int(share * len(SHADES) + 1e-9), len(SHADES) - 1)]
                canvas.box((left + column * cell, top), cell, ROW_HEIGHT, shade, svg.WHITE)
    canvas.box((left, KEY_HEIGHT), cell * len(rows), ROW_HEIGHT * len(rows), edge=svg.RULE)
    for start, stop in pairwise(accumulate(map(len, blocks), initial=0)):
        corner = (left + start * cell, KEY_HEIGHT + start * ROW_HEIGHT)
        canvas.box(corner, cell * (stop - start), ROW_HEIGHT * (stop - start), edge=svg.INK)
    return canvas.picture(width, KEY_HEIGHT + ROW_HEIGHT * len(rows) + 4)


def _draw_key(canvas: Canvas, left: float) -> None:
    step = 38
    canvas.text((left, 9), "Share of repeated searches (%)", svg.SMALL)
    for at, shade in enumerate(SHADES):
        canvas.box((left + at * step, 20), step, 12, shade)
    for at, label in enumerate(("10", "20", "40", "60", "80", "100")):
        canvas.text((left + at * step, 42), label, LABEL_SIZE, anchor="middle")
