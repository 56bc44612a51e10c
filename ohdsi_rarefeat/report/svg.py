"""Draws SVG. Figures use attributes only, with no style sheet or id, so that any editor reads them alike."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache
from html import escape

from markupsafe import Markup

from ohdsi_rarefeat.report.formats import number

WIDE, NARROW = 860, 350
"""The widths of a figure across the page and on a telephone."""
SIZE, LEADING = 13, 16
INK, MUTED, RULE, WASH = "#1b2430", "#566170", "#d5dae1", "#f3f5f8"
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"  # from Okabe and Ito's palette for colour blindness

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SHAPES = {
    "circle": "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z",
    "square": "m-3.5-3.5h7v7h-7z",
    "triangle": "m0-4.5l4.5 8h-9z",
    "diamond": "m0-5l5 5l-5 5l-5-5z",
    "left": "m0 0l7-4v8z",
    "right": "m0 0l-7-4v8z",
}
Point = tuple[float, float]


def _element(tag: str, content: str = "", /, **attributes: object) -> str:
    opening = tag
    for name, value in attributes.items():
        if value is not None:
            opening += f' {name.replace("_", "-")}="{round(value, 1) if isinstance(value, float) else value}"'
    return f"<{opening}>{content}</{tag}>" if content else f"<{opening}/>"


def _as_text(text: str) -> str:
    return escape(_NOT_XML.sub(" ", text))


@dataclass
class Canvas:
    """Only the `text` and `title` arguments may come from the data: they are escaped, and attributes are not.

    >>> canvas = Canvas(100, 20)
    >>> canvas.text(0, 15, "<b>")
    >>> "&lt;b&gt;" in canvas.svg("A title")
    True
    """

    width: float
    height: float = 0
    parts: list[str] = field(default_factory=list)

    def text(self, x: float, y: float, text: str, anchor: str | None = None, **style: object) -> None:
        if text:
            self.parts.append(_element("text", _as_text(text), x=x, y=y, text_anchor=anchor, **style))

    def upright_text(self, x: float, y: float, text: str, anchor: str = "middle", **style: object) -> None:
        self.text(0, 0, text, anchor, transform=f"translate({x:.1f} {y:.1f}) rotate(-90)", **style)

    def line(self, *points: Point, stroke: str = INK, **style: object) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.parts.append(_element("polyline", points=path, stroke=stroke, **{"fill": "none"} | style))

    def box(self, x: float, y: float, width: float, height: float, title: str = "", **style: object) -> None:
        hint = _element("title", _as_text(title)) if title else ""
        self.parts.append(_element("rect", hint, x=x, y=y, width=width, height=height, **style))

    def marker(self, x: float, y: float, shape: str, colour: str, *, hollow: bool = False) -> None:
        fill = "#fff" if hollow else colour
        self.parts.append(_element("path", d=f"M{x:.1f} {y:.1f}{_SHAPES[shape]}", fill=fill, stroke=colour))

    def svg(self, title: str, stamp: str = "") -> Markup:
        """`title` is for screen readers. A `stamp` goes on a line of its own at the foot."""
        width, height = math.ceil(self.width), math.ceil(self.height) + (20 if stamp else 0)
        whole = Canvas(width)
        whole.box(0, 0, width, height, fill="#fff")
        whole.text(width - 4, height - 5, stamp, "end", fill=MUTED, font_style="italic")
        frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width} {height}", "role": "img"}
        font = {"font_family": "Helvetica, Arial, sans-serif", "font_size": SIZE, "fill": INK}
        content = "".join(whole.parts + self.parts)
        return Markup(_element("svg", content, aria_label=_as_text(title), width=width, height=height, **frame, **font))


@dataclass(frozen=True)
class Drawing:
    wide: Canvas
    narrow: Canvas | None = None
    """The same content laid out for a telephone."""


@dataclass(frozen=True)
class Scale:
    """Places the values from `low` to `high` between two coordinates. Values outside land on the nearer end."""

    low: float
    high: float
    start: float
    stop: float
    log: bool = False

    def __call__(self, value: float) -> float:
        low, value, high = map(math.log if self.log else float, (self.low, self.clip(value), self.high))
        return self.start + (value - low) / (high - low) * (self.stop - self.start)

    def clip(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, as their coordinates and labels."""
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            crowded = abs(self.stop - self.start) / math.log10(self.high / self.low) < 85
            values = [step * 10.0**power for power in powers for step in ((1,) if crowded else (1, 2, 5))]
            return [(self(each), f"{each:g}") for each in values if math.isclose(each, self.clip(each))]
        step = round_step(self.high - self.low, abs(self.stop - self.start) / 48)
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        form = f",.{max(0, -math.floor(math.log10(step) + 1e-9))}f"
        return [(self(each * step), number(each * step, form) if each else "0") for each in steps]


def round_step(extent: float, most: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that covers `extent` in `most` steps.

    >>> round_step(1, 6)
    0.2
    """
    power = 10.0 ** math.floor(math.log10(extent / most))
    return next(step * power for step in (1, 2, 5, 10) if step * power * most >= extent * (1 - 1e-9))


@lru_cache(maxsize=4096)
def _letter_width(letter: str) -> float:
    if letter in "@%mwMW" or unicodedata.east_asian_width(letter) in "WF":
        return 1.0 if letter not in "mw" else 0.8
    if letter in " ,.:;!'|/()[]-Ifijlrt":
        return 0.3
    return 0.72 if letter.isupper() else 0.56


def text_width(text: str, size: float = SIZE) -> float:
    """A slightly generous guess for Helvetica, since the reader's font is unknown."""
    return size * sum(map(_letter_width, text))


def wrapped(text: str, width: float, most_lines: int = 2, size: float = SIZE) -> list[str]:
    """Lines that fit `width`. Text beyond the last line gives way to an ellipsis.

    >>> wrapped("Late effects of stroke", 90)
    ['Late effects of', 'stroke']
    """
    rest = " ".join(text.split())
    lines: list[str] = []
    while rest and len(lines) < most_lines:
        fits, room = 0, width / size
        while fits < len(rest) and (room := room - _letter_width(rest[fits])) >= 0:
            fits += 1
        if fits < len(rest) and len(lines) == most_lines - 1:
            return [*lines, rest[: max(fits - 3, 1)].rstrip(" ,;") + "\N{HORIZONTAL ELLIPSIS}"]
        end = space if fits < len(rest) and (space := rest.rfind(" ", 0, fits + 1)) > 0 else max(fits, 1)
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    return lines or [""]
