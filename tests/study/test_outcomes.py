"""Several outcomes in one run give what a run of each alone would."""

import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.design.files import as_yaml, parse_study
from ohdsi_rarefeat.results.outcomes import of_outcome
from ohdsi_rarefeat.study.outcomes import extract_outcomes
from tests.support.follow_up import HORIZON, as_cdm, followed

SETS = {"asthma": "J45", "hf": "I50", "diabetes": "E11"}
STUDY = {
    "source_vocabularies": ["ICD10CM"],
    "concept_sets": {name: {"codes": {"ICD10CM": [code]}} for name, code in SETS.items()},
    "cohort": {"entry": "asthma"},
    "outcomes": {
        "hf": {"event": "hf", "risk_window_end": HORIZON},
        "early_death": {"event": "death", "risk_window_end": 300, "min_time_at_risk": 5},
    },
    "datasets": {"history": {"covariates": ["age"]}},
    "analyses": [{"selection": "lasso"}],
}


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    return as_cdm(followed(2500, seed=1), tmp_path_factory.mktemp("outcomes") / "cdm.duckdb")


@pytest.fixture(scope="module")
def out(cdm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    rf.run(STUDY, cdm, folder, database_id="a", n_jobs=1)
    return folder


def test_each_outcome_gets_the_data_of_a_study_of_its_own(cdm):
    study = rf.load_study(STUDY, {"outcomes.diabetes": {"event": "diabetes", "risk_window_end": 100}})
    with rf.connect(cdm) as database:
        together = extract_outcomes(study, database)
    assert len({len(each["history"].rows) for each in together.values()}) == 3
    for name, extraction in together.items():
        alone = rf.extract(study.for_outcome(name), cdm)
        pd.testing.assert_frame_equal(extraction.cohort.attrition, alone.cohort.attrition)
        pd.testing.assert_frame_equal(extraction["history"].rows, alone["history"].rows)
        pd.testing.assert_frame_equal(extraction["history"].features, alone["history"].features)
        assert (extraction["history"].X != alone["history"].X).nnz == 0


def test_one_sample_serves_every_outcome(cdm):
    with rf.connect(cdm) as database:
        hf, death = extract_outcomes(rf.load_study(STUDY, {"cohort.sample": 500}), database).values()
    assert set(death["history"].rows.person_id) <= set(hf["history"].rows.person_id)
    assert hf.cohort.attrition.persons.iloc[-1] == len(hf["history"].rows) == 500


def test_the_results_hold_each_outcome_under_its_key(out, cdm, tmp_path):
    results = rf.load_results(out / "results_a.zip")
    assert results.performance[["outcome", "status"]].to_numpy().tolist() == [["hf", "ok"], ["early_death", "ok"]]
    alone = rf.run(rf.load_study(STUDY).for_outcome("early_death"), cdm, tmp_path, database_id="a", n_jobs=1)
    part = of_outcome(results, "early_death")
    for name in ("study.csv", "performance.csv", "selected_groups.csv", "study.yaml", "models/history.lasso.json"):
        assert part.files[name] == alone.files[name]
    assert rf.load_model(out / "results/models/hf.history.lasso.json").file.design.outcome.event == "hf"


def test_no_exact_count_lets_one_outcomes_cohort_be_taken_from_anothers(out):
    results = rf.load_results(out)
    counts = pd.concat([results.attrition.persons, results.attrition.removed, results.cohort_characteristics.persons])
    assert (counts.dropna() % 5 == 0).all()


def test_the_first_page_leads_to_a_report_on_each(out):
    page = (out / "report.html").read_text()
    for name in STUDY["outcomes"]:
        assert f'href="outcomes/{name}/report.html"' in page
        assert f"study: {name}" in (out / "outcomes" / name / "report.html").read_text()


def test_a_merge_pools_each_outcome_on_its_own(out, tmp_path):
    other = as_cdm(followed(2000, seed=2), tmp_path / "cdm.duckdb")
    rf.run(STUDY, other, tmp_path / "b", database_id="b", n_jobs=1)
    merged = rf.merge([out, tmp_path / "b"], tmp_path / "merged")
    pooled = merged.pooled_performance.query("measure == 'auroc'").set_index("outcome")
    assert pooled.n_sites.to_dict() == {"hf": 2, "early_death": 2}
    at_sites = pd.concat([rf.load_results(each).performance for each in (out, tmp_path / "b")]).groupby("outcome").auroc
    assert pooled.estimate.sort_index().between(at_sites.min() - 0.001, at_sites.max() + 0.001).all()
    assert (tmp_path / "merged/hf/report.html").is_file()


def test_a_package_takes_the_models_of_its_own_outcome(out, tmp_path):
    rf.package(rf.load_study(STUDY).for_outcome("early_death"), tmp_path, models=out)
    models = [rf.load_model(path) for path in (tmp_path / "models").glob("*.json")]
    assert [model.file.design.outcome.event for model in models] == ["death"]


def test_an_outcome_that_everyone_already_had_fails_alone(cdm, tmp_path):
    sets = {"concept_sets.wheeze": STUDY["concept_sets"]["asthma"], "analyses": []}
    study = rf.load_study(STUDY, sets | {"outcomes.hf.event": "wheeze"})
    with pytest.warns(RarefeatWarning, match="The outcome hf was not studied"):
        results = rf.run(study, cdm, tmp_path)
    assert results.study.status.tolist() == ["failed", "complete"]


def test_check_names_the_outcome_where_they_differ(cdm):
    items = rf.check(STUDY, cdm).table.item.tolist()
    assert items.count("Database") == 1
    assert {"Cases (hf)", "Cases (early_death)"} <= set(items)


def test_a_package_states_every_outcome(tmp_path):
    study = rf.package(STUDY, tmp_path)
    assert parse_study(as_yaml(study).encode(), "A copy").design_hash == study.design_hash
    assert len(pd.read_csv(tmp_path / "inst/Cohorts.csv")) == 4
    model = pd.read_csv(tmp_path / "inst/resultsDataModelSpecification.csv")
    assert model.query("table_name == 'performance'").column_name.iloc[0] == "outcome"
    protocol = (tmp_path / "documents/protocol.md").read_text()
    assert "A record of hf on days 1 to 1000" in protocol
    assert "A record of death on days 1 to 300" in protocol


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outcome": {"event": "hf", "risk_window_end": 9}}, "either outcome or outcomes"),
        ({"outcomes.hf.require_time_at_risk": True}, "needs censoring"),
        ({"outcomes.early_death.event": "stroke"}, "no concept set named 'stroke'"),
        ({"outcomes.HF": {"event": "hf", "risk_window_end": 9}}, "letter case"),
    ],
)
def test_a_wrong_list_of_outcomes_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        rf.load_study(STUDY, changes)


def test_extract_asks_for_one_outcome(cdm):
    with pytest.raises(InputError, match=r"for_outcome\('hf'\)"):
        rf.extract(STUDY, cdm)
