"""Censoring and competing events on hand-written charts, and what each format of a study file means."""

import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError
from ohdsi_rarefeat.design.files import as_yaml, parse_study
from tests.support.extractions import extract_tiny, removals
from tests.support.tiny_cdm import TinyCdm

CENSORED = {"outcome.require_time_at_risk": None, "outcome.risk_window_end": 100, "cohort.exclude": []}
# The last day of observation, the days of death and of the outcome; then outcome, time and event.
CHARTS = [
    (500, [], [], (0, 100, 0)),
    (100, [], [101], (0, 100, 0)),
    (99, [], [], (None, 99, 0)),
    (1, [], [], (None, 1, 0)),
    (40, [], [40, 20], (1, 20, 1)),
    (40, [], [41], (None, 40, 0)),
    (500, [], [100], (1, 100, 1)),
    (500, [30], [30], (1, 30, 1)),
    (500, [30], [31], (0, 30, 2)),
    (30, [30], [], (0, 30, 2)),
    (29, [89], [], (0, 89, 2)),
    (29, [90], [], (None, 29, 0)),
    (500, [101], [], (0, 100, 0)),
]


def cdm_of(charts):
    cdm = TinyCdm()
    for person, (last_day, deaths, onsets, *_) in enumerate(charts):
        cdm.person(person, observed=[(-400, last_day)], died=deaths)
        cdm.event(person, 0, "ICD10CM:G31.84")
        cdm.event(person, -9, "ICD10CM:I10")
        for day in onsets:
            cdm.event(person, day, "ICD10CM:G30.9")
    return cdm


def follow_up(extraction):
    rows = extraction["history"].rows[["outcome", "time", "event"]]
    return [tuple(None if pd.isna(value) else value for value in row) for row in rows.itertuples(index=False)]


def test_follow_up_ends_with_whatever_comes_first(tmp_path):
    assert follow_up(extract_tiny(cdm_of(CHARTS), tmp_path, CENSORED)) == [chart[-1] for chart in CHARTS]


@pytest.mark.parametrize(
    ("overrides", "expected"), [({"outcome.event": "death"}, (1, 30, 1)), ({"outcome.competing": []}, (None, 30, 0))]
)
def test_death_need_not_compete(tmp_path, overrides, expected):
    assert follow_up(extract_tiny(cdm_of([(500, [30], [])]), tmp_path, CENSORED | overrides)) == [expected]


def test_only_those_without_time_at_risk_are_left_out(tmp_path):
    charts = [(500, [], [-900]), (500, [], [0]), (500, [0], []), (0, [], []), (1, [], [])]
    assert removals(extract_tiny(cdm_of(charts), tmp_path, CENSORED)) == {
        "No record of Alzheimer's disease before the risk window": 2,
        "Alive at the start of the risk window": 1,
        "Observed at the start of the risk window": 1,
    }


def test_a_cohort_that_prior_outcomes_empty_names_the_setting(tmp_path):
    with pytest.raises(EmptyCohortError, match="remove_prior_outcomes to false"):
        extract_tiny(cdm_of([(500, [], [0])]), tmp_path, CENSORED)


def test_a_least_time_at_risk_drops_those_who_left_but_not_those_who_died(tmp_path):
    charts = [(29, [], []), (29, [], [10]), (30, [], []), (10, [10], [10])]
    found = extract_tiny(cdm_of(charts), tmp_path, CENSORED | {"outcome.min_time_at_risk": 30})
    assert follow_up(found) == [(None, 30, 0), (1, 10, 1)]


def study(outcome=(), **top):
    content = {
        "concept_sets": {"mci": {"concepts": [4297400]}, "ad": {"concepts": [378419]}},
        "cohort": {"entry": "mci"},
    }
    return rf.load_study(content | {"outcome": {"event": "ad", "risk_window_end": 100, **dict(outcome)}} | top)


@pytest.mark.parametrize(
    ("version", "outcome", "persons"),
    [
        (1, {}, [0, 2]),
        (2, {"require_time_at_risk": True}, [0, 2]),
        (2, {"require_time_at_risk": False}, [0, 1, 2]),
        (2, {"require_time_at_risk": True, "remove_prior_outcomes": True}, [0]),
    ],
)
def test_a_study_without_censoring_keeps_its_meaning(tmp_path, version, outcome, persons):
    cdm = cdm_of([(500, [], []), (0, [], []), (500, [], [-5])])
    codes = {"concept_sets.mci.codes": {"ICD10CM": ["G31.84"]}, "concept_sets.ad.codes": {"ICD10CM": ["G30"]}}
    rows = extract_tiny(cdm, tmp_path, codes, study=study(outcome, format_version=version))["history"].rows
    assert rows.person_id.tolist() == persons
    assert list(rows) == ["person_id", "index_date", "outcome", "age"]


def test_hashes_of_format_1_stay_what_they_were():
    """The values are those of the release that wrote format 1."""
    for version in (1, 2):
        assert study({"require_time_at_risk": True}, format_version=version).design_hash.startswith("836088faba19a490")
        assert study({"require_time_at_risk": False}, format_version=version).design_hash.startswith("a847f313415add2b")
    assert study(format_version=1).design_hash.startswith("836088faba19a490")


def test_each_meaning_has_one_hash_that_survives_being_written():
    changes = [{}, {"remove_prior_outcomes": True}, {"remove_prior_outcomes": False}]
    changes += [{"min_time_at_risk": 0}, {"min_time_at_risk": 1}, {"competing": []}]
    changes += [{"competing": [], "remove_prior_outcomes": False, "min_time_at_risk": 0}]
    kinds = [{"require_time_at_risk": each} for each in (None, True, False)]
    studies = [study(kind | change, format_version=2) for kind in kinds for change in changes]
    for one in studies:
        assert parse_study(as_yaml(one).encode(), "The copy") == one
        assert [one.design_hash == other.design_hash for other in studies] == [one == other for other in studies]


def test_turning_censoring_on_in_a_loaded_study_brings_its_defaults():
    assert rf.load_study(study(format_version=1), {"outcome.require_time_at_risk": None}) == study(format_version=2)


@pytest.mark.parametrize(
    ("version", "outcome", "message"),
    [
        (1, {"competing": ["death"]}, "Write format_version: 2 and remove require_time_at_risk"),
        (2, {"competing": ["daeth"]}, "no concept set named 'daeth'"),
        (2, {"min_time_at_risk": 101}, "must not exceed the number of days"),
        (3, {}, "Upgrade"),
    ],
)
def test_impossible_settings_are_refused(version, outcome, message):
    with pytest.raises(InputError, match=message):
        study(outcome, format_version=version)
