"""The page in Chromium. `browse` fails a test on any console message or request."""

import re

import pytest

from ohdsi_rarefeat.report.blocks import Figure, Section
from ohdsi_rarefeat.report.forest import Forest, Line, Mark
from ohdsi_rarefeat.report.page import page_files
from tests.support.browser import clipped_labels, overflow
from tests.support.reports import Report, edited

HOSTILE = "</svg></title><img src=x onerror=alert(1)>\"'&amp; $\\frac{a}$ {{ 7 * 7 }}"


def column(table, at):
    return table.locator(f"tbody td:nth-child({at})").all_inner_texts()


def test_tables_sort_and_groups_open(browse, finished, results):
    with browse(finished / "report.html") as page:
        assert page.locator(".banner").evaluate("each => getComputedStyle(each).position") == "sticky"
        table = page.locator("#prediction table.sortable").first
        table.get_by_role("button", name="Features").click()
        assert column(table, 2) == [f"{n:,}" for n in sorted(results.performance.n_features)]
        table.get_by_role("button", name="Features").click()
        assert column(table, 2) == [f"{n:,}" for n in sorted(results.performance.n_features, reverse=True)]
        codes = page.locator("#groups details .table table").last
        assert not codes.is_visible()
        page.get_by_role("button", name="Expand all").click()
        assert codes.is_visible()
        assert (overflow(page), clipped_labels(page)) == (0, [])
        assert page.locator("svg [id]").count() == 0
        assert page.evaluate("[...document.links].every((link) => document.querySelector(link.hash))")

        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 900})  # A4 within its margins
        assert overflow(page) == 0
        assert not page.locator("nav").is_visible()


def test_a_telephone_without_javascript(browse, finished):
    with browse(finished / "report.html", width=375, javascript=False) as page:
        assert page.get_by_role("button").count() == 0
        fold = page.locator("#groups details").first
        fold.locator("summary").first.click()
        assert fold.locator("table").first.is_visible()
        assert (overflow(page), clipped_labels(page)) == (0, [])
        assert all(each.bounding_box()["width"] <= 375 for each in page.locator("svg:visible").all())


def test_markup_in_names_stays_text(browse, results, tmp_path):
    def spoilt(table, *columns):
        return {table: dict.fromkeys(columns, HOSTILE + "\x01" + "W" * 150)}

    changes = (
        spoilt("study", "title", "target", "outcome")
        | spoilt("database_meta_data", "cdm_source_name", "source_description")
        | spoilt("attrition", "description")
        | spoilt("selected_groups", "group_name", "code_name", "code")
        | spoilt("relative_risk", "group_name")
        | spoilt("common_codes", "code_name")
        | spoilt("shap", "term")
        | spoilt("coefficients", "term")
        | spoilt("performance", "notes")
        | spoilt("selections", "notes")
    )
    report = Report(edited(results, **changes))
    assert "img" not in report.tags
    assert HOSTILE in " ".join(report.figures["flow"])
    for name in (each for each in report.figures if each.startswith(("risk_ratios", "shap", "coselection"))):
        assert any("</svg></title><img" in text for text in report.figures[name])
    with browse(report.saved(tmp_path), width=375) as page:
        page.get_by_role("button", name="Expand all").click()
        assert page.title().startswith(f"Simulated data: {HOSTILE}")
        assert page.locator("h1").text_content().startswith(HOSTILE)
        assert (overflow(page), clipped_labels(page)) == (0, [])
        page.set_viewport_size({"width": 1280, "height": 900})
        assert (overflow(page), clipped_labels(page)) == (0, [])
        for name in report.figures:
            page.set_content(f'<div class="picture">{report.files[f"figures/{name}.svg"].decode()}</div>')
            assert clipped_labels(page) == [], name


def test_a_long_forest_plot_prints_over_several_pages_at_full_size(browse, tmp_path):
    lines = [Line(f"Site {at}", [Mark(10, 2, 40)], "10 (2 to 40)") for at in range(120)]
    figure = Figure("ratios", "Ratios", Forest(lines, "Ratio", "Value", reference=1, log=True).drawing())
    (tmp_path / "report.html").write_bytes(page_files("", [], [Section("a", "A", [figure])])["report.html"])
    with browse(tmp_path / "report.html", width=688) as page:
        page.emulate_media(media="print")
        square, tick = (page.locator(each).first.bounding_box() for each in (".mark path", "text:text-is('10')"))
        assert square["x"] + square["width"] / 2 == pytest.approx(tick["x"] + tick["width"] / 2, abs=1)
        pixels = page.locator(".forest td, .forest text").evaluate_all(
            "cells => cells.map((each) => parseFloat(getComputedStyle(each).fontSize))"
        )
        assert min(pixels) * 72 / 96 >= 7
        assert overflow(page) == 0  # or the printer would shrink the page
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) >= 3
