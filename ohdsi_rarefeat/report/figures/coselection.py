"""A map of how often two codes were chosen together."""

from collections.abc import Iterator, Mapping, Sequence

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.formats import quoted
from ohdsi_rarefeat.report.run import Part, Row, rows_of
from ohdsi_rarefeat.report.svg import INK, NARROW, RULE, WIDE, Canvas, Drawing, wrapped

MOST_CODES, MOST_PER_GROUP = 42, 5
SHADES = ("#dbe9f6", "#a6cbe3", "#5ba3d0", "#2070b4", "#08306b")  # each darker than the last, so grey will do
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
        Drawing(_draw(blocks, shares, WIDE), _draw(blocks, shares, NARROW)),
        f"Each outline is a group, with up to {max(map(len, blocks))} of its commonest codes. "
        f"Groups shown: {len(blocks)} of {len(groups):,}.  "
        "Columns follow the order of the rows, and the diagonal is how often the code itself was chosen. A blank is "
        "under 10%, or a pair that the results do not list.",
    )


def _leading_codes(groups: Sequence[Row]) -> list[list[Row]]:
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


def _draw(blocks: list[list[Row]], shares: Frequencies, width: int) -> Canvas:
    codes, wide = [code for block in blocks for code in block], width == WIDE
    left, top = (390, 46) if wide else (62, 46)
    cell = min((width - left - 2) / len(codes), 24)
    step, size = max(cell, 12), 10.5
    canvas = Canvas(width, top + step * len(codes) + (58 if wide else 4))
    _legend(canvas, min(left, width - 292))
    for i, a in enumerate(codes):
        y = top + step * (i + 0.5) + 4
        canvas.text(left - 6, y, wrapped(a.code, 56, 1, size)[0], "end", font_size=size)
        if wide:
            canvas.text(2, y, wrapped(a.code_name, left - 66, 1, size)[0], font_size=size)
            label = wrapped(a.code, 52, 1, size)[0]
            canvas.upright_text(left + cell * (i + 0.5) + 4, top + step * len(codes) + 5, label, "end", font_size=size)
        for j, b in enumerate(codes):
            if share := shares.get((a.feature_id, b.feature_id)):
                shade = SHADES[min(int(share * len(SHADES) + 1e-9), len(SHADES) - 1)]
                canvas.box(left + cell * j + 0.5, top + step * i + 0.5, cell - 1, step - 1, f"{share:.0%}", fill=shade)
    canvas.box(left, top, cell * len(codes), step * len(codes), fill="none", stroke=RULE)
    at = 0
    for block in blocks:
        canvas.line((0, top + step * at), (left + cell * at, top + step * at), stroke=RULE)
        canvas.box(left + cell * at, top + step * at, cell * len(block), step * len(block), fill="none", stroke=INK)
        at += len(block)
    return canvas


def _legend(canvas: Canvas, x: float) -> None:
    canvas.text(x, 17, "Share of replicates", font_size=12)
    for at, shade in enumerate(SHADES):
        canvas.box(x + 115 + 31 * at, 6, 31, 13, fill=shade)
    for at, edge in enumerate(("10", "20", "40", "60", "80", "100%")):
        canvas.text(x + 115 + 31 * at, 33, edge, "middle", font_size=11)
