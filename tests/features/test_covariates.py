import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.features.covariates import characteristics
from ohdsi_rarefeat.study.queries import queries
from tests.support.extractions import extract_tiny
from tests.support.tiny_cdm import BLACK, HISPANIC, MALE, TinyCdm


def test_covariates_and_characteristics(tmp_path):
    cdm = TinyCdm()
    cdm.person(1, born=1935, race=BLACK, ethnicity=HISPANIC)
    cdm.person(2, born=1955, gender=MALE)
    for person in (1, 2):
        cdm.event(person, 0, "ICD10CM:G31.84")
    cdm.event(1, -3000, standard=cdm.concept("SNOMED:acute", parents=[cdm.concept("SNOMED:heart failure", 316139)]))
    for day in (-9, -1):
        cdm.event(1, day, "ICD10CM:I63.9")  # by its code, since the vocabulary has nothing under stroke
    cdm.event(2, -1, "ICD10CM:I50.9")  # not by its code, since the vocabulary has heart failure's descendants
    cdm.event(2, 0, "ICD10CM:E11.9")
    found = extract_tiny(cdm, tmp_path)
    assert found["history"].covariates.to_numpy().tolist() == [
        pytest.approx([0.5, 0.25, 0.125, 1, 0, 1, 1, (1 + 2 + 1) / 6, (1 + 2 + 2 + 1) / 9]),
        pytest.approx([-0.5, 0.25, -0.125, 0, 0, 0, 0, 0, 0]),
    ]
    assert characteristics(found.cohort.members).to_numpy().tolist() == [
        ["70-79", "Female", "Yes", "No", "No", "Yes"],
        ["50-59", "Male", "No", "No", "Yes", "No"],
    ]


def test_race_and_ethnicity_include_their_descendants(tmp_path):
    cdm = TinyCdm()
    cdm.person(1, race=cdm.concept("Race:3.02", parents=[cdm.concept("Race:3", BLACK)]))
    cdm.person(
        2,
        race=cdm.concept("Race:2"),
        ethnicity=cdm.concept("Ethnicity:a", parents=[cdm.concept("Ethnicity:H", HISPANIC)]),
    )
    for person in (1, 2):
        cdm.event(person, 0, "ICD10CM:G31.84")
    covariates = extract_tiny(cdm, tmp_path)["history"].covariates
    assert covariates[["white", "black", "hispanic"]].to_numpy().tolist() == [[0, 1, 0], [0, 0, 1]]


def test_a_study_asks_only_for_the_covariates_that_it_names():
    vascular_disease = "43020432"

    def script(*covariates):
        return queries(rf.load_study("mci_ad", {"datasets.history.covariates": covariates}), "duckdb")

    assert vascular_disease in script("cha2ds2_vasc")
    assert str(BLACK) in script("black")
    assert vascular_disease not in script("age", "chads2")
    assert str(BLACK) not in script("age", "chads2")
