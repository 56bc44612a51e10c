"""Missing values and units, from the training rows to another site."""

import json
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.measured import Measured, learned_stand_in
from ohdsi_rarefeat.design.settings import ValidationSettings
from ohdsi_rarefeat.fitting.saved_covariates import obstacle_elsewhere
from ohdsi_rarefeat.fitting.saved_models import shipped_models
from ohdsi_rarefeat.fitting.splitter import Splitter
from ohdsi_rarefeat.results.gate.models import covariate_support
from tests.support.covariate_reference import MeasuredCdm, study_with
from tests.support.extractions import extract_quietly

COVARIATES = [
    "age_bands",
    "charlson",
    {"name": "smoker", "event": "smoking"},
    {"name": "weight", "measurement": "weight"},
]
STUDY = study_with(*COVARIATES) | {
    "selections": {"common": {"selector": "prevalence", "n_features": 2}},
    "analyses": [{"model": "logistic"}, {"selection": "common", "aggregator": "union", "model": "logistic"}],
    "evaluations": ["discrimination"],
    "validation": {"repeats": 1, "folds": 2},
}
MODEL = "history.covariates+logistic.json"


def site(path, unit="kg", per_kilogram=1):
    """The same 500 persons, whose weight and headache predict. A quarter were never weighed."""
    rng = random.Random(1)
    cdm = MeasuredCdm()
    for person in range(500):
        cdm.enter(person, born=rng.randint(1915, 1960))
        weight = round(rng.gauss(80, 15), 1)
        if person % 4:
            cdm.measure(person, -9, weight * per_kilogram, 0, unit)
        codes = [code for code in ("R51.9", "I21.9", "F17.210") if rng.random() < 0.3]
        for code in codes:
            cdm.event(person, -9, f"ICD10CM:{code}")
        if rng.random() < expit(-1.5 + (weight - 80) / 12 + 2.5 * ("R51.9" in codes)):
            cdm.event(person, 100, "ICD10CM:G30.9")
    return cdm.write(path, f"CREATE TABLE cdm_source AS SELECT '{unit}' AS cdm_source_name")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    rf.run(STUDY, site(folder / "cdm.duckdb"), folder / "out", n_jobs=1, database_id="home")
    return folder


@pytest.fixture(scope="module")
def data(home):
    return extract_quietly(STUDY, home / "cdm.duckdb")["history"]


@pytest.fixture(scope="module")
def model(home):
    return rf.load_model(home / "out/results/models" / MODEL)


def test_each_split_learns_its_stand_in_from_its_own_training_rows(data):
    splitter = Splitter(ValidationSettings(repeats=1, folds=3), seed=1)
    is_missing = data.covariates.weight.isna().to_numpy()
    for position, split in enumerate(splitter.splits(data, 5)):
        marked = data.take_rows(slice(None))
        marked.covariates["weight"] = data.covariates.weight * 0 + np.where(split.held_out, 1000, 33)
        splits = splitter.splits(marked, 5)
        for with_ancestors in (False, True):
            splits[position - 1].view(with_ancestors)  # the splits share their views
            assert set(splits[position].view(with_ancestors).covariates.weight[is_missing]) == {33}


def test_a_stand_in_is_no_value_of_a_few_persons():
    values = np.array([61.7, 88.3, 74.9] * 10)
    assert learned_stand_in(values, np.arange(30) % 9, min_persons=5) == 0
    assert learned_stand_in(values, np.arange(30), min_persons=5) == 75


def test_a_value_that_few_persons_share_is_no_rare_covariate(data):
    split = Splitter(ValidationSettings(), seed=1).splits(data, 5)[0]
    assert covariate_support(split, np.arange(500.0)[:, None]) > 300


def test_the_saved_model_keeps_its_unit_and_stand_in_and_learns_the_planted_effect(home, model):
    saved = json.loads((home / "out/results/models" / MODEL).read_text())
    assert saved["measured"] == {"weight": {"unit": "kg", "stand_in": pytest.approx(80, abs=2)}}
    assert model.estimator.coef_[model.file.covariates.index("weight")] == pytest.approx(1 / 14, abs=0.03)


def test_scores_do_not_depend_on_the_unit_or_on_the_other_rows(data, model, tmp_path):
    risks = model.predict(data)
    assert model.score(site(tmp_path / "grams.duckdb", "g", 1000)).risk.to_numpy() == pytest.approx(risks)
    filled_elsewhere = data.with_stand_ins(data.covariates.weight > 100)
    assert model.predict(filled_elsewhere) == pytest.approx(risks)
    never_weighed = np.arange(0, 500, 4)
    assert model.predict(data.take_rows(never_weighed)) == pytest.approx(risks[never_weighed])


def test_a_unit_that_cannot_be_converted_is_refused(data, model):
    other = replace(data, measured={"weight": Measured("mmol/L")})
    with pytest.raises(InputError, match=r"unit kg.* mmol/L"):
        model.predict(other)
    assert "mmol/L" in obstacle_elsewhere(model.file, other)


def test_a_package_validates_the_model_at_a_site_with_another_unit(home, data, model, tmp_path):
    rf.package(STUDY, tmp_path / "package", models=[home / "out/results/models" / MODEL])
    away = site(tmp_path / "grams.duckdb", "g", 1000)
    results = rf.run(tmp_path / "package", away, tmp_path / "out", n_jobs=1, database_id="away")
    (row,) = results["external_validation"].itertuples()
    ranks = pd.Series(model.predict(data)).rank()
    n_cases = data.y.sum()
    auroc = (ranks[data.y == 1].mean() - (n_cases + 1) / 2) / (500 - n_cases)
    assert row.auroc == pytest.approx(auroc, abs=0.005)

    changes = {"datasets.history.covariates.3.window": [-30, -1], "concept_sets.smoking.concepts": [1]}
    with pytest.raises(InputError, match=r"covariates \(weight\), the concept set smoking"):
        shipped_models(rf.load_study(rf.load_study(tmp_path / "package"), changes))


def test_the_report_has_table_1_and_says_what_the_codes_add_to_the_score(home):
    results = rf.load_results(home / "out")
    weight = results["characteristics_by_outcome"].set_index("characteristic").loc["weight"]
    assert weight.standardised_difference > 0.4
    page = (home / "out/report.html").read_text(encoding="utf-8")
    assert f"{weight.cases_mean:.1f} ({weight.cases_sd:.1f})" in page
    assert "What do the codes add to the Charlson index?" in page
    assert "So the codes improve the prediction." in page
    assert "Nothing is imputed" not in page


def test_the_check_says_that_the_cases_are_too_few_for_so_many_covariates(home):
    findings = rf.check(STUDY, home / "cdm.duckdb").table.set_index("item")
    assert findings.finding["Sample size"].startswith("Too few cases")
    assert "18 coefficients" in findings.finding["Sample size"]
    assert findings.finding["Values of history"] == "375 persons have weight, with the unit kg"
