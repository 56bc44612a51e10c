"""A study's own covariates, the blocks of observations and measurements, and excluded concept sets."""

import numpy as np
import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import DatabaseError, InputError
from ohdsi_rarefeat.features.covariates.units import converted
from ohdsi_rarefeat.study.queries import queries
from tests.support.covariate_reference import (
    COVARIATES,
    MMOL_PER_L,
    STUDY,
    MeasuredCdm,
    expected_covariates,
    generated,
    study_with,
)
from tests.support.extractions import code_sets, extract_quietly

WEIGHT = {"name": "weight", "measurement": "weight", "window": [-365, -1]}
ROWS = {
    "persons": {},
    "records of 30 days": {"datasets.history.record_days": 30},
    "repeated entries": {"cohort.entry": "smoking", "cohort.first": "every"},
}


@pytest.fixture(scope="module", params=ROWS)
def site(request, tmp_path_factory):
    cdm, facts = generated(seed=len(request.param), n_persons=120)
    path = cdm.write(tmp_path_factory.mktemp("covariates") / "cdm.duckdb")
    study = rf.load_study(study_with(*COVARIATES), ROWS[request.param])
    return study, path, facts, extract_quietly(study, path)["history"]


def test_duckdb_equals_the_reference(site):
    *_, facts, data = site
    rows = zip(data.rows.person_id, data.rows.index_date.dt.date, strict=True)
    expected = pd.DataFrame([expected_covariates(facts[person], now) for person, now in rows]).astype("float64")
    assert (expected.nunique() > 1).all()
    pd.testing.assert_frame_equal(data.covariates, expected, rtol=1e-10)


def test_postgres_equals_duckdb(site, postgres):
    study, path, _, data = site
    schema = postgres.copy(path)
    study = rf.load_study(study, {"datasets.history.covariates.5.event.table": f"{schema}.cohort"})
    on_server = extract_quietly(study, postgres.url, cdm_schema=schema)["history"]
    pd.testing.assert_frame_equal(on_server.covariates, data.covariates, check_exact=True)
    assert on_server.measured["weight"].unit == data.measured["weight"].unit == "kg"


def test_the_queries_can_be_printed_without_a_database():
    script = queries(study_with(*COVARIATES), "sql server")
    assert all(column in script for column in ("value_as_number", "visit_start_date", "cohort_start_date"))


@pytest.fixture
def cdm():
    cdm = MeasuredCdm()
    for person in (1, 2, 3):
        cdm.enter(person)
    return cdm


def history(cdm, folder, study):
    return extract_quietly(study, cdm.write(folder / f"{len(list(folder.iterdir()))}.duckdb"))["history"]


def test_without_a_unit_the_commonest_is_used_and_values_outside_the_window_have_no_say(cdm, tmp_path):
    cdm.measure(1, -5, 70_000, 0, "g")
    cdm.measure(2, -5, 80_000, 0, "g")
    cdm.measure(3, -5, 90)
    cdm.measure(3, -400, 5, MMOL_PER_L)
    data = history(cdm, tmp_path, study_with(WEIGHT, WEIGHT | {"name": "older", "window": [-500, -450]}))
    assert data.covariates.weight.tolist() == [70_000, 80_000, 90_000]
    assert data.covariates.older_missing.tolist() == [1, 1, 1]
    assert [each.unit for each in data.measured.values()] == ["g", ""]


@pytest.mark.parametrize(
    ("unit", "text", "named", "key"),
    [
        (MMOL_PER_L, "kg", "mmol/L", "mmol/L"),
        (0, None, "no unit", "none"),
        (77, None, "concept 77", "concept 77"),
        (0, "ask Ward 9", "an unmapped unit_source_value", "ask Ward 9"),
    ],
)
def test_an_uncertain_unit_is_refused_by_name_or_skipped_or_given_a_factor(cdm, tmp_path, unit, text, named, key):
    cdm.measure(1, -9, 70)
    cdm.measure(2, -9, 80)
    cdm.measure(2, -5, 9, unit, text)
    with pytest.raises(DatabaseError, match=f"weight has values in {named}.* to kg") as refusal:
        history(cdm, tmp_path, study_with(WEIGHT))
    assert "Ward" not in str(refusal.value)
    skipping = WEIGHT | {"name": "skipping", "unit": "kg", "other_units": "skip"}
    scaling = WEIGHT | {"name": "scaling", "unit": "kg", "unit_factors": {key: 10}}
    values = history(cdm, tmp_path, study_with(skipping, scaling)).covariates
    assert values[["skipping", "scaling"]][:2].to_numpy().tolist() == [[70, 70], [80, 90]]


@pytest.mark.parametrize(
    ("value", "unit", "target", "expected"),
    [
        (98.6, "[degF]", "Cel", 37),
        (-40, "Cel", "[degF]", -40),
        (6, "[ft_i]", "cm", 182.88),
        (250, "10*3/uL", "10*9/L", 250),
        (4500, "/mm3", "10*3/uL", 4.5),
        (13.5, "g/dL", "g/l", 135),
        (1, "ng/mL", "ug/L", 1),
        (48, "mmol/mol", "%", None),
        (5, "mmol/L", "meq/L", None),
        (5, "U/L", "[iU]/L", None),
        (5, "mg/g", "mg/mmol", None),
    ],
)
def test_conversions(value, unit, target, expected):
    found = converted(np.array([value], dtype=float), unit, target)
    assert found is None if expected is None else found.tolist() == [expected]


def test_visit_count_needs_the_visit_table(cdm, tmp_path):
    del cdm.tables["visit_occurrence"]
    with pytest.raises(DatabaseError, match="visit_count needs the table visit_occurrence"):
        history(cdm, tmp_path, study_with("visit_count"))


def test_the_blocks_of_observations_and_measurements_hold_values_but_no_diagnoses(cdm, tmp_path):
    positive = cdm.concept("SNOMED:positive")
    cdm.observe(1, -5, "LOINC:test", positive, "LOINC:test", table="measurement")
    cdm.event(2, -5, standard="SNOMED:lives alone", table="observation")
    cdm.event(3, -5, "ICD10CM:Z95.1", table="observation")
    data = history(cdm, tmp_path, study_with(blocks=["observations", "measurements"]))
    assert code_sets(data) == [{"LOINC:test", f"LOINC:test={positive}"}, {"SNOMED:lives alone"}, set()]
    assert data.features.block.tolist() == ["measurements", "measurements", "observations"]


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("source", [{"ICD10CM:I10"}, set(), {"SNOMED:scan"}]),
        ("standard", [{"SNOMED:hypertension"}, {"SNOMED:kidney"}, {"SNOMED:scan"}]),
    ],
)
def test_an_excluded_set_gives_no_feature_but_may_be_a_covariate(cdm, tmp_path, codes, expected):
    diabetes = cdm.concept("SNOMED:diabetes")
    cdm.event(1, -5, "ICD10CM:I10", standard="SNOMED:hypertension")
    cdm.event(1, -5, value="E10.9")
    cdm.event(1, -5, value="82947", standard="SNOMED:scan", table="procedure_occurrence")
    for standard in (diabetes, "SNOMED:kidney"):  # one code that maps to two concepts
        cdm.event(2, -5, "ICD10CM:E11.22", standard=standard)
    cdm.event(3, -5, value="70450", standard="SNOMED:scan", table="procedure_occurrence")
    study = study_with(
        {"name": "diabetic", "event": "diabetes"}, blocks=["diagnoses", "procedures"], exclude=["diabetes"]
    )
    excluded = {"concepts": [diabetes], "codes": {"ICD10CM": ["E10"], "CPT4": ["82947"]}}
    data = history(
        cdm, tmp_path, study | {"codes": codes, "concept_sets": STUDY["concept_sets"] | {"diabetes": excluded}}
    )
    assert code_sets(data) == expected
    assert data.covariates.diabetic.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("charleson", "'charlson'"),
        ({"name": "smoker", "event": "smokng"}, "no concept set named 'smokng'"),
        ({"name": "smoker", "event": "smoking", "window": [-30, 1]}, "'smoker' reaches into the risk window"),
        ({"name": "smoker", "event": "smoking", "window": [-1, -30]}, "first day, last day"),
        ({"name": "smoker", "event": "smoking", "windw": [-30, -1]}, "window"),
        ({"name": "female", "event": "smoking"}, "Choose another name"),
        ({"name": "weight_missing", "event": "smoking"}, "Choose another name"),
        ({"name": "weight", "event": "smoking"}, "twice"),
        ({"name": "dead", "measurement": "death"}, "Name a concept set"),
        ({"name": "pills", "measurement": "drug"}, "has no values"),
        ({"name": "heavy", "measurement": "weight", "plausible": [1, 2]}, "need a unit"),
        ({"age_bands": [65, 90]}, "after 89"),
        ({"age_bands": [65, 50]}, "from the youngest"),
    ],
)
def test_a_bad_covariate_is_refused(entry, message):
    sets = STUDY["concept_sets"] | {"drug": {"domain": "drug", "concepts": [1]}}
    with pytest.raises(InputError, match=message):
        rf.load_study(study_with(WEIGHT, entry) | {"concept_sets": sets})
