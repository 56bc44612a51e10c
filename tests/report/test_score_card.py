"""The score card, read as a clinician would, against the saved model. Then the score's way to another site."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.expressions import Expression, Item, Resolver
from ohdsi_rarefeat.design.built_in_studies import RECOMMENDED
from ohdsi_rarefeat.plugin import Selector
from ohdsi_rarefeat.simulate import simulate
from tests.support.coded_tables import coded_dataset
from tests.support.reports import Report


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    """The folder of a site that ran the recommended design, with a shorter score."""
    folder = tmp_path_factory.mktemp("north")
    simulate(folder / "cdm.duckdb", 12_000, 1)
    study = rf.load_study(RECOMMENDED, {"selections.risk_score.max_groups": 6})
    rf.run(study, folder / "cdm.duckdb", folder / "out", database_id="north", n_jobs=1)
    return folder


def value(text):
    return float(text.replace("\N{MINUS SIGN}", "-").replace(",", "").rstrip("%"))


def table_after(report, heading):
    """The last table that has this heading: its headings, then its rows."""
    start = max(at for at, row in enumerate(report.rows) if heading in row)
    rows = [report.rows[start]]
    for row in report.rows[start + 1 :]:
        if len(row) != len(rows[0]) or not any(re.fullmatch(r"\W?[\d.,]+%?", cell) for cell in row):
            break
        rows.append(row)
    return pd.DataFrame(rows[1:], columns=rows[0])


def group_points(report, data):
    """Each row's points, from the codes that the card prints."""
    resolver = Resolver(data.hierarchy)
    total = np.zeros(data.X.shape[0])
    card = table_after(report, "Any of these codes")
    for text, points in zip(card["Any of these codes"], card["Points"], strict=True):
        items = [
            replace(Item.parse(code), excluded=line.startswith("Except:"))
            for line in text.split("\n")
            for code in re.findall(r"ICD\w+:[\w.-]+(?: and below)?", line)
        ]
        total += value(points) * (data.X[:, resolver.columns(Expression(tuple(items)))].sum(axis=1) > 0)
    return total


def risk_at(report, column, totals):
    """Read between the lines of the table. NaN for a total beyond it."""
    table = table_after(report, "Total points").map(value)
    table = table[table[column].between(0.01, 99)]
    log_odds = np.interp(totals, table["Total points"], logit(table[column] / 100), left=np.nan, right=np.nan)
    return 1 / (1 + np.exp(-log_odds))


def test_the_card_gives_the_risks_of_the_saved_model(north):
    report = Report(rf.load_results(north / "out"))
    model = rf.load_model(north / "out/results/models/history.risk_score.json")
    data = rf.extract(model.file.design, north / "cdm.duckdb")["history"]
    for_women = value(table_after(report, "Points for each 1 of the value").iloc[0, -1])
    totals = group_points(report, data) + for_women * data.covariates.female
    assert len(set(totals)) > 6
    for age in (55, 65, 75, 85):
        of_age = (data.rows.age == age).to_numpy()
        read = risk_at(report, f"Age {age}", totals[of_age])
        assert np.isfinite(read).mean() > 0.95
        expected = np.where(np.isnan(read), np.nan, model.predict(data)[of_age])
        np.testing.assert_allclose(read, expected, atol=0.001)


def test_covariates_of_any_scale_become_points(tmp_path):
    data = coded_dataset()
    report = Report(rf.compare(data, "risk_score", tmp_path, n_jobs=1))
    per_unit = table_after(report, "Points for each 1 of the value").set_index("Covariate").iloc[:, -1].map(value)
    read = risk_at(report, "Risk", group_points(report, data) + data.covariates.astype(float) @ per_unit)
    expected = rf.load_model(tmp_path / "results/models/data.risk_score.json").predict(data)
    assert np.isfinite(read).mean() > 0.95
    np.testing.assert_allclose(read, np.where(np.isnan(read), np.nan, expected), atol=0.002)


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
    assert table_after(report, "Any of these codes").Points.map(value).tolist() == [2, -1]
    if min_cell_count == 1:
        assert table_after(report, "Total points").Risk.tolist() == ["7.6%", "11.9%", "18.2%", "26.9%"]
    else:
        assert "No risks are given" in report.sections["score"]


def test_the_score_and_the_lasso_are_validated_at_another_site_and_merged(north, simulated_cdm, tmp_path):
    design = rf.load_study(north / "out/results", {"selections": {}, "analyses": [{"model": "logistic"}]})
    rf.package(design, tmp_path / "package", models=north / "out/results_north.zip")
    south = rf.run(tmp_path / "package", simulated_cdm, tmp_path / "south", database_id="south", n_jobs=1)
    validated = south.external_validation.set_index("analysis")
    assert validated.status["north.history.risk_score"] == "ok"
    assert validated.auroc["north.history.risk_score"] > 0.6
    assert "north.history.lasso" in validated.index
    pooled = rf.merge([tmp_path / "south"], tmp_path / "pooled")
    assert "north.history.risk_score" in set(pooled.pooled_performance.analysis)
