"""Visits, end dates, repeated entries, counted criteria and samples, on hand-written charts."""

import numpy as np
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError
from tests.support.atlas import definition
from tests.support.extractions import code_sets, extract_quietly, extract_tiny, outcomes, removals
from tests.support.studies import READMISSION
from tests.support.tiny_cdm import DAY_0, INPATIENT, MALE, TinyCdm


def admitted(stays_by_person):
    cdm = TinyCdm()
    for person, stays in stays_by_person.items():
        cdm.person(person)
        for start, end in stays:
            cdm.visit(person, start, end, kind=INPATIENT)
    return cdm


def entries(extraction):
    rows = extraction["history"].rows
    return [(person, (day.date() - DAY_0).days) for person, day in zip(rows.person_id, rows.index_date, strict=True)]


def test_each_discharge_has_its_own_codes_and_outcome(tmp_path):
    cdm = admitted({1: [(0, 5), (0, 5), (35, 40), (71, 70)], 2: [(1990, 2000)], 3: [(0, 1), (1990, 2000)]})
    cdm.visit(1, 80)  # as an outpatient
    cdm.event(1, 36, "ICD10CM:M10.9")
    found = extract_tiny(cdm, tmp_path, study=READMISSION)
    assert entries(found) == [(1, 5), (1, 40), (1, 71), (3, 1)]
    assert outcomes(found["history"]) == [1, 0, 0, 0]
    assert code_sets(found["history"]) == [set(), {"ICD10CM:M10.9"}, {"ICD10CM:M10.9"}, set()]
    assert found.cohort.attrition.persons.tolist() == [3, 3, 3, 3, 2]
    assert found.cohort.attrition.description[0] == "The end of a record of stay"


def test_occurrences_are_counted_in_days_across_tables(tmp_path):
    cdm = admitted({person: [(0, 0)] for person in range(1, 6)})
    for person, days in {1: (-9, -8), 2: (-9, -9), 3: (-9, 1), 4: (-9, -8, -7)}.items():
        for day, table in zip(days, ["condition_occurrence", "observation", "observation"], strict=False):
            cdm.event(person, day, "ICD10CM:M10.9", table=table)
    cdm.tables["person"][4] = (5, 1940, MALE, 0, 0)
    rules = {"cohort.require": [{"event": "gout", "at_least": 2}], "cohort.exclude": [{"event": "gout", "at_least": 3}]}
    found = extract_tiny(cdm, tmp_path, rules | {"cohort.sex": "female"}, study=READMISSION)
    assert entries(found) == [(1, 0)]
    assert removals(found) == {
        "Female": 1,
        "At least 2 days with a record of gout on or before the index date": 2,
        "Fewer than 3 days with a record of gout on or before the index date": 1,
    }


def test_a_window_can_hold_all_time(tmp_path):
    cdm = admitted({1: [(0, 0)]})
    cdm.event(1, -20_000, "ICD10CM:M10.9")
    data = extract_tiny(cdm, tmp_path, {"datasets.history.windows": [[None, -1], [-9, -1]]}, study=READMISSION)[
        "history"
    ]
    assert data.features.window.tolist() == ["days up to -1"]


@pytest.mark.parametrize("entry", ["gout", {"table": "cohort", "id": 7}])
def test_conditions_and_cohort_tables_have_ends_too(tmp_path, entry):
    cdm = admitted({1: [], 2: []})
    for person in (1, 2):
        cdm.event(person, 0, "ICD10CM:M10.9")
        cdm.cohort(7, person, 0, 12)
    ends = [
        "ALTER TABLE condition_occurrence ADD condition_end_date DATE",
        "UPDATE condition_occurrence SET condition_end_date = condition_start_date + 12 WHERE person_id = 1",
        "UPDATE cohort SET cohort_end_date = NULL WHERE subject_id = 2",
    ]
    assert entries(extract_tiny(cdm, tmp_path, {"cohort.entry": entry}, *ends, study=READMISSION)) == [(1, 12), (2, 0)]


@pytest.mark.parametrize("window", [{}, {"CensorWindow": {"StartDate": "1900-01-01", "EndDate": "2100-01-01"}}])
def test_an_atlas_cohort_has_an_end(simulated_cdm, window):
    week = definition(EndStrategy={"DateOffset": {"DateField": "StartDate", "Offset": 7}}, **window)
    study = READMISSION | {"cohort": {"entry": {"atlas": week}}, "outcome": {"event": "death", "risk_window_end": 9}}
    starts, ends = (
        extract_quietly(rf.load_study(study, {"cohort.index": index}), simulated_cdm).cohort.members
        for index in ("start", "end")
    )
    both = starts.merge(ends, on="person_id")
    assert (both.index_day_y - both.index_day_x).mode().tolist() == [7]


def test_a_sample_is_even_follows_the_seed_and_survives_a_refresh(tmp_path):
    def drawn(n_persons, seed):
        cdm = admitted({person: [(0, 0)] for person in range(n_persons)})
        found = extract_tiny(cdm, tmp_path, {"cohort.sample": 300, "seed": seed}, study=READMISSION)
        assert removals(found) == {"In a random sample of at most 300 persons": n_persons - 300}
        return set(found.cohort.members.person_id)

    sample = drawn(900, seed=1)
    ids = np.array(list(sample))
    assert np.abs(np.bincount(ids // 300) - 100).max() < 25
    assert np.abs(np.bincount(ids % 3) - 100).max() < 25
    assert 75 < len(sample & drawn(900, seed=2)) < 125
    assert {person for person in drawn(1000, seed=1) if person < 900} < sample


def test_records_and_repeated_entries_exclude_each_other():
    with pytest.raises(InputError, match="Remove record_days or `first: every`"):
        rf.load_study(READMISSION, {"datasets.history.record_days": 91})


def test_a_run_and_its_package_count_persons_and_state_the_rules(simulated_cdm, tmp_path):
    changes = {"outcome.require_time_at_risk": False, "outcome.risk_window_end": 365, "cohort.sample": 400}
    study = rf.load_study(READMISSION, changes | {"analyses": [{"selection": "prevalence", "model": "logistic"}]})
    results = rf.run(study, simulated_cdm, tmp_path / "out", n_jobs=1)
    assert results.attrition.persons.iloc[-1] == 400
    assert results.cohort_characteristics.groupby("characteristic").persons.sum().max() == 400
    assert results.datasets.unit.tolist() == ["record"]
    assert results.splits[["cases", "non_cases"]].to_numpy().sum() > 400
    assert results.datasets.persons_in_both_parts.tolist() == [0]

    assert "that of the end of each record of stay" in (tmp_path / "out/report.html").read_text()

    rf.package(study, tmp_path / "package")
    protocol = (tmp_path / "package/documents/protocol.md").read_text()
    assert "The index date is the end of each record of stay." in protocol
    assert "In a random sample of at most 400 persons." in protocol
    assert "ATLAS selects everyone" in (tmp_path / "package/README.md").read_text()
