"""`compare`: data from no database, through the same fits, gate and report as `run`."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.fitting import fingerprints
from ohdsi_rarefeat.plugin import Selector
from tests.support.coded_tables import coded_dataset, coded_tables

ANALYSES = ["risk_score", "covariates+logistic", "lasso", "lasso+union+logistic", "all+trees"]
EVALUATIONS = ["discrimination", "calibration", "classification", "relative_risk", "shap"]


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    out = tmp_path_factory.mktemp("compared")
    models = {"trees": {"model": "xgboost"}}
    return rf.compare(coded_dataset(), ANALYSES, out, models=models, evaluations=EVALUATIONS, n_jobs=1), out


def held_out(out):
    predictions = pd.read_parquet(out / "private" / "predictions_data.parquet")
    return predictions[predictions.held_out]


def test_each_analysis_is_scored_on_the_held_out_persons(compared):
    results, out = compared
    rows = held_out(out)
    assert set(results.performance.status) == {"ok"}
    for analysis, auroc in zip(results.performance.analysis, results.performance.auroc, strict=True):
        assert auroc == pytest.approx(roc_auc_score(rows.outcome, rows[f"risk:{analysis}"]), abs=0.01)
    groups = results.selected_groups.query("selection == 'risk_score' and points > 0")
    assert "I50" in set(groups.code)


def test_saved_models_predict_on_new_tables_whose_age_is_in_years(compared):
    results, out = compared
    rows = held_out(out)
    assert len(results.models) == len(ANALYSES)
    for name in results.models:
        risks = rf.load_model(out / "results" / "models" / f"{name}.json").predict(coded_dataset())
        np.testing.assert_allclose(risks[rows.index], rows[f"risk:{name.removeprefix('data.')}"], atol=1e-5)


def test_trees_use_an_age_in_years(compared):
    model = rf.load_model(compared[1] / "results" / "models" / "data.all+individual+trees.json")
    data = coded_dataset()
    young, old = (model.predict(replace(data, covariates=data.covariates.assign(age=age))) for age in (45, 85))
    assert old.mean() > 1.5 * young.mean()


def test_the_report_speaks_of_no_cohort_or_database(compared):
    page = (compared[1] / "report.html").read_text()
    text = re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", " ", page)
    assert not re.findall(r"(?i)cohort|database|index date|OMOP|(?-i:\bNone\b)|65\) / 20|--set|stratified by age", text)
    assert "smokes &lt;b&gt;now" in page


def test_no_person_id_leaves(compared):
    results, out = compared
    assert not any(b"P-0" in content for content in [*results.files.values(), (out / "report.html").read_bytes()])


@pytest.mark.filterwarnings("ignore:The models of local")
def test_what_needs_a_database_refuses_a_comparison(compared, tmp_path):
    out = compared[1]
    model = out / "results" / "models" / "data.covariates+logistic.json"
    attempts = [
        lambda: rf.load_study(out / "results"),
        lambda: rf.load_model(model).score("cdm.duckdb"),
        lambda: rf.load_model(model).to_plp(),
        lambda: rf.merge([out / "results_local.zip"], tmp_path / "merged"),
        lambda: rf.package("mci_ad", tmp_path / "package", models=[model]),
    ]
    for attempt in attempts:
        with pytest.raises(InputError, match="`compare`"):
            attempt()


@pytest.mark.parametrize("require_time_at_risk", [True, None], ids=["binary", "censored"])
def test_an_extracted_data_set_gives_the_results_of_a_run(require_time_at_risk, simulated_cdm, tmp_path):
    analyses = [{"model": "logistic"}, {"selection": "prevalence", "model": "logistic"}]
    changes = {"selections": {}, "analyses": analyses, "outcome.require_time_at_risk": require_time_at_risk}
    study = rf.load_study("mci_ad", changes)
    ran = rf.run(study, simulated_cdm, tmp_path / "run", n_jobs=1)
    options = {"evaluations": study.evaluations, "seed": study.seed, "n_jobs": 1}
    results = rf.compare(rf.extract(study, simulated_cdm), analyses, tmp_path / "compare", **options)
    for table in ("performance", "selected_groups", "coefficients", "relative_risk", "splits"):
        assert len(ran[table])
        pd.testing.assert_frame_equal(
            *(each[table].drop(columns=["database_id", "design_hash"]) for each in (results, ran))
        )


def test_a_vocabulary_of_ones_own_without_covariates_and_with_unknown_outcomes(tmp_path):
    codes, outcomes, _ = coded_tables(1500, 0)
    links = pd.DataFrame({"vocabulary": "Local", "code": codes.code.unique()})
    links["parent"] = "family " + links.code.str[:3]
    data = rf.Dataset.from_long(codes, vocabulary="Local", outcomes=outcomes[:1400], parents=links)
    results = rf.compare(data, "risk_score", tmp_path, validation={"repeats": 1, "folds": 2}, n_jobs=1)
    assert "family I50" in set(results.selected_groups.code)
    assert results.splits[["cases", "non_cases"]].to_numpy().sum() == 1400
    assert len(results.cross_validation)


class BackgroundSpy(Selector):
    uses_background = True
    seen = []  # noqa: RUF012

    def select(self, data):
        BackgroundSpy.seen.append(data.background)
        return [0]


def test_a_selector_gets_the_background(tmp_path, fresh_registry):
    rf.register("background_spy", BackgroundSpy)
    data = coded_dataset(400, background=coded_tables(300, 1, prefix="B")[0])
    rf.compare(data, "background_spy+logistic", tmp_path, evaluations=[], n_jobs=1)
    assert (BackgroundSpy.seen[-1] != data.background).nnz == 0


def test_another_background_needs_other_checkpoints():
    backgrounds = [None, *(coded_tables(300, seed, prefix="B")[0] for seed in (1, 1, 2))]
    assert len({fingerprints.of_dataset(coded_dataset(50, background=each)) for each in backgrounds}) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dataset": pd.DataFrame()}, "Dataset.from_long"),
        ({"dataset": rf.Dataset.from_long(coded_tables(20, 0)[0])}, "outcomes="),
        ({"analyses": "a+b+c+d"}, "Cannot read the analysis"),
        ({"analyses": "laso"}, "lasso"),
        ({"analyses": []}, "at least one"),
        ({"validation": {"fold": 3}}, "folds"),
        ({"primary": "tgl"}, "none of the analyses"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, message, tmp_path):
    with pytest.raises(rf.RarefeatError, match=message):
        rf.compare(**{"dataset": coded_dataset(50), "analyses": "lasso"} | arguments, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
