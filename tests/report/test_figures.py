"""Marks land where their values say."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from ohdsi_rarefeat.report.figures.chart import PENS, Axis, Series, chart
from ohdsi_rarefeat.report.figures.curves import Bands
from ohdsi_rarefeat.report.forest import Forest, Line, Mark
from ohdsi_rarefeat.report.svg import round_ticks, width_of, wrapped


@pytest.fixture
def bands():
    risks = np.linspace(0.9, 0.02, 37)
    sizes = np.arange(37) * 10 + 50.0
    return Bands(risks * sizes, (1 - risks) * sizes, risks, np.append(risks[1:], 0), np.zeros(37))


def test_the_roc_curve_has_the_area_of_its_bands(bands):
    outcomes, scores = np.repeat([1, 0], 37), np.tile(bands.mean_risk, 2)
    expected = roc_auc_score(outcomes, scores, sample_weight=np.append(bands.cases, bands.non_cases))
    x, y = np.array(bands.roc()).T
    assert np.trapezoid(y, x) == pytest.approx(expected)


def test_precision_runs_from_the_first_band_to_the_prevalence(bands):
    points = bands.precision_recall()
    assert points[0] == pytest.approx((0, 0.9), abs=1e-6)
    assert points[-1] == pytest.approx((1, bands.prevalence))


def test_true_risks_merge_into_ten_points_on_the_diagonal(bands):
    predicted, observed, sizes = bands.calibration()
    assert len(sizes) == 10
    assert sizes.sum() == pytest.approx(bands.cases.sum() + bands.non_cases.sum())
    assert predicted == pytest.approx(observed)


def test_a_ratio_stands_over_its_tick():
    lines = [Line("a", [Mark(10, 2, 95)], "x"), Line("b", [Mark(0.001, 0, np.inf)], "y"), Line("c", [Mark(None)], "z")]
    svg = ElementTree.fromstring(Forest(lines, "Ratio", "Value", reference=1, log=True).drawing().wide.svg("Ratios"))
    ticks = {each.text: each.get("x") for each in svg}
    markers = [re.findall(r"[\d.]+", each.get("transform"))[0] for each in svg if each.get("fill") == "#0072b2"]
    square, *arrows = markers
    assert square == ticks["10"]
    assert arrows == [ticks["0.01"], ticks["100"]]


def small_chart(label):
    return chart([Series(label, [(0, 0), (1, 1)], PENS[0], [(1, 1)])], Axis("x"), Axis("y")).wide.svg("A chart")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", ["$x^2$ and $\\nope$", "_hidden", "<b>&amp;", "\u7cd6\u5c3f\u75c5 \u05d0 100%s"])
def test_a_label_stays_text(label):
    assert label in ElementTree.fromstring(small_chart(label)).itertext()


@given(st.floats(-1e4, 1e4), st.floats(1e-4, 1e4), st.integers(2, 12))
def test_ticks_are_round_and_cover_the_range(low, length, most_steps):
    ticks = round_ticks(low, low + length, most_steps)
    assert ticks[0] <= low + 1e-6 * length
    assert ticks[-1] >= low + length * (1 - 1e-6)
    assert len(ticks) <= most_steps + 2
    assert f"{ticks[1] - ticks[0]:.2e}"[:4] in ("1.00", "2.00", "5.00")


@given(st.text("Wi m,", max_size=60), st.integers(30, 200))
def test_wrapped_lines_fit_and_lose_nothing_unannounced(text, width):
    lines = wrapped(text, width, 3).splitlines()
    assert len(lines) <= 3
    assert all(width_of(line) <= width + 1e-9 for line in lines)
    kept, whole = ("".join(each.split()) for each in ("".join(lines), text))
    assert kept == whole or (kept.endswith("\N{HORIZONTAL ELLIPSIS}") and whole.startswith(kept[:-1]))
