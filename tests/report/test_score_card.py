"""The score card, read by hand and used as a calculator, against the saved model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.expressions import Expression, Resolver
from ohdsi_rarefeat.fitting.model_files import Recalibration
from ohdsi_rarefeat.plugin import Selector
from ohdsi_rarefeat.report.blocks import Section
from ohdsi_rarefeat.report.card import groups_of_model, score_card
from ohdsi_rarefeat.report.page import page_files
from tests.support.coded_tables import coded_dataset
from tests.support.reports import Report, edited

# Fills in the card's inputs, from the top, for one person after another.
RISKS = """(card, persons) => persons.map((answers) => {
    card.querySelectorAll("input").forEach((input, at) => {
        input[input.type === "checkbox" ? "checked" : "value"] = answers[at];
        input.dispatchEvent(new Event("input", { bubbles: true }));
    });
    return Number(card.querySelector("output").dataset.risk);
})"""


@pytest.fixture(scope="module")
def model(north):
    return rf.load_model(north / "out/results/models/history.risk_score.json")


@pytest.fixture(scope="module")
def data(north, model):
    return rf.extract(model.file.design, north / "cdm.duckdb")["history"]


def value(text):
    return float(text.split()[0].replace("\N{MINUS SIGN}", "-").replace(",", "").rstrip("%"))


def ticks(page, data):
    """Persons by groups: whether each has a code that the card lists."""
    resolver = Resolver(data.hierarchy)
    folds = page.locator(".card details").all()
    expressions = [Expression.parse(each.locator("td:first-child").all_text_contents()) for each in folds]
    return (data.X @ resolver.matrix(expressions)).toarray() > 0


def answers(data):
    """What a clinician would enter for each covariate of the clinic's study."""
    known = data.covariates
    weight = known.weight.astype(object).where(known.weight.notna(), "")
    columns = [data.rows.age, known.female > 0, (6 * known.chads2).round(), known.smoker > 0, weight]
    return [list(row) for row in zip(*(each.tolist() for each in columns), strict=True)]


def calculated(page, covariates, data):
    persons = [[*own, *ticked] for own, ticked in zip(covariates, ticks(page, data).tolist(), strict=True)]
    return page.locator(".card").evaluate(RISKS, persons)


def risk_table(page):
    table = page.locator("table", has_text="Total points").last
    headings = table.locator("th").all_text_contents()
    cells = np.reshape(table.locator("td").all_text_contents(), (-1, len(headings)))
    return pd.DataFrame(cells, columns=headings).map(value)


def test_the_calculator_and_the_printed_table_give_the_models_risks(browse, north, model, data):
    expected = model.predict(data)
    assert data.covariates.weight.isna().any()
    with browse(north / "out/report.html") as page:
        assert ticks(page, data).any(axis=0).sum() >= 2
        np.testing.assert_allclose(calculated(page, answers(data), data), expected, rtol=1e-6)

        _, female, chads2, smoker, weight, *groups = page.locator(".card .points").all_inner_texts()
        known = data.covariates
        of_weight = (value(weight) * known.weight).fillna(value(weight.partition(", or ")[2]))
        totals = ticks(page, data) @ list(map(value, groups)) + of_weight + value(female) * known.female
        totals += value(chads2) * 6 * known.chads2 + value(smoker) * known.smoker
        table = risk_table(page)
        for age in (55, 65, 75, 85):
            of_age = (data.rows.age == age).to_numpy()
            read = np.interp(totals[of_age], table["Total points"], logit(table[f"Age {age}"].clip(0.01, 99.9) / 100))
            np.testing.assert_allclose(read, logit(expected[of_age]), atol=0.05)

        page.reload()
        page.get_by_label("Age", exact=True).fill("49")
        assert "with a whole number from 50 to 120" in page.locator("output").inner_text()
        page.get_by_label("Age", exact=True).fill("70")
        page.get_by_label("CHADS2 score").fill("0")
        assert "such persons will develop Alzheimer's disease within one year." in page.locator("output").inner_text()


def test_a_card_from_a_recalibrated_model_file_alone(browse, model, data, tmp_path):
    line = Recalibration(intercept=-0.7, slope=0.8, source_id="")
    file = model.file.model_copy(update={"recalibration": line})
    section = Section("score", "Score", score_card(groups_of_model(file), file))
    (tmp_path / "report.html").write_bytes(page_files("", [], [section])["report.html"])
    with browse(tmp_path / "report.html") as page:
        expected = replace(model, file=file).predict(data)
        np.testing.assert_allclose(calculated(page, answers(data), data), expected, rtol=1e-6)


def test_a_users_own_covariates_are_entered_as_they_were_given(browse, tmp_path):
    data = coded_dataset(600)
    rf.compare(data, "risk_score", tmp_path, n_jobs=1)
    expected = rf.load_model(tmp_path / "results/models/data.risk_score.json").predict(data)
    with browse(tmp_path / "report.html") as page:
        np.testing.assert_allclose(
            calculated(page, data.covariates.to_numpy(float).tolist(), data), expected, rtol=1e-6
        )


class TwoPoints(Selector):
    """A plugin's score, which does not blur its fit."""

    def select(self, data):
        self.group_points_ = np.array([2, -1])
        self.coef_ = np.array([1.0, -0.5, *np.zeros(data.covariates.shape[1])])
        self.intercept_ = -2.0
        return [0, 1]

    def decision_function(self, X, covariates=None):
        return self.intercept_ + X[:, [0, 1]] @ self.coef_[:2]


@pytest.mark.parametrize("min_cell_count", [1, 5])
def test_any_selector_with_points_gets_a_card_and_risks_only_if_its_model_may_leave(
    min_cell_count, tmp_path, fresh_registry
):
    rf.register("two_points", TwoPoints)
    data = coded_dataset(12_000)  # even those with both codes hold five validation cases
    data = replace(data, covariates=data.covariates[[]])
    report = Report(rf.compare(data, "two_points", tmp_path, min_cell_count=min_cell_count, n_jobs=1))
    assert " +2 " in report.sections["score"]
    assert " \N{MINUS SIGN}1 " in report.sections["score"]
    if min_cell_count == 1:
        start = report.rows.index(["Total points", "Risk"]) + 1
        assert [row[1] for row in report.rows[start : start + 4]] == ["7.6%", "11.9%", "18.2%", "26.9%"]
    else:
        assert "No risks are given" in report.sections["score"]
        assert "data-intercept=" not in report.html


def test_the_score_and_the_lasso_are_validated_at_another_site_and_merged(south, tmp_path):
    validated = rf.load_results(south).external_validation.set_index("analysis")
    assert validated.auroc["north.history.risk_score"] > 0.7
    assert "north.history.lasso" in validated.index
    assert "north.history.risk_score" in set(rf.merge([south], tmp_path).pooled_performance.analysis)
    assert "Points score, from north" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("slope", "is_off"), [(1.5, True), (1.15, False)])
def test_the_card_warns_of_risks_that_are_off(north, slope, is_off):
    slopes = {
        "calibration_slope": slope,
        "calibration_slope_lower": slope - 0.1,
        "calibration_slope_upper": slope + 0.1,
    }
    results = edited(rf.load_results(north / "out"), performance=slopes | {"calibration_intercept": 0.0})
    assert ("The risks are off." in Report(results).sections["score"]) == is_off
