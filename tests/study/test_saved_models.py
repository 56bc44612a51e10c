import json
import sys

import numpy as np
import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.evaluation.external import external_pieces
from ohdsi_rarefeat.plugin.fits import FittedSplit
from tests.support.exported_sql import covariates_on_duckdb

ELSEWHERE = {"database_id": "away", "cdm_source_name": "Away", "cdm_holder": ""}


@pytest.fixture(scope="module")
def cdm(simulated_cdm):
    with rf.connect(simulated_cdm) as opened:
        yield opened


@pytest.fixture(scope="module")
def study(cdm):
    """Overlapping groups of common standard concepts, and ancestors."""
    covariates = ["age", "female", "white", "black", "hispanic", "chads2", "cha2ds2_vasc"]
    plain = rf.load_study("mci_ad", {"codes": "standard", "datasets.history.covariates": covariates})
    data = rf.extract(plain, cdm)["history"]
    ids = (data.features.vocabulary + ":" + data.features.code).iloc[np.argsort(-data.X.sum(axis=0))].tolist()
    selections = {
        "given": {"selector": "fixed", "groups": {"a": ids[:6], "b": ids[4:12], "c": ids[12:13]}},
        "above": {"selector": "prevalence", "n_features": 30, "with_ancestors": True},
    }
    analyses = [
        {"model": "logistic"},
        {"selection": "given", "aggregator": ["individual", "sum", "union"], "model": "logistic"},
        {"selection": "given", "aggregator": "sum", "model": "xgboost"},
        {"selection": "above", "model": "logistic"},
    ]
    models = {"xgboost": {"model": "xgboost", "max_rounds": 10, "n_folds": 2, "device": "cpu"}}
    return rf.load_study(plain, {"selections": selections, "analyses": analyses, "models": models})


@pytest.fixture(scope="module")
def data(study, cdm):
    return rf.extract(study, cdm)["history"]


@pytest.fixture(scope="module")
def out(tmp_path_factory, study, cdm):
    folder = tmp_path_factory.mktemp("run")
    rf.run(study, cdm, folder, database_id="home", n_jobs=1)
    return folder


def path_of(out, analysis="given+sum+logistic"):
    return out / f"results/models/history.{analysis}.json"


def test_every_reloaded_model_gives_the_runs_own_validation_risks(out, data):
    kept = pd.read_parquet(out / "private/predictions_history.parquet")
    analyses = [column.removeprefix("risk:") for column in kept if column.startswith("risk:")]
    assert len(analyses) == 6
    shuffled = data.take_columns(np.random.default_rng(0).permutation(data.X.shape[1]))
    for analysis in analyses:
        risks = rf.load_model(path_of(out, analysis)).predict(shuffled)
        np.testing.assert_allclose(risks[kept.held_out], kept[f"risk:{analysis}"][kept.held_out], rtol=1e-5)


def test_new_patients_are_scored_from_a_database_without_any_follow_up(out, cdm):
    kept = pd.read_parquet(out / "private/predictions_history.parquet")
    scored = rf.load_model(path_of(out)).score(cdm)
    assert set(scored.person_id) > set(kept.person_id)
    both = kept[kept.held_out].merge(scored, on=["person_id", "index_date"])
    np.testing.assert_allclose(both.risk, kept["risk:given+sum+logistic"].dropna(), rtol=1e-5)


def validated_elsewhere(model, data, held_out):
    fitted = FittedSplit("history", Split.of(data, held_out, min_cell_count=5))
    return {table.name: rows for table, rows in external_pieces({"m": model}, fitted, ELSEWHERE, {})}


def test_a_missing_code_counts_as_absent_and_is_reported(out, data):
    model = rf.load_model(path_of(out))
    gone = model.codes.code.iloc[[*model.groups[2], model.groups[0][0]]]
    stays = ~data.features.code.isin(gone).to_numpy()
    without = data.take_columns(stays)
    zeroed = rf.Dataset((data.X * stays).tocsr(), data.rows, data.covariates, data.hierarchy)
    np.testing.assert_array_equal(model.predict(without), model.predict(zeroed))
    assert set(model.missing_codes(without).code) == set(gone)
    tables = validated_elsewhere(model, without, np.arange(len(data.y)) % 2 == 0)
    assert set(tables["missing_features"].code) == set(gone)
    assert [tables["external_validation"][0][key] for key in ("n_codes", "n_missing_codes", "n_empty_features")] == [
        13,
        2,
        1,
    ]
    with pytest.warns(RarefeatWarning, match="covariates alone"):
        model.predict(data.take_columns(~data.features.code.isin(model.codes.code).to_numpy()))


def test_external_validation_shares_nothing_where_a_part_of_the_split_is_small(out, data):
    held_out = data.y == 0
    held_out[::2], held_out[np.flatnonzero(data.y)[:3]] = False, True
    tables = validated_elsewhere(rf.load_model(path_of(out)), data, held_out)
    assert [(table, rows[0]["status"]) for table, rows in tables.items()] == [("external_validation", "withheld")]


def test_data_of_other_windows_is_refused(out, study, cdm):
    other = rf.extract(rf.load_study(study, {"datasets.history.windows": [[-30, -1]]}), cdm)["history"]
    with pytest.raises(InputError, match="other windows"):
        rf.load_model(path_of(out)).predict(other)


def edited(out, tmp_path, change, analysis="given+sum+logistic"):
    content = json.loads(path_of(out, analysis).read_text())
    change(content)
    (tmp_path / "model.json").write_text(json.dumps(content))
    return tmp_path / "model.json"


def test_a_runs_zip_is_exported_without_what_is_not_linear(out, tmp_path):
    made = rf.export(out / "results_home.zip", "plp", tmp_path / "plp")
    assert len(made.names) == 5
    assert "not a linear model" in made.skipped["history.given+sum+xgboost"]
    assert all((tmp_path / "plp" / name / "cohorts/1.json").is_file() for name in made.names)


def test_a_runs_groups_mark_the_same_persons_as_covariates(out, data, simulated_cdm, tmp_path):
    assert rf.export(out, "covariates", tmp_path, only="given").names == ["history.given"]
    model = rf.load_model(path_of(out, "given+union+logistic"))
    ours = model.inputs.features(model.code_matrix(data)).toarray()
    assert ours.any(axis=0).all()
    np.testing.assert_array_equal(covariates_on_duckdb(tmp_path / "history.given", simulated_cdm, data.rows), ours)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: m.update(format_version=3), "newer format"),
        (lambda m: m.update(model="this"), "No model named 'this'"),
        (lambda m: m.update(model="os.system"), "model: 'os.system' is not allowed"),
        (lambda m: m.update(model="grf"), "has no from_json"),
        (lambda m: m.update(aggregator="this"), "No aggregator named"),
        (lambda m: m.update(database_id="../up"), "database_id"),
        (lambda m: m["groups"].append([99]), "groups do not fit"),
        (lambda m: m["groups"].append([0]), "cannot be scored"),
        (lambda m: m["codes"].append(m["codes"][0]), "a code twice"),
        (lambda m: m["covariates"].pop(), "cannot be scored"),
        (lambda m: m["fitted"].update(intercept=float("nan")), "damaged"),
        (lambda m: m["design"]["cohort"].update(entry={"atlas": "cohort.json"}), "give keys and values"),
    ],
)
def test_a_wrong_model_file_is_refused_by_name(out, tmp_path, change, reason):
    with pytest.raises(InputError, match=rf"(?s)model\.json .*{reason}"):
        rf.load_model(edited(out, tmp_path, change))
    assert "this" not in sys.modules


def test_a_model_that_claims_a_huge_width_is_refused(out, tmp_path):
    with pytest.raises(InputError, match="damaged"):
        rf.load_model(edited(out, tmp_path, lambda m: m["fitted"].update(n_features=10**12), "given+sum+xgboost"))


@pytest.mark.parametrize("content", [b"", b"\x80\x04pickle", b"[" * 100_000, b"[]"], ids=len)
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(InputError, match="is not a saved model"):
        rf.load_model(tmp_path / "model.json")


def test_a_model_of_records_scores_each_record(tmp_path, cdm):
    changes = {"selections": {"top": {"selector": "prevalence", "n_features": 10}}, "evaluations": []}
    changes |= {"analyses": [{"selection": "top", "model": "logistic"}]}
    changes |= {"datasets": {"drugs": {"blocks": ["atc"], "record_days": 182, "with_ancestors": True}}}
    rf.run(rf.load_study("cad_mortality", changes), cdm, tmp_path, n_jobs=1)
    kept = pd.read_parquet(tmp_path / "private/predictions_drugs.parquet").dropna()
    scored = rf.load_model(tmp_path / "results/models/drugs.top+individual+logistic.json").score(cdm)
    assert len(kept) > 100
    np.testing.assert_allclose(kept.merge(scored).risk, kept["risk:top+individual+logistic"], rtol=1e-5)
