"""Turns sections into one offline page and its figures' files."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from ohdsi_rarefeat.report.blocks import Block, Figure, Fold, Panels, Section, Table, with_content
from ohdsi_rarefeat.report.formats import DASH, Number, number
from ohdsi_rarefeat.report.terms import explained

SCRIPTS = ("page.js", "search.js", "calculator.js")
LONG_CELL = 24
"""A cell with more letters than this is given room before the others."""


def page_files(
    title: str, about: Sequence[str], sections: Iterable[Section], *, simulated: bool = False
) -> dict[str, bytes]:
    """`report.html` and `figures/*.svg`. `about` are short facts for under the title.

    >>> from ohdsi_rarefeat.report.blocks import Text
    >>> list(page_files("A study", ["Two sites"], [Section("findings", "Findings", [Text("None yet.")])]))
    ['report.html']
    """
    shown = explained(section for section in sections if section.blocks)
    blocks = [block for section in shown for block in section.blocks]
    paths = _paths(block for block in _walk(blocks, (Panels, Fold)) if isinstance(block, Figure))
    style = asset("style.css")
    script = "".join(map(asset, SCRIPTS))
    page = _environment().get_template("page.html")
    html = page.render(
        title=title,
        about=about,
        sections=shown,
        titles={section.id: section.title for section in shown},
        simulated=simulated,
        labels=_labels(blocks),
        paths=paths,
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'",
    )
    # A figure's file may be shared without the page and its banner.
    stamp = "Simulated data" if simulated else ""
    figures = {path: f"{figure.drawing.wide.svg(figure.caption, stamp)}\n" for figure, path in paths.items()}
    return {path: text.encode("utf-8", "replace") for path, text in ({"report.html": html} | figures).items()}


@cache
def asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    """Its optimiser is off, since that takes longer than the one page that most processes write."""
    loader = PackageLoader(__package__)
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, optimized=False
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["percent"] = lambda share: f"{share:.2%}"
    environment.filters["number"] = number
    environment.filters["with_content"] = with_content
    environment.filters["rows"] = _rows
    return environment


def _rows(table: Table) -> Markup:
    """A table's body. A loop in the template would take several times as long."""
    cell_makers = [_number_cell if is_numeric else _text_cell for is_numeric in table.numeric]
    rows = ("".join(make(cell) for make, cell in zip(cell_makers, row, strict=True)) for row in table.rows)
    return Markup("".join(f"<tr>{row}</tr>\n" for row in rows))


def _text_cell(cell: str) -> str:
    opening = '<td class="long">' if len(cell) > LONG_CELL else "<td>"
    return f"{opening}{escape(cell)}</td>"


def _number_cell(cell: str) -> str:
    if isinstance(cell, Number) and cell.value is not None:
        return f'<td class="n" data-value="{cell.value:.10g}">{escape(cell)}</td>'
    return f'<td class="n">{escape(cell or DASH)}</td>'


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _walk(blocks: Iterable[Block], into: tuple[type[Panels | Fold], ...]) -> Iterator[Block]:
    for block in blocks:
        yield from _walk(block.blocks, into) if isinstance(block, into) else [block]


def _labels(blocks: Sequence[Block]) -> dict[Block, str]:
    """Numbers the tables and figures. Those in folds get none, or a printed page would skip numbers."""
    labels: dict[Block, str] = {}
    for kind in (Table, Figure):
        numbered = (block for block in _walk(blocks, (Panels,)) if isinstance(block, kind) and block.caption)
        labels |= {block: f"{kind.__name__} {at}." for at, block in enumerate(numbered, 1)}
    return labels


def _paths(figures: Iterable[Figure]) -> dict[Figure, str]:
    """Each figure's file. The names differ even on a file system that ignores case."""
    taken: dict[str, Figure] = {}
    for figure in figures:
        name = re.sub(r"[^a-z0-9]+", "_", figure.name.lower())[:150]
        while name in taken:
            name += f"_{len(taken)}"
        taken[name] = figure
    return {figure: f"figures/{name}.svg" for name, figure in taken.items()}
