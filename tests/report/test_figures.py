"""Marks land where their values say."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ohdsi_rarefeat.report.figures.curves import Bands
from ohdsi_rarefeat.report.forest import Forest, Line, Mark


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


@pytest.mark.parametrize("layout", ["wide", "narrow"])
def test_a_ratio_stands_over_its_tick(layout):
    lines = [Line("a", [Mark(10, 2, 40)], "x"), Line("b", [Mark(0, 0, np.inf)], "y"), Line("c", [Mark(None)], "z")]
    canvas = getattr(Forest(lines, "Ratio", "Value", reference=1, log=True).drawing(), layout)
    svg = canvas.svg("Ratios")
    ticks = {each.text: each.get("x") for each in ElementTree.fromstring(svg)}
    square, *arrows = re.findall(r'<path d="M([\d.]+) ', svg)
    assert square == ticks["10"]
    assert len(arrows) == 2
