"""The page in Chromium. `browse` fails a test on any console message or request."""

import re

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.report.blocks import Figure, Section
from ohdsi_rarefeat.report.forest import Forest, Line, Mark
from ohdsi_rarefeat.report.page import page_files
from tests.support.browser import as_printed, clipped_labels, overflow, smallest_text
from tests.support.reports import Report, edited

HOSTILE = "</svg></title><img src=x onerror=alert(1)>\"'&amp; $\\frac{a}$ {{ 7 * 7 }}"
DEAD_LINKS = """[...document.querySelectorAll("a[href^='#']")]
    .map((link) => link.hash.slice(1)).filter((id) => !document.getElementById(id))"""


def column(table, at):
    return table.locator(f"tbody td:nth-child({at})").all_inner_texts()


@pytest.mark.parametrize(
    ("fixture", "path", "opening"),
    [
        ("north", "out/report.html", "confirmed to matter. Compared with others of their age"),
        ("finished", "report.html", "The study followed"),
        ("network", "report.html", "The site west failed."),
        ("south", "report.html", "Tested here: points score, from north."),
        ("two_outcomes", "report.html", "Who will develop gout within one year?"),
        ("two_outcomes", "outcomes/gout/report.html", "No group of codes is confirmed to matter."),
    ],
    ids=["score", "many analyses", "network with a failed site", "external", "several outcomes", "null result"],
)
def test_every_kind_of_page_on_a_desk_on_a_telephone_and_on_paper(browse, request, fixture, path, opening):
    with browse(request.getfixturevalue(fixture) / path) as page:
        assert opening in page.locator("section").first.inner_text()
        assert page.locator("svg [id]").count() == 0
        assert page.evaluate(DEAD_LINKS) == []
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 900})
            assert (overflow(page), clipped_labels(page)) == (0, []), width
        as_printed(page)
        assert (overflow(page), clipped_labels(page)) == (0, [])  # a printer shrinks a page that overflows
        assert smallest_text(page) >= 7
        assert not page.locator("nav").is_visible()


def test_only_the_primary_analysis_and_its_baselines_are_in_view_and_tables_sort(browse, finished, results):
    with browse(finished / "report.html") as page:
        assert page.locator(".banner").evaluate("each => getComputedStyle(each).position") == "sticky"
        assert "oosted trees" not in page.locator("main").inner_text()
        page.get_by_role("button", name="Expand all").click()
        assert "oosted trees" in page.locator("main").inner_text()
        table = page.locator("#prediction table.sortable").first
        table.get_by_role("button", name="Features").click()
        assert column(table, 2) == [f"{n:,}" for n in sorted(results.performance.n_features)]
        table.get_by_role("button", name="Features").click()
        assert column(table, 2) == [f"{n:,}" for n in sorted(results.performance.n_features, reverse=True)]


def test_a_link_and_the_search_lead_to_a_groups_members(browse, north):
    with browse(north / "out/report.html") as page:
        link = page.locator("#findings li a").first
        fold = page.locator(f"[id='{link.get_attribute('href')[1:]}']")
        assert not fold.locator("table").is_visible()
        link.click()
        assert fold.locator("table").is_visible()

        found = page.locator(".found button")
        for query, expected in (("INSOMNIA", "G47"), ("r05", "Cough"), ("G4705", "G47.0 and below")):
            page.get_by_role("searchbox").fill(query)
            found.filter(has_text=expected).first.click()
            assert expected in page.locator(".revealed").inner_text()
        page.get_by_role("searchbox").fill("no such thing")
        assert page.locator(".found").inner_text().startswith("Not named on this page.")


def test_a_telephone_and_a_plain_print_without_javascript(browse, north):
    tables = rf.load_results(north / "out")
    confirmed = tables.relative_risk.query("selection == 'risk_score' and confirmed == 1")
    members = tables.selected_groups.merge(confirmed[["selection", "group_id"]])
    with browse(north / "out/report.html", width=375, javascript=False) as page:
        assert page.get_by_role("button").count() == page.get_by_role("searchbox").count() == 0
        fold = page.locator("#prediction details", has_text="(discrimination)")
        fold.locator("summary").first.click()
        assert page.locator("nav").bounding_box()["y"] == 0
        cells = fold.locator("tbody tr").first.locator("td")
        before = [cells.nth(at).bounding_box()["x"] for at in (0, 1)]
        fold.locator(".scroll").first.evaluate("each => (each.scrollLeft = 100)")
        assert [cells.nth(at).bounding_box()["x"] for at in (0, 1)] == [before[0], before[1] - 100]

        assert not page.locator(".card td:visible").count()
        as_printed(page)
        assert len(members)
        assert set(members.code_name) <= set(page.locator(".card td:visible").all_inner_texts())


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
        assert smallest_text(page) >= 7
        assert overflow(page) == 0  # or the printer would shrink the page
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) >= 3
