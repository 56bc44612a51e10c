"""The exported JSON, compiled by Circe and run as ATLAS would run it, against our own builder."""

import json

import duckdb
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.builder import build_cohort
from ohdsi_rarefeat.study.atlas_export import export_cohorts
from ohdsi_rarefeat.study.extraction import rules_of
from tests.support.atlas import run_as_atlas, start_dates

CENSORED = {"outcome.require_time_at_risk": None}


@pytest.fixture(scope="module")
def clean_cdm(simulated_cdm, tmp_path_factory):
    """Without what the exported definitions cannot do: merge periods and read source values."""
    path = tmp_path_factory.mktemp("clean") / "cdm.duckdb"
    path.write_bytes(simulated_cdm.read_bytes())
    with duckdb.connect(path) as database:
        for table in ("condition_occurrence", "procedure_occurrence", "observation", "measurement"):
            prefix = table.split("_")[0]
            database.execute(f"DELETE FROM {table} WHERE {prefix}_source_concept_id = 0 AND {prefix}_concept_id = 0")
        database.execute(
            """DELETE FROM observation_period a USING observation_period b WHERE a.person_id = b.person_id
            AND a.observation_period_id > b.observation_period_id
            AND a.observation_period_start_date <= b.observation_period_end_date + 1
            AND b.observation_period_start_date <= a.observation_period_end_date + 1"""
        )
    return path


@pytest.fixture
def cdm(clean_cdm):
    with rf.connect(clean_cdm) as opened:
        yield opened


def members(study, cdm):
    return build_cohort(rules_of(study, Inventory(cdm, study.source_vocabularies)), {}).members


def starts(frame):
    return sorted(zip(frame.person_id, frame.index_day, strict=True))


@pytest.mark.parametrize("name", ["mci_ad", "cad_mortality"])
def test_circe_selects_our_people_and_dates(name, cdm, clean_cdm):
    study = rf.load_study(name)
    target, outcome = export_cohorts(study, cdm)
    ours = members(study, cdm)
    assert len(ours) > 50
    assert run_as_atlas(target.sql, clean_cdm) == starts(ours)

    index = dict(starts(ours))
    events = run_as_atlas(outcome.sql, clean_cdm)
    cases = {
        person
        for person, day in events
        if person in index and 1 <= day - index[person] <= study.outcome.risk_window_end
    }
    seen_while_observed = ours[ours.outcome_day <= ours.end_day]
    assert cases
    assert cases == set(seen_while_observed.person_id)


@pytest.mark.parametrize(
    "overrides",
    [
        {
            "outcome.include_all_outcomes": True,
            "cohort.max_age": 80,
            "concept_sets.mci.codes": {},
            "cohort.index_end": None,
        },
        {"cohort.first": "in_period", "cohort.index_start": "2012-01-01", "cohort.washout_period": 900},
        CENSORED | {"outcome.min_time_at_risk": 900, "outcome.include_all_outcomes": True, "cohort.exclude": []},
        CENSORED
        | {
            "concept_sets.stay": {"domain": "visit", "concepts": [9201]},
            "cohort": {"entry": "stay", "index": "end", "first": "every", "sex": "female", "washout_period": 365},
            "cohort.require": [{"event": "stay", "at_least": 2}],
            "cohort.exclude": [{"event": "stay", "from_day": -700, "at_least": 3}],
            "outcome.event": "stay",
        },
        {"outcome.event": "death", "cohort.require": [{"event": "mci", "from_day": 1, "to_day": 400}]},
    ],
)
def test_other_rules_are_exported_exactly(overrides, cdm):
    study = rf.load_study("mci_ad", overrides)
    ours = starts(members(study, cdm))
    assert ours
    assert ours != starts(members(rf.load_study("mci_ad"), cdm))
    assert start_dates(export_cohorts(study, cdm)[0].definition, cdm) == ours


def test_a_history_row_counts_only_for_a_code_that_means_history(cdm):
    def study_of(codes):
        sets = {"mine": {"domain": "observation", "codes": codes}}
        outcome = {"event": "death", "risk_window_end": 1}
        return rf.load_study({"concept_sets": sets, "cohort": {"entry": "mine"}, "outcome": outcome})

    histories = {"ICD9CM": ["V10", "V12"], "ICD10CM": ["Z80", "Z82", "Z85"]}
    both = study_of({"ICD9CM": [*histories["ICD9CM"], "428"], "ICD10CM": [*histories["ICD10CM"], "I50"]})
    assert cdm.count("observation", "source_value LIKE '428%'") > 20
    expected = starts(members(study_of(histories), cdm))
    assert len(expected) > 3
    assert start_dates(export_cohorts(both, cdm)[0].definition, cdm) == expected


def test_sub_codes_come_from_the_vocabulary_with_their_names(cdm):
    definition = export_cohorts("mci_ad", cdm)[1].definition
    concepts = [item["concept"] for item in definition["ConceptSets"][1]["expression"]["items"]]
    assert {"331.0", "G30.0", "G30.1", "G30.9"} <= {concept["CONCEPT_CODE"] for concept in concepts}
    assert all(concept["CONCEPT_NAME"] and concept["DOMAIN_ID"] for concept in concepts)
    assert json.loads(json.dumps(definition)) == definition


def test_limits_say_what_is_lost(cdm):
    without, resolved = (" ".join(export_cohorts("cad_mortality", each)[0].limits) for each in (None, cdm))
    assert "Only the standard concepts of coronary artery disease" in without
    codes_only = rf.load_study("cad_mortality", {"concept_sets.cad.concepts": []})
    assert "No concept is left for coronary artery disease" in " ".join(export_cohorts(codes_only)[0].limits)
    assert "Only the standard" not in resolved
    assert "family history" in resolved
    assert "family history" not in without
    assert "the vocabulary lacks them: ICD10 I25.1" in resolved


def test_limits_name_what_atlas_cannot_state():
    changes = CENSORED | {"cohort.sample": 1000, "cohort.index": "end", "cohort.exclude.0.at_least": 2}
    target, outcome = (" ".join(each.limits) for each in export_cohorts(rf.load_study("mci_ad", changes)))
    assert "draws at most 1,000" in target
    assert "whose end is missing" in target
    assert "ATLAS counts the days in each table" in target
    assert "competing events (death)" in outcome


def test_rules_about_other_cohorts_are_named():
    table = {"table": "results.cohort", "id": 7, "label": "stroke"}
    target, outcome = export_cohorts(rf.load_study("mci_ad", {"cohort.exclude.0.event": table, "outcome.event": table}))
    assert any('"No record of stroke on or before the index date" is left out' in each for each in target.limits)
    assert "selects nobody" in outcome.limits[0]


def test_an_atlas_cohort_is_passed_on_as_it_came():
    given = export_cohorts("mci_ad")[1].definition
    target = export_cohorts(rf.load_study("mci_ad", {"cohort.entry": {"atlas": given}}))[0]
    assert target.definition == given
    assert "Age at least 50" in target.limits[0]
