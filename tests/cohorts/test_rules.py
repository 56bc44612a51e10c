"""Who enters a cohort, and with what outcome. Days count from the index date."""

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import DatabaseError, EmptyCohortError
from ohdsi_rarefeat.study.atlas_export import export_cohorts
from ohdsi_rarefeat.study.queries import queries
from tests.support.extractions import add_cad_member, extract_tiny, mci_members, outcomes, removals
from tests.support.tiny_cdm import TinyCdm

MCI, ALZHEIMERS = "ICD10CM:G31.84", "ICD10CM:G30.9"
OUTSIDE, WASHOUT = "Index date inside an observation period", "Observed for 365 days before the index date"
DIED, LEFT = "Alive 1,095 days after the index date", "Observed for 1,095 days after the index date"
MORTALITY = {"outcome.event": "death", "outcome.risk_window_end": 90}


@pytest.mark.parametrize(
    ("periods", "step"),
    [
        ([(-365, 1095)], None),
        ([(-364, 1095)], WASHOUT),
        ([(-365, 1094)], LEFT),
        ([("2009-01-01", "2011-12-31"), ("2011-01-01", "2018-12-31")], None),
        ([("2009-01-01", "2010-12-31"), ("2011-01-01", "2018-12-31")], None),
        ([("2009-01-01", "2010-12-30"), ("2011-01-01", "2018-12-31")], LEFT),
        ([(-365, 1000), (-5, 5), (1001, 1095)], None),
        ([(1, 2000)], OUTSIDE),
    ],
)
def test_periods_that_overlap_or_touch_are_one(tmp_path, periods, step):
    cdm = mci_members(1)
    cdm.person(2, observed=periods)
    cdm.event(2, 0, MCI)
    found = extract_tiny(cdm, tmp_path)
    assert removals(found) == ({step: 1} if step else {})
    assert found["history"].rows.person_id.tolist() == ([1] if step else [1, 2])
    merged = found.cohort.counts["Members whose observation period was merged from several rows"]
    assert merged == (len(periods) > 1 and not step)


def test_a_later_record_never_replaces_a_first_one_that_fails(tmp_path):
    cdm = mci_members(1, 2, 3)
    cdm.tables["observation_period"][1] = cdm.tables["observation_period"][0]
    cdm.person(2, observed=[(-400, 2000)])
    cdm.event(2, -500, MCI)
    cdm.event(3, "2005-12-31", MCI)
    assert removals(extract_tiny(cdm, tmp_path)) == {"Index date from 2006-01-01 to 2016-12-31": 1, OUTSIDE: 1}


def test_the_outcome_falls_on_days_1_to_1095(tmp_path):
    cdm = mci_members(0, 1, 1095, 1096)
    for day in (0, 1, 1095, 1096):
        cdm.event(day, day, ALZHEIMERS)
    found = extract_tiny(cdm, tmp_path)
    assert removals(found) == {"No record of Alzheimer's disease on or before the index date": 1}
    assert outcomes(found["history"]) == [1, 1, 0]


def test_deaths_and_departures_are_counted_apart_and_converters_can_be_kept(tmp_path):
    cdm = mci_members(1)
    for person, facts in {
        2: {"died": [500]},
        3: {"observed": [(-365, 10)], "died": [20]},
        4: {"observed": [(-365, 400)]},
    }.items():
        cdm.person(person, **facts)
        cdm.event(person, 0, MCI)
    cdm.event(2, 100, ALZHEIMERS)
    assert removals(extract_tiny(cdm, tmp_path)) == {DIED: 2, LEFT: 1}
    kept = extract_tiny(cdm, tmp_path, {"outcome.include_all_outcomes": True})["history"]
    assert (kept.rows.person_id.tolist(), outcomes(kept)) == ([1, 2], [0, 1])


def test_age_is_a_difference_of_years_and_a_missing_year_is_a_step(tmp_path):
    cdm = TinyCdm()
    for person, born in enumerate([1960, 1961, None, 0]):
        cdm.person(person, born=born)
        cdm.event(person, "2010-01-01", MCI)
    found = extract_tiny(cdm, tmp_path)
    assert removals(found) == {"Year of birth recorded": 2, "Age at least 50": 1}
    assert found["history"].rows.age.tolist() == [50]


def test_ids_stay_exact(tmp_path):
    cdm = mci_members(2**53 + 1, -5, 2**53, None)
    assert extract_tiny(cdm, tmp_path)["history"].rows.person_id.tolist() == [-5, 2**53, 2**53 + 1]


def test_dates_may_be_shifted_centuries_ahead(tmp_path):
    cdm = TinyCdm()
    cdm.person(1, born=2530, observed=[("2590-01-01", "2610-01-01")])
    cdm.event(1, "2600-03-01", MCI)
    cdm.event(1, "2600-02-28", "ICD10CM:I10")
    data = extract_tiny(cdm, tmp_path, {"cohort.index_end": None})["history"]
    assert (str(data.rows.index_date[0].date()), data.rows.age[0], data.X.nnz) == ("2600-03-01", 70, 1)


def test_the_earliest_death_counts_even_after_observation_ends(tmp_path):
    cdm = TinyCdm()
    for person, facts in enumerate([{"died": [100, 80]}, {"observed": [(-365, 10)], "died": [20]}, {"died": [91]}]):
        cdm.person(person, **facts)
        cdm.event(person, 0, MCI)
    found = extract_tiny(cdm, tmp_path, MORTALITY)
    assert outcomes(found["history"]) == [1, 1, 0]
    assert list(found.cohort.counts.values()) == [0, 1, 1]


def test_someone_who_died_before_the_risk_window_is_not_a_survivor(tmp_path):
    cdm = mci_members()
    for day in (30, 31, 91):
        cdm.person(day, died=[day])
        cdm.event(day, 0, MCI)
    found = extract_tiny(
        cdm, tmp_path, MORTALITY | {"outcome.risk_window_start": 31, "outcome.require_time_at_risk": False}
    )
    assert removals(found) == {"Alive at the start of the risk window": 1}
    assert outcomes(found["history"]) == [1, 0]


def test_a_mortality_study_stops_on_an_empty_death_table(tmp_path):
    with pytest.raises(DatabaseError, match="death table is missing or empty"):
        extract_tiny(mci_members(1), tmp_path, MORTALITY)


def test_the_first_catheterisation_of_the_study_period_is_the_index(tmp_path):
    cdm = TinyCdm()
    for person in range(5):
        add_cad_member(cdm, person, died=[1500])
    cdm.event(0, "2008-12-31", "CPT4:93458", table="procedure_occurrence")
    for person, day in enumerate([-8, -7, 1, 2], 1):
        cdm.event(person, day, "ICD9CM:410.11")
    members = extract_tiny(cdm, tmp_path, study="cad_mortality").cohort.members
    assert members.person_id.tolist() == [0, 1, 4]
    assert members.index_day.nunique() == 1


@pytest.mark.parametrize(
    ("overrides", "step"),
    [
        ({"concept_sets.mci.codes": {}}, 'step 1, "A first record of mild cognitive impairment"'),
        ({"cohort.min_age": 90}, 'step 5, "Age at least 90"'),
    ],
)
def test_an_empty_cohort_names_the_step_that_emptied_it(tmp_path, overrides, step):
    with pytest.raises(EmptyCohortError, match=step):
        extract_tiny(mci_members(1), tmp_path, overrides)


def test_entry_and_outcome_can_come_from_a_cohort_table(tmp_path):
    cdm = mci_members(1, 2, 3)
    for cohort_id, person, day in [(7, 1, 50), (7, 1, 10), (7, 2, 20), (8, 2, 21), (9, 1, 30), (9, 3, 0)]:
        cdm.cohort(cohort_id, person, day)
    tables = {"cohort.entry": {"table": "main.cohort", "id": 7}, "outcome.event": {"table": "COHORT", "id": 8}}
    data = extract_tiny(cdm, tmp_path, tables)["history"]
    assert data.rows.index_date.astype(str).tolist() == ["2010-06-11", "2010-06-21"]
    assert outcomes(data) == [0, 1]
    with pytest.raises(DatabaseError, match=r"no cohort table 'results\.cohort'"):
        extract_tiny(cdm, tmp_path, {"cohort.entry": {"table": "results.cohort", "id": 7}})


@pytest.mark.parametrize("setting", [{"outcome.require_time_at_risk": False}, {"outcome.include_all_outcomes": True}])
def test_a_record_after_the_day_of_death_is_no_outcome(tmp_path, setting):
    cdm = mci_members(0)
    for person, onset in enumerate([19, 20, 21, 300], 1):
        cdm.person(person, died=[20, 400])
        cdm.event(person, 0, MCI)
        cdm.event(person, onset, ALZHEIMERS)
    rows = extract_tiny(cdm, tmp_path, setting)["history"].rows
    assert rows.person_id[rows.outcome == 1].tolist() == [1, 2]


def test_a_record_after_death_labels_no_earlier_record(tmp_path):
    cdm = TinyCdm()
    for person, died in ((1, 50), (2, 49)):
        add_cad_member(cdm, person, died=[died])
        cdm.event(person, 10, "ICD10CM:I10")
        cdm.event(person, 50, "ICD10CM:I21.3", visit=cdm.visit(person, 50, kind=9201))
    assert outcomes(extract_tiny(cdm, tmp_path, {"outcome.event": "stemi"}, study="cad_mortality")["ambulatory"]) == [
        1,
        0,
    ]


def test_a_period_that_is_still_open_ends_with_the_database(tmp_path):
    cdm = mci_members(1)  # observed until day 2,000
    for person, index in ((2, 905), (3, 906)):
        cdm.person(person, observed=[(-2000, "9999-12-31")])
        cdm.event(person, index, MCI)
    found = extract_tiny(cdm, tmp_path)
    assert found["history"].rows.person_id.tolist() == [1, 2]
    assert removals(found) == {LEFT: 1}


def test_cad_mortality_enters_by_standard_concepts_but_not_by_a_ct_scan(tmp_path):
    cdm = TinyCdm()
    angiography = cdm.concept("SNOMED:33367005", 4142645)
    procedures = [
        angiography,
        cdm.concept("SNOMED:two catheters", parents=[angiography]),
        cdm.concept("SNOMED:67629009"),
        4148375,
        cdm.concept("SNOMED:419545005", 4306317, parents=[angiography]),
    ]
    for person, procedure in enumerate(procedures):
        cdm.person(person, died=[1500])
        cdm.event(person, 0, standard=procedure, table="procedure_occurrence")
        cdm.event(person, 0, standard=317576)
    assert extract_tiny(cdm, tmp_path, study="cad_mortality").cohort.members.person_id.tolist() == [0, 1, 2, 3]


def test_a_path_serves_as_the_database(tmp_path):
    cdm = mci_members(1)
    cdm.event(1, -5, "ICD10CM:I10")
    path = cdm.write(tmp_path / "cdm.duckdb")
    assert rf.extract("mci_ad", str(path))["history"].rows.person_id.tolist() == [1]
    assert "exact statements" in queries("mci_ad", cdm=path)
    concept_sets = export_cohorts("mci_ad", path)[0].definition["ConceptSets"]
    assert "G31.84" in [
        item["concept"]["CONCEPT_CODE"] for each in concept_sets for item in each["expression"]["items"]
    ]


@pytest.mark.parametrize("removal", ["UPDATE death SET death_date = NULL", "ALTER TABLE death DROP death_date"])
def test_a_datetime_stands_in_for_a_missing_date(tmp_path, removal):
    cdm = mci_members(1)
    cdm.person(2, died=[90])
    cdm.event(2, 0, MCI)
    addition = (
        "ALTER TABLE death ADD death_datetime TIMESTAMP; UPDATE death SET death_datetime = death_date + TIME '23:59'"
    )
    assert outcomes(extract_tiny(cdm, tmp_path, MORTALITY, addition, removal)["history"]) == [0, 1]
