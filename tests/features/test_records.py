"""Records and their labels in `cad_mortality`. Days count from the catheterisation."""

from tests.support.extractions import add_cad_member, code_sets, extract_tiny, outcomes
from tests.support.tiny_cdm import DAY_0, INPATIENT, TinyCdm


def records(cdm, folder, overrides=()):
    cdm.person(99, died=[2000])
    return extract_tiny(cdm, folder, overrides, study="cad_mortality")


def admit(cdm, person, day, discharge, code="ICD10:I10"):
    cdm.event(person, day, code, visit=cdm.visit(person, day, discharge, kind=INPATIENT))


def last_days(data):
    return [(day.date() - DAY_0).days for day in data.rows.index_date]


def test_windows_run_from_the_first_event_of_each_data_set(tmp_path):
    cdm = TinyCdm()
    add_cad_member(cdm, 1)
    for day, discharge, code in [(10, 12, "I10"), (100, 105, "E11.9"), (101, 102, "I10"), (400, 401, "I25.1")]:
        admit(cdm, 1, day, discharge, f"ICD10:{code}")
    for day in (-200, -19, -18):
        cdm.event(1, day, "ATC:C07AB02", table="drug_exposure", visit=1)
    found = records(cdm, tmp_path)
    assert {name: last_days(data) for name, data in found.items()} == {
        "inpatient": [102, 105, 401],
        "ambulatory": [0],
        "pharmacy": [-19, -18],
    }
    assert code_sets(found["inpatient"])[2] == {"ICD10:I25.1", "ICD10:I25", "ICD10:I20-I25", "ICD10:IX"}
    assert code_sets(found["pharmacy"])[0] == {"ATC:C", "ATC:C07", "ATC:C07A", "ATC:C07AB", "ATC:C07AB02"}


# A record's last day, the person's other facts, the label, and the label with require_time_at_risk.
LABELS = [
    (0, {"died": [50]}, None, None),  # a STEMI on day 1 could still rule the person out
    (1, {"died": [91]}, 1, 1),
    (1, {"died": [92]}, 0, 0),
    (10, {"died": [10]}, None, None),
    (10, {"died": [11], "observed": [(0, 10)]}, 1, 1),
    (10, {"observed": [(0, 99)]}, 0, None),
    (10, {"observed": [(0, 100)]}, 0, 0),
    (1910, {}, 0, 0),
    (1911, {"died": [1920]}, None, None),  # the database ends on day 2000
]


def test_labels(tmp_path):
    cdm = TinyCdm()
    for person, (day, facts, *_) in enumerate(LABELS):
        add_cad_member(cdm, person, **facts)
        admit(cdm, person, day - 3, day)
    for column, strict in enumerate([False, True], 2):
        data = records(cdm, tmp_path, {"outcome.require_time_at_risk": strict})["inpatient"]
        assert outcomes(data) == [row[column] for row in LABELS]


def test_a_record_before_the_qualifying_diagnosis_has_no_label(tmp_path):
    cdm = TinyCdm()
    for person, day in enumerate([19, 20]):
        cdm.person(person)
        cdm.event(person, 0, "CPT4:93458", table="procedure_occurrence")
        cdm.event(person, 20, "ICD9CM:414.01")
        admit(cdm, person, day, day)
    assert outcomes(records(cdm, tmp_path)["inpatient"]) == [None, 0]


def test_a_death_between_a_record_and_its_risk_window_leaves_no_label(tmp_path):
    cdm = TinyCdm()
    for day in (39, 40):
        add_cad_member(cdm, day, died=[day])
        admit(cdm, day, 10, 10)
    assert outcomes(records(cdm, tmp_path, {"outcome.risk_window_start": 30})["inpatient"]) == [None, 1]
