"""Draws with matplotlib, and turns the result into SVG that can stand in a page or in a file of its own.

All lengths are pixels. matplotlib is imported inside the functions, since most commands draw nothing.
"""

from __future__ import annotations

import io
import math
import re
import threading
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ohdsi_rarefeat.report.forest import Forest

SIZE, LEADING = 13, 16
INK, MUTED, RULE, WASH = "#1b2430", "#566170", "#d5dae1", "#f3f5f8"
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"  # from Okabe and Ito's palette for colour blindness
Point = tuple[float, float]

# Text is measured in DejaVu Sans, which comes with matplotlib. The other fonts are narrower, but for a few capitals.
_FONTS = "Helvetica, Arial, DejaVu Sans, sans-serif"
_SLACK = 1.03
_STYLE = Path(__file__).parent / "templates" / "charts.mplstyle"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_lock = threading.RLock()


@dataclass(frozen=True)
class Picture:
    """A finished drawing. `content` is SVG without ids or styles, so any number of pictures can share a page."""

    width: int
    height: int
    content: str

    def svg(self, title: str, stamp: str = "") -> Markup:
        """`title` is for screen readers. A `stamp` goes on a line of its own at the foot."""
        width = self.width
        height = self.height + (20 if stamp else 0)
        foot = Markup(f'<text x="{width - 4}" y="{height - 5}" text-anchor="end" fill="{MUTED}">%s</text>')
        opening = Markup(
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            f'role="img" aria-label="%s" font-family="{_FONTS}" font-size="{SIZE}" stroke-linejoin="round">'
            '<rect width="100%%" height="100%%" fill="#fff"/>'
        )
        return opening % _clean(title) + (foot % stamp if stamp else "") + Markup(self.content + "</svg>")


@dataclass(frozen=True)
class Drawing:
    """A figure's `wide` picture, which is its file, and what the page may show in its place."""

    wide: Picture
    narrow: Picture | None = None
    """The same content laid out for a telephone."""
    table: Forest | None = None
    """The same content as the rows of a table."""


def tiled(pictures: Sequence[Picture], across: int) -> Picture:
    """The pictures in rows of `across`."""
    width = max(picture.width for picture in pictures) + 4
    height = max(picture.height for picture in pictures) + 8
    content = "".join(
        f'<g transform="translate({at % across * width} {at // across * height})">{picture.content}</g>'
        for at, picture in enumerate(pictures)
    )
    return Picture(width * min(across, len(pictures)), height * math.ceil(len(pictures) / across), content)


@contextmanager
def new_axes(width: float, height: float) -> Iterator[Axes]:
    """Axes with the report's settings in place of the user's. Those are global, so one thread draws at a time.

    >>> with new_axes(100, 20) as axes:
    ...     _ = axes.set_title("<b> $x$")
    ...     ">&lt;b&gt; $x$<" in picture_of(axes).svg("A title")
    True
    """
    import matplotlib.figure
    import matplotlib.style

    with _lock, warnings.catch_warnings(), matplotlib.style.context(["default", _STYLE]):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")  # the reader has the font
        yield matplotlib.figure.Figure((width / 72, height / 72), dpi=72, frameon=False).add_axes((0, 0, 1, 1))


def picture_of(axes: Axes) -> Picture:
    """Everything that was drawn, inside the axes or around them. Call it within `new_axes`."""
    from matplotlib.backends.backend_svg import RendererSVG

    for artist in axes.get_children():
        artist.set_clip_on(False)
    # Measuring here spares the second drawing that bbox_inches="tight" would cost.
    box = (axes.get_tightbbox(RendererSVG(1, 1, io.StringIO())) or axes.bbox).padded(4)
    written = io.StringIO()
    inches = box.transformed(axes.figure.dpi_scale_trans.inverted())
    axes.figure.canvas.print_figure(written, format="svg", bbox_inches=inches)
    return Picture(math.ceil(box.width), math.ceil(box.height), "".join(_plain_elements(written.getvalue())))


def _plain_elements(svg: str) -> Iterator[str]:
    """matplotlib's shapes and texts, each complete in itself.

    The page's content policy forbids `style`, so its properties become attributes. Ids would collide between
    figures, so markers are written out where they are used.
    """
    root = ElementTree.fromstring(_NOT_XML.sub(" ", svg))
    shapes = {f"#{each.get('id')}": each.attrib["d"] for each in root.iterfind(".//{*}defs/{*}path")}
    for element in root.iter():
        tag = element.tag.rpartition("}")[2]
        if tag not in ("path", "use", "text") or "id" in element.attrib:
            continue
        attributes = element.attrib | dict(re.findall(r"([\w-]+): ([^;]+)", element.get("style", "")))
        if tag == "use":
            tag = "path"
            attributes["d"] = shapes[attributes.pop("{http://www.w3.org/1999/xlink}href")]
            attributes["transform"] = f"translate({attributes.pop('x')} {attributes.pop('y')})"
        plain = ElementTree.Element(tag)
        plain.text = element.text
        for name in sorted(attributes.keys() - {"style", "clip-path", "font-family"}):
            plain.set(name, re.sub(r"(\.\d\d)\d+|\n", r"\1", attributes[name]))  # two decimals are enough
        yield ElementTree.tostring(plain, "unicode")


def _clean(text: str) -> str:
    return " ".join(_NOT_XML.sub(" ", text).split())


def round_ticks(low: float, high: float, most_steps: int) -> list[float]:
    """Evenly spaced round values that reach from `low` or below to `high` or above.

    >>> round_ticks(0, 9, 6)
    [0.0, 2.0, 4.0, 6.0, 8.0, 10.0]
    """
    from matplotlib.ticker import MaxNLocator

    return [float(each) for each in MaxNLocator(most_steps, steps=[1, 2, 5, 10]).tick_values(low, high)]


@lru_cache(maxsize=4096)
def _advance(letter: str, bold: bool) -> float:
    """A letter's width, as a share of the font's size."""
    from matplotlib import font_manager, get_data_path

    font = font_manager.get_font(f"{get_data_path()}/fonts/ttf/DejaVuSans{'-Bold' if bold else ''}.ttf")
    if not font.get_char_index(ord(letter)):
        return 1.3  # another font will supply it, and even an emoji is no wider
    font.set_size(100, 72)
    return _SLACK * font.load_char(ord(letter)).linearHoriAdvance / 100 / 2**16


def wrapped(text: str, width: float, most_lines: int = 2, size: float = SIZE, *, bold: bool = False) -> str:
    """The text in lines that fit `width`. What is beyond the last line gives way to an ellipsis.

    >>> wrapped("Late effects of stroke", 100).splitlines()
    ['Late effects of', 'stroke']
    """
    text = _clean(text)
    ends = list(accumulate(size * _advance(letter, bold) for letter in text))
    n_fitting = max(bisect_right(ends, width), 1)
    if n_fitting >= len(text):
        return text
    if most_lines == 1:
        return text[: bisect_right(ends, width - size)].rstrip(" ,;") + "\N{HORIZONTAL ELLIPSIS}"
    space = text.rfind(" ", 0, n_fitting + 1)
    end = space if space > 0 else n_fitting
    return text[:end] + "\n" + wrapped(text[end:], width, most_lines - 1, size, bold=bold)
