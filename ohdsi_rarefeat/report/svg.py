"""A canvas that writes SVG, which can stand in a page or in a file of its own.

All lengths are pixels, counted from the top left. No element has an id or a style, so any number of pictures can share
a page whose content policy forbids inline styles.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate
from typing import TYPE_CHECKING, Literal

from markupsafe import Markup

if TYPE_CHECKING:
    from ohdsi_rarefeat.report.forest import Forest

SIZE = 13
SMALL = 12
LEADING = 16
PAGE_WIDTH = 660
"""A picture no wider than this is printed at full size, on A4 or on Letter."""

INK = "#1b2430"
MUTED = "#566170"
RULE = "#d5dae1"
WASH = "#f3f5f8"
WHITE = "#fff"
# From Okabe and Ito's palette for colour blindness.
BLUE = "#0072b2"
ORANGE = "#d55e00"
GREEN = "#009e73"
PURPLE = "#cc79a7"

Point = tuple[float, float]
Anchor = Literal["start", "middle", "end"]
Shape = Literal["circle", "square", "diamond", "up", "down", "left", "right"]

_SHAPES: dict[Shape, str] = {
    "circle": "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z",
    "square": "M-3.5-3.5h7v7h-7z",
    "diamond": "M0-5l5 5-5 5-5-5z",
    "up": "M0-4.5l4.5 8h-9z",
    "down": "M0 4.5l4.5-8h-9z",
    "left": "M-4 0l8-4v8z",
    "right": "M4 0l-8-4v8z",
}
_FONTS = "Helvetica, Arial, DejaVu Sans, sans-serif"
# The most that a letter takes in any of those fonts, as a share of the font's size.
_LETTERS_BY_WIDTH = {
    0.34: "ijlIJ'.,:;|/\\ ",
    0.42: "frt()[]-!",
    0.64: 'abcdeghknopqsuvxyz0123456789"$*?_`{}',
    0.79: "ABCDEFGHKLNOPQRSTUVXYZ&",
    1.02: "mwMW%@#+<=>^~\N{EN DASH}\N{MINUS SIGN}\N{HORIZONTAL ELLIPSIS}\N{MIDDLE DOT}",
}
_WIDTHS = {letter: width for width, letters in _LETTERS_BY_WIDTH.items() for letter in letters}
_WIDEST_LETTER = 1.3  # even an emoji is no wider
_BOLD_WIDTH = 1.18
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Picture:
    """A finished drawing. `content` is its SVG elements."""

    width: int
    height: int
    content: str

    def svg(self, title: str, stamp: str = "") -> Markup:
        """`title` is for screen readers. A `stamp` goes on a line of its own at the foot."""
        width = self.width
        height = self.height + (20 if stamp else 0)
        frame = Canvas()
        frame.box((0, 0), width, height, fill=WHITE)
        frame.text((width - 4, height - 10), stamp, anchor="end", colour=MUTED)
        return Markup(
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            f'role="img" aria-label="{escape(_clean(title))}" font-family="{_FONTS}" stroke-linejoin="round">'
            f"{frame.picture(width, height).content}{self.content}</svg>"
        )


@dataclass(frozen=True)
class Drawing:
    """A figure's `wide` picture, which is its file, and what the page may show in its place."""

    wide: Picture
    narrow: Picture | None = None
    """The same content laid out for a telephone."""
    table: Forest | None = None
    """The same content as the rows of a table."""


class Canvas:
    """Collects shapes and texts. Later ones lie on top.

    >>> canvas = Canvas()
    >>> canvas.text((5, 10), "<b>")
    >>> ">&lt;b&gt;</text>" in canvas.picture(100, 20).svg("A title")
    True
    """

    def __init__(self) -> None:
        self._elements: list[str] = []

    def text(
        self,
        at: Point,
        text: str,
        size: float = SIZE,
        *,
        anchor: Anchor = "start",
        bold: bool = False,
        colour: str = INK,
        upright: bool = False,
    ) -> None:
        """`at` is level with the middle of the first line. An `upright` text reads from below."""
        x, y = at
        looks = f'font-size="{size:g}" fill="{colour}" text-anchor="{anchor}"'
        if bold:
            looks += ' font-weight="bold"'
        if upright:
            looks += f' transform="rotate(-90 {x:.1f} {y:.1f})"'
        for number, line in enumerate(text.splitlines()):
            baseline = y + 0.35 * size + number * LEADING
            self._elements.append(f'<text x="{x:.1f}" y="{baseline:.1f}" {looks}>{escape(_clean(line))}</text>')

    def line(self, points: Sequence[Point], colour: str = INK, width: float = 1, dashes: Sequence[float] = ()) -> None:
        looks = f'fill="none" stroke="{colour}" stroke-width="{width:g}"'
        if dashes:
            looks += f' stroke-dasharray="{" ".join(map(str, dashes))}"'
        self._elements.append(f'<polyline points="{_joined(points)}" {looks}/>')

    def polygon(self, points: Sequence[Point], fill: str) -> None:
        self._elements.append(f'<polygon points="{_joined(points)}" fill="{fill}"/>')

    def box(self, corner: Point, width: float, height: float, fill: str = "none", edge: str = "none") -> None:
        x, y = corner
        place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
        self._elements.append(f'<rect {place} fill="{fill}" stroke="{edge}"/>')

    def marker(self, at: Point, shape: Shape, colour: str = INK, *, hollow: bool = False) -> None:
        looks = f'fill="{WHITE if hollow else colour}" stroke="{colour}"'
        self._elements.append(f'<path d="{_SHAPES[shape]}" transform="translate({_joined([at])})" {looks}/>')

    def picture(self, width: float, height: float) -> Picture:
        return Picture(math.ceil(width), math.ceil(height), "".join(self._elements))


def tiled(pictures: Sequence[Picture], across: int) -> Picture:
    """The pictures in rows of `across`."""
    width = max(picture.width for picture in pictures)
    height = max(picture.height for picture in pictures)
    content = "".join(
        f'<g transform="translate({at % across * width} {at // across * height})">{picture.content}</g>'
        for at, picture in enumerate(pictures)
    )
    return Picture(width * min(across, len(pictures)), height * math.ceil(len(pictures) / across), content)


def _joined(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _clean(text: str) -> str:
    return " ".join(_NOT_XML.sub(" ", text).split())


def round_ticks(low: float, high: float, most_steps: int) -> list[float]:
    """Evenly spaced round values that reach from `low` or below to `high` or above.

    >>> round_ticks(0, 9, 6)
    [0.0, 2.0, 4.0, 6.0, 8.0, 10.0]
    """
    least_step = (high - low) / most_steps
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= least_step * (1 - 1e-9))
    first = math.floor(low / step + 1e-9)
    last = math.ceil(high / step - 1e-9)
    return [round(each * step, 12) for each in range(first, last + 1)]


def decimals_for(step: float) -> int:
    """How many decimals the labels of ticks need that lie `step` apart."""
    return max(0, -math.floor(math.log10(step) + 1e-6))


def _letter_widths(text: str, size: float, bold: bool) -> list[float]:
    scale = size * (_BOLD_WIDTH if bold else 1)
    return [scale * _WIDTHS.get(letter, _WIDEST_LETTER) for letter in text]


def width_of(text: str, size: float = SIZE) -> float:
    """The most room that one line can take."""
    return sum(_letter_widths(text, size, bold=False))


def height_of(text: str) -> int:
    return LEADING * max(len(text.splitlines()), 1)


def wrapped(text: str, width: float, most_lines: int = 2, size: float = SIZE, *, bold: bool = False) -> str:
    """The text in lines that fit `width`. What is beyond the last line gives way to an ellipsis.

    >>> wrapped("Late effects of stroke", 100).splitlines()
    ['Late effects', 'of stroke']
    """
    text = _clean(text)
    ends = list(accumulate(_letter_widths(text, size, bold)))
    n_fitting = max(bisect_right(ends, width), 1)
    if n_fitting >= len(text):
        return text
    if most_lines == 1:
        return text[: bisect_right(ends, width - 1.2 * size)].rstrip(" ,;") + "\N{HORIZONTAL ELLIPSIS}"
    space = text.rfind(" ", 0, n_fitting + 1)
    end = space if space > 0 else n_fitting
    return text[:end] + "\n" + wrapped(text[end:], width, most_lines - 1, size, bold=bold)
