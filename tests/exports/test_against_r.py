"""Holds rarefeat and its exports to what OHDSI's R packages answered, without R."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import ohdsi_rarefeat as rf
from tests.support.atlas import run_as_atlas
from tests.support.export_cases import CASES, FOR_ATLAS, digest_of_cohorts, model_document, write_cdm, write_model
from tests.support.exported_sql import covariates_on_duckdb, covariates_on_postgres
from tests.support.tiny_cdm import DAY_0

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    return write_cdm(tmp_path_factory.mktemp("exports") / "cdm.duckdb")


@pytest.fixture(scope="module")
def answers(oracle):
    return oracle("ohdsi_tools")


def model_and_data(case, cdm, folder):
    model = write_model(folder / "models" / f"{case}.json", model_document(**CASES[case]))
    return model, rf.extract(model.file.design, cdm)["history"]


def members(model, data):
    """The persons of each group."""
    has_code = model.code_matrix(data).toarray() > 0
    return [data.rows.person_id[has_code[:, group].any(axis=1)].tolist() for group in model.groups]


def risks_from(values, folder):
    """What predictGlm computes."""
    intercept = (folder / "createModel.R").read_text().split("intercept = ")[1].split(",")[0]
    return expit(values @ pd.read_csv(folder / "coefficients.csv").coefficient.to_numpy() + float(intercept))


@pytest.mark.parametrize("case", CASES)
def test_plp_and_feature_extraction_gave_what_we_and_the_exported_sql_give(case, cdm, answers, tmp_path):
    model, data = model_and_data(case, cdm, tmp_path)
    theirs = answers["plp"][case]
    assert data.rows.person_id.tolist() == theirs["persons"]
    assert data.rows.person_id[data.y == 1].tolist() == theirs["cases"]
    risks = model.predict(data)
    np.testing.assert_allclose(risks, theirs["risks"], atol=1e-6)
    assert roc_auc_score(data.y, risks) == pytest.approx(theirs["auroc"])
    assert [each for each in members(model, data) if each] == answers["feature_extraction"].get(case, [])

    exported = model.to_plp()
    assert exported.population.items() <= theirs["population"].items()
    exported.write(tmp_path / "plp")
    values = covariates_on_duckdb(tmp_path / "plp", cdm, data.rows)
    np.testing.assert_allclose(risks_from(values, tmp_path / "plp"), theirs["risks"], atol=1e-6)


def test_a_model_of_icd9_codes_is_exported_with_their_icd10_equivalents(cdm, tmp_path):
    groups = [["ICD9CM:327.4 and below"], ["ICD9CM:428.0"]]
    home = dict.fromkeys(["ICD9CM", "Read", "SNOMED"], 1)
    model = write_model(tmp_path / "model.json", model_document(groups, home=home))
    data = rf.extract(model.file.design, cdm)["history"]
    assert (model.code_matrix(data).sum(axis=0) > model.untranslated_matrix(data).sum(axis=0)).all()
    model.to_plp().write(tmp_path / "plp")
    values = covariates_on_duckdb(tmp_path / "plp", cdm, data.rows)
    np.testing.assert_allclose(risks_from(values, tmp_path / "plp"), model.predict(data))


def test_the_exported_sql_gives_the_same_on_postgres(cdm, postgres, answers, tmp_path):
    model = write_model(tmp_path / "model.json", model_document(**CASES["ancestors"]))
    model.to_plp().write(tmp_path / "plp")
    theirs = answers["plp"]["ancestors"]
    rows = pd.DataFrame({"person_id": theirs["persons"], "index_date": pd.Timestamp(DAY_0)})
    values = covariates_on_postgres(tmp_path / "plp", postgres, postgres.copy(cdm), rows)
    np.testing.assert_allclose(risks_from(values, tmp_path / "plp"), theirs["risks"], atol=1e-6)


@pytest.fixture(scope="module")
def mapped_cdm(tmp_path_factory):
    return write_cdm(tmp_path_factory.mktemp("exports") / "mapped.duckdb", with_bare_values=False)


@pytest.mark.parametrize("case", FOR_ATLAS)
def test_circe_marked_our_persons_from_the_definitions_that_we_write(case, mapped_cdm, answers, tmp_path):
    model, data = model_and_data(case, mapped_cdm, tmp_path)
    assert members(model, data) == answers["circe"][case]
    made = rf.export(tmp_path, "atlas", tmp_path / "atlas", cdm=mapped_cdm)
    assert digest_of_cohorts(made.files) == answers["definitions"][case], "run tests.oracles.ohdsi_tools again"


def test_the_exported_cohort_sql_finds_the_same_days(mapped_cdm, answers, tmp_path):
    write_model(tmp_path / "models/model.json", model_document(**CASES["standard_union"]))
    made = rf.export(tmp_path, "atlas", tmp_path / "atlas", cdm=mapped_cdm)
    index_day = (DAY_0 - date(1970, 1, 1)).days
    days = run_as_atlas(made.files["sql/sql_server/1001.sql"].decode(), mapped_cdm)
    found = {person for person, day in days if -365 <= day - index_day <= -1}
    assert sorted(found & set(answers["plp"]["standard_union"]["persons"])) == answers["circe"]["standard_union"][0]
    items = json.loads(made.files["concept_sets/1001.json"])["items"]
    listed = [(each["concept"]["CONCEPT_CODE"], each["includeDescendants"], each["isExcluded"]) for each in items]
    assert listed == [("200001", True, False), ("200003", False, True)]
