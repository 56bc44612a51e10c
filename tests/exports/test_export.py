import json
import os

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from typer.testing import CliRunner

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cli import app
from ohdsi_rarefeat.core.codes import code_tree, compact
from ohdsi_rarefeat.core.codes.equivalence import lineage
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.core.folders import write_folder
from ohdsi_rarefeat.exports.groups import code_ranges
from ohdsi_rarefeat.exports.plp import population_settings
from ohdsi_rarefeat.plugin import Aggregator
from tests.support.export_cases import design, model_document, write_cdm, write_model

GROUPS = [["ICD10CM:G47 and below", "except ICD10CM:G47.33"], ["ICD10CM:I50.9", "ICD9CM:428.0"]]


@pytest.fixture
def merged(tmp_path):
    """A folder like a merge's."""
    write_model(tmp_path / "merged/models/network.json", model_document(GROUPS))
    return tmp_path / "merged"


@pytest.mark.parametrize("vocabulary", ["ICD9CM", "ICD10CM", "ICD10"])
def test_the_ranges_of_every_heading_hold_just_the_codes_under_it(vocabulary):
    tree = code_tree(vocabulary)
    codes = list({tree.category_of(compact(code)): code for code in tree.listed()}.values())
    bare = np.array(list(map(compact, codes)))
    above = [lineage(vocabulary, code) for code in codes]
    for heading in tree.headings:
        inside = np.zeros(len(codes), dtype=bool)
        for first, last in code_ranges(Item(vocabulary, heading)):
            inside |= (bare >= first) & (bare.astype(f"U{len(last)}") <= last)
        assert inside.tolist() == [heading in each for each in above], heading


def test_a_study_with_censoring_keeps_those_who_leave_and_says_how_plp_differs(tmp_path):
    document = model_document(GROUPS)
    document["design"]["outcome"] = {"event": "outcome", "risk_window_start": 30, "risk_window_end": 1095}
    exported = write_model(tmp_path / "model.json", document).to_plp()
    expected = {
        "riskWindowStart": 30,
        "riskWindowEnd": 1095,
        "minTimeAtRisk": 0,
        "removeSubjectsWithPriorOutcome": True,
    }
    assert expected.items() <= exported.population.items()
    assert b"as non-cases" in exported.files()["notes.txt"]


def test_a_readmission_is_not_its_own_prior_outcome():
    study = rf.load_study(design() | {"outcome": {"event": "entry", "risk_window_end": 30}}, {"cohort.first": "every"})
    settings = population_settings(study)
    assert not settings["removeSubjectsWithPriorOutcome"]
    assert not settings["firstExposureOnly"]


def test_a_recalibration_goes_into_the_coefficients(tmp_path):
    document = model_document(GROUPS) | {"recalibration": {"intercept": 0.5, "slope": 2, "source_id": "away"}}
    exported = write_model(tmp_path / "model.json", document).to_plp()
    assert exported.intercept == -1.5
    assert exported.coefficients.coefficient.tolist() == [2 * each for each in document["fitted"]["features"]]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"record_days": 91}, "`windows` in place of `record_days`"),
        ({"aggregator": "sum", "with_ancestors": True}, "by `union`"),
        ({"aggregator": "squared"}, "neither a sum nor a union"),
    ],
)
def test_what_plp_cannot_express_is_refused_and_nothing_is_written(settings, reason, tmp_path, fresh_registry):
    class Squared(Aggregator):
        """The square of each group's sum."""

        def aggregate(self, X, groups):
            return sparse.csr_array(np.column_stack([X[:, group].sum(axis=1) ** 2 for group in groups]))

    rf.register("squared", Squared)
    write_model(tmp_path / "model.json", model_document(GROUPS, **settings))
    with pytest.raises(InputError, match=reason):
        rf.export(tmp_path / "model.json", "plp", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("to", "more", "reason"),
    [
        ("atlass", {}, "Did you mean 'atlas'"),
        ("atlas", {}, "Pass --cdm"),
        ("covariates", {"only": "netwrok"}, "Did you mean 'network'"),
    ],
)
def test_a_wrong_request_names_the_way_out(merged, to, more, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        rf.export(merged, to, tmp_path / "out", **more)


def test_a_folder_without_results_or_models_is_refused(tmp_path):
    with pytest.raises(InputError, match="neither a run's results nor models"):
        rf.export(tmp_path, "plp", tmp_path / "out")


def test_an_export_spares_edited_files_and_those_that_a_merge_wrote(merged):
    write_folder(merged, {"report.html": b"pooled"}, overwrite=False)
    rf.export(merged, "covariates", merged)
    assert (merged / "report.html").exists()
    (merged / "network/covariates.sql").write_text("-- mine")
    with pytest.raises(InputError, match="edited"):
        rf.export(merged, "covariates", merged)


def test_names_stay_out_of_the_sql_and_the_scripts(tmp_path):
    document = model_document(GROUPS)
    document["codes"][0]["code_name"] = "=1+1\n'); DROP TABLE person; --"
    files = write_model(tmp_path / "model.json", document).to_plp().files()
    assert [name for name, content in files.items() if b"DROP TABLE person" in content] == [
        "coefficients.csv",
        "covariates.csv",
    ]
    assert b"'=1+1 '); DROP" in files["covariates.csv"]


def test_two_exports_share_no_covariate_id(tmp_path):
    models = [write_model(tmp_path / "model.json", model_document(groups)) for groups in (GROUPS, GROUPS[::-1])]
    first, second = (set(model.to_plp().coefficients.covariateId) for model in models)
    assert first.isdisjoint(second)
    assert max(first) < 10**15  # R writes 15 digits


def test_concepts_that_a_model_names_reach_atlas_without_a_database(tmp_path):
    document = model_document([["SNOMED:100001 and below"]], codes="standard")
    document["codes"][0]["concept_id"] = 316139
    write_model(tmp_path / "model.json", document)
    (item,) = json.loads(rf.export(tmp_path / "model.json", "atlas", tmp_path).files["concept_sets/1001.json"])["items"]
    assert (item["concept"]["CONCEPT_ID"], item["includeDescendants"]) == (316139, True)


def test_the_score_command_writes_risks_and_groups_for_the_owner_alone(merged, tmp_path):
    cdm = write_cdm(tmp_path / "cdm.duckdb")
    out = tmp_path / "risks.csv"
    command = ["score", str(merged / "models/network.json"), "--cdm", str(cdm), "--out", str(out)]
    assert "120 rows" in CliRunner().invoke(app, command).output
    scores = pd.read_csv(out)
    assert scores.columns[-1] == "group 2: Name of I50.9; Name of 428.0"
    has_group = scores.filter(like="group").to_numpy()
    assert 0 < has_group.mean() < 1
    effects = model_document(GROUPS)["fitted"]["features"]
    np.testing.assert_allclose(np.log(scores.risk / (1 - scores.risk)), has_group @ effects - 1)
    assert os.name == "nt" or out.stat().st_mode & 0o077 == 0
    assert "--overwrite" in str(CliRunner().invoke(app, command).exception)
    assert ".csv or .parquet" in str(CliRunner().invoke(app, [*command[:-1], "risks.xlsx"]).exception)
