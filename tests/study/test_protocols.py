"""Whole runs with censoring, validation by date, subgroups, a final fit and recalibration, against known risks."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import ohdsi_rarefeat as rf
from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.errors import InputError
from tests.support.follow_up import CODES, HORIZON, as_cdm, followed

STUDY = {
    "source_vocabularies": ["ICD10CM"],
    "concept_sets": {"asthma": {"codes": {"ICD10CM": ["J45"]}}, "hf": {"codes": {"ICD10CM": ["I50"]}}},
    "cohort": {"entry": "asthma"},
    "outcome": {"event": "hf", "risk_window_end": HORIZON},
    "datasets": {"history": {"covariates": ["age", "female"]}},
    "selections": {"every": {"selector": "fixed", "groups": {code: [f"ICD10CM:{code}"] for code in CODES}}},
    "analyses": [{"selection": "every", "aggregator": "union", "model": "logistic"}],
    "evaluations": ["discrimination", "calibration", "classification", "relative_risk"],
}
MODEL = "results/models/history.every+union+logistic.json"
TRUTH = followed(12_000, seed=1)


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    return as_cdm(TRUTH, tmp_path_factory.mktemp("followed") / "cdm.duckdb")


@pytest.fixture(scope="module")
def out(cdm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("censored")
    changes = {"subgroups": ["sex", "age", "race"], "validation.final_fit": True}
    rf.run(rf.load_study(STUDY, changes), cdm, folder, n_jobs=1)
    return folder


@pytest.fixture(scope="module")
def results(out):
    return rf.load_results(out)


def test_by_default_the_risks_are_those_of_everyone_had_nobody_left(out, cdm, results):
    risk = rf.load_model(out / MODEL).score(cdm).risk.to_numpy()
    assert risk.mean() == pytest.approx(TRUTH.had_outcome.mean(), rel=0.05)
    assert np.polyfit(logit(risk), logit(TRUTH.risk), 1)[0] == pytest.approx(1, abs=0.1)
    (row,) = results.performance.itertuples()
    assert row.auroc_lower < stats.auroc(TRUTH.had_outcome, risk).value < row.auroc_upper
    assert row.calibration_intercept_lower < 0 < row.calibration_intercept_upper
    bands = results.risk_strata
    assert bands.cases.sum() / (bands.cases + bands.non_cases).sum() == pytest.approx(TRUTH.risk.mean(), rel=0.1)


def test_curves_follow_the_true_incidence(results, out):
    curves = results.cumulative_incidence
    overall = curves[curves.kind == "overall"]
    # The simulated outcomes are spread evenly over the window.
    assert overall.risk.to_numpy() == pytest.approx(
        TRUTH.risk.mean() * overall.risk_day.to_numpy() / HORIZON, abs=0.012
    )
    assert curves[curves.kind == "risk"].groupby("curve", sort=False).risk.last().is_monotonic_decreasing
    assert "1" in set(curves[curves.kind == "group"].curve)
    assert "Risk over time in confirmed groups" in (out / "report.html").read_text()


def test_risk_ratios_allow_for_censoring_that_depends_on_the_group(results):
    ratios = results.relative_risk.query("selection == 'every'").set_index("group_id")
    ill = TRUTH.X[:, [0]].toarray()[:, 0] == 1
    assert (
        ratios.relative_risk_lower[1] < TRUTH.risk[ill].mean() / TRUTH.risk[~ill].mean() < ratios.relative_risk_upper[1]
    )
    assert ratios.confirmed[[1, 2]].tolist() == [1, 1]
    assert not ratios.confirmed[[4, 5, 6, 7, 8]].any()


def test_no_exact_count_shows_how_many_were_censored(results):
    counts = pd.concat([results.splits[["cases", "non_cases"]], results.risk_strata[["cases", "non_cases"]]])
    assert (counts % 5 == 0).all(axis=None)


def test_subgroups_cover_the_validation_persons(results, out):
    rows = results.subgroup_performance
    kept = pd.read_parquet(out / "private/predictions_history.parquet").query("held_out").dropna(subset="outcome")
    oldest = kept[kept.age >= 80]
    found = rows[rows.category == "80 or over"].iloc[0]
    assert found.persons == len(oldest) // 5 * 5
    assert found.cases == oldest.outcome.sum() // 5 * 5
    assert found.mean_risk == pytest.approx(TRUTH.risk[oldest.person_id].mean(), rel=0.2)
    assert set(rows.category[rows.subgroup == "sex"]) == {"Female", "Male"}
    assert "by subgroup" in (out / "report.html").read_text()


def test_the_final_fit_learns_from_everyone(out, cdm):
    final = rf.load_model(out / MODEL.replace(".json", ".final.json"))
    data = rf.extract(STUDY, cdm)["history"]
    direct = rf.make_model("logistic").fit(
        data.X, rf.TimeToEvent(data.rows.time, data.rows.event, HORIZON), covariates=data.covariates
    )
    expected = direct.predict_proba(data.X, data.covariates)[:, 1]
    errors = [np.abs(model.predict(data) - expected).mean() for model in (final, rf.load_model(out / MODEL))]
    assert errors[0] < errors[1] / 2
    assert final.file.analysis.endswith(".final")


def test_a_model_of_early_persons_is_validated_on_later_ones_of_its_own_database(cdm, tmp_path):
    by_date = rf.load_study(STUDY, {"validation.test_from": "2013-01-01"})
    first = rf.run(by_date, cdm, tmp_path / "first", n_jobs=1)
    rows = pd.read_parquet(tmp_path / "first/private/predictions_history.parquet")
    assert (rows.held_out == (rows.index_date >= "2013-01-01")).all()
    assert "on or after 2013-01-01" in (tmp_path / "first/report.html").read_text()
    rf.package(rf.load_study(by_date, {"analyses": []}), tmp_path / "package", models=tmp_path / "first" / MODEL)
    later = rf.run(tmp_path / "package", cdm, tmp_path / "second", database_id="renamed", n_jobs=1)
    assert later.external_validation.auroc.tolist() == first.performance.auroc.tolist()


def test_a_date_after_everyone_is_refused(cdm, tmp_path):
    with pytest.raises(InputError, match="Nobody enters the cohort on or after"):
        rf.run(rf.load_study(STUDY, {"validation.test_from": "2030-01-01"}), cdm, tmp_path)


def test_a_window_that_nobody_completes_is_not_estimable(cdm, tmp_path):
    results = rf.run(rf.load_study(STUDY, {"outcome.risk_window_end": 5 * HORIZON}), cdm, tmp_path, n_jobs=1)
    assert results.performance.status.tolist() == ["not estimable"]
    assert "Shorten the window" in results.performance.notes[0]


@pytest.mark.parametrize("slope", [True, False])
def test_recalibration_fits_a_site_with_a_higher_risk(out, tmp_path, slope):
    truth = followed(6000, seed=2, intercept=-1.3)
    elsewhere = as_cdm(truth, tmp_path / "cdm.duckdb")
    model = rf.load_model(out / MODEL)
    assert model.score(elsewhere).risk.mean() < 0.6 * truth.risk.mean()
    model.recalibrated(elsewhere, slope=slope).save(tmp_path / "model.json")
    assert rf.load_model(tmp_path / "model.json").score(elsewhere).risk.mean() == pytest.approx(
        truth.had_outcome.mean(), rel=0.05
    )
