import numpy as np
import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.simulate.habits import habits
from tests.support.atlas import changed


def has_any(data, members):
    columns = [key in members for key in zip(data.features.vocabulary, data.features.code, strict=True)]
    return data.X @ np.array(columns, float) > 0


@pytest.mark.parametrize(("study", "share"), [("mci_ad", 1 / 3), ("cad_mortality", 1 / 4)])
def test_each_cohort_has_its_share_of_the_persons(extractions, study, share):
    assert len(extractions[study].cohort.members) / 30_000 == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("study", ["mci_ad", "cad_mortality"])
def test_someone_fails_each_rule_that_a_valid_cdm_can_fail(extractions, study):
    steps = extractions[study].cohort.attrition[1:]
    assert list(steps.description[steps.removed < 20]) == ["Year of birth recorded"]


@pytest.mark.parametrize(
    ("study", "name", "rate"),
    [
        ("mci_ad", "history", 0.05),
        ("cad_mortality", "inpatient", 0.06),
        ("cad_mortality", "ambulatory", 0.02),
        ("cad_mortality", "pharmacy", 0.01),
    ],
)
def test_outcomes_are_about_as_rare_as_in_the_papers(extractions, study, name, rate):
    assert extractions[study][name].rows.outcome.mean() == pytest.approx(rate, rel=0.35)


def test_each_planted_group_raises_the_risk(extractions, simulation):
    for group in simulation[1].groups:
        data = extractions[group.study]["history" if group.study == "mci_ad" else "inpatient"]
        carriers = has_any(data, set(group.members))
        assert np.nanmean(data.y[carriers]) > 1.7 * np.nanmean(data.y[~carriers]), group.name


@pytest.mark.parametrize("name", ["ambulatory", "pharmacy"])
def test_deaths_depend_on_codes_outside_hospital_too(extractions, simulation, name):
    data = extractions["cad_mortality"][name]
    carriers = has_any(data, simulation[1].codes("cad_mortality"))
    assert np.nanmean(data.y[carriers]) > 2 * np.nanmean(data.y[~carriers])


def test_the_table_of_planted_groups_is_the_returned_truth(ask, simulation):
    assert set(ask("SELECT vocabulary, code FROM planted_groups WHERE study = 'mci_ad'")) == simulation[1].codes(
        "mci_ad"
    )


def test_the_risk_scores_vary(extractions):
    assert extractions["mci_ad"]["history"].covariates[["chads2", "cha2ds2_vasc"]].nunique().min() >= 6


def test_comorbidities_occur_together(extractions):
    data = extractions["mci_ad"]["history"]
    retina, nerves = (has_any(data, {("ICD9CM", code)}) for code in ("362.01", "357.2"))
    assert retina[nerves].mean() > 5 * retina.mean()


@pytest.mark.parametrize(
    ("study", "plainer"),
    [
        ("mci_ad", "DELETE FROM observation WHERE value_as_concept_id > 0"),
        (
            "cad_mortality",
            """DELETE FROM observation WHERE value_as_concept_id > 0;
            DELETE FROM procedure_occurrence WHERE procedure_concept_id = 4306317;
            UPDATE procedure_occurrence SET procedure_concept_id = concept_id, procedure_source_concept_id = concept_id
            FROM concept WHERE procedure_concept_id = 4142645 AND concept_code = '93454'""",
        ),
    ],
    ids=["mci_ad", "cad_mortality"],
)
def test_history_forms_and_bare_standard_concepts_change_no_cohort(simulated_cdm, tmp_path, study, plainer):
    def members(path):
        with rf.connect(path) as cdm:
            return rf.extract(study, cdm).cohort.members

    pd.testing.assert_frame_equal(
        members(simulated_cdm), members(changed(simulated_cdm, tmp_path / "plain.duckdb", plainer))
    )


def test_standard_features_keep_to_the_clinical_hierarchies(simulated_cdm):
    study = rf.load_study("mci_ad", {"codes": "standard", "datasets.history.blocks": ["diagnoses", "drugs"]})
    with rf.connect(simulated_cdm) as cdm:
        vocabularies = set(rf.extract(study, cdm)["history"].hierarchy.nodes.vocabulary)
    assert {"SNOMED", "RxNorm"} <= vocabularies
    assert vocabularies.isdisjoint({"MedDRA", "SPL"})


def test_a_read_code_hangs_under_its_standard_concept(extractions):
    hierarchy = extractions["mci_ad"]["history"].hierarchy
    read = np.flatnonzero(hierarchy.nodes.vocabulary == "Read")
    above = hierarchy.parents[read]
    assert len(read) > 20 and above.sum(axis=1).min() == 1
    assert set(hierarchy.nodes.vocabulary.iloc[above.tocoo().col]) == {"SNOMED"}


def test_sites_favour_different_codes():
    first, second = (
        np.bincount(habits(site).hospital.draw_first(np.random.default_rng(0), 200_000))[:100] for site in (0, 1)
    )
    assert 0.4 < np.log(first / second).std() < 0.8


def test_inpatient_prevalences_are_as_skewed_as_albertas(extractions, third_party_data):
    alberta = pd.read_csv(third_party_data / "alberta_prevalence" / "prevalence.csv")
    data = extractions["cad_mortality"]["inpatient"]
    leaves = data.X.mean(axis=0)[data.hierarchy.parents.sum(axis=0) == 0]
    ranks = [-10, -30, -100, -300, -1000]
    ratios = np.sort(leaves)[ranks] / np.sort(alberta.prevalence[alberta.is_leaf].dropna())[ranks]
    assert ratios.min() > 0.5 and ratios.max() < 2
