"""Opens reports in headless Chromium, and fails on any console error or request."""

import shutil
from contextlib import contextmanager

import pytest

from tests.support.programs import require

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def browse():
    """`with browse(path, width=375, javascript=False) as page:` gives Playwright's page for an HTML file."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "Chromium is not on PATH")

    # Playwright runs an event loop in this thread, so it must not outlive the `with` and meet other tests.
    @contextmanager
    def opened(path, width=1280, javascript=True):
        from playwright.sync_api import sync_playwright

        with (
            sync_playwright() as playwright,
            playwright.chromium.launch(executable_path=program, args=FLAGS) as browser,
        ):
            size = {"width": width, "height": 900}
            page = browser.new_page(viewport=size, java_script_enabled=javascript, offline=True)
            faults = _watched(page, path.resolve().as_uri())
            page.goto(path.resolve().as_uri())
            yield page
            assert not faults, faults

    return opened


def _watched(page, address):
    faults = []
    page.on("console", lambda message: faults.append(f"console: {message.text}"))
    page.on("pageerror", lambda error: faults.append(f"script: {error}"))
    page.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    page.on("request", lambda request: request.url == address or faults.append(f"request: {request.url}"))
    return faults


def overflow(page):
    """By how many pixels the page is wider than the window."""
    return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")


def clipped_labels(page):
    """The texts of visible figures that reach outside their figure, or run into another text."""
    return page.evaluate(
        """[...document.querySelectorAll(".picture > svg, .forest, svg:root")].flatMap((figure) => {
            const outer = figure.getBoundingClientRect();
            const texts = [...figure.querySelectorAll("text")].filter((text) => text.getBoundingClientRect().width);
            const boxes = texts.map((text) => text.getBoundingClientRect());
            const leaves = (a) => a.left < outer.left - 1 || a.right > outer.right + 1
                || a.top < outer.top - 1 || a.bottom > outer.bottom + 1;
            // A text's box is a little taller than its letters.
            const meet = (a, b) => a !== b && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
                && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
            return texts.filter((_, at) => leaves(boxes[at]) || boxes.some((other) => meet(boxes[at], other)));
        }).map((text) => text.textContent)"""
    )


def smallest_text(page):
    """The size in points of the smallest visible text, allowing for pictures that are scaled down."""
    pixels = page.evaluate(
        """Math.min(...[...document.body.querySelectorAll("*")]
            .filter((each) => [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim()))
            .filter((each) => each.checkVisibility())
            .map((each) => {
                const scale = each.getScreenCTM?.() ?? { a: 1, b: 0 };
                return parseFloat(getComputedStyle(each).fontSize) * Math.hypot(scale.a, scale.b);
            }))"""
    )
    return pixels * 72 / 96


def as_printed(page):
    """Lay the page out as on A4, within its margins."""
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 900})
