"""Random designs give the same members, times and events on DuckDB, on PostgreSQL and in plain Python."""

from collections import Counter
from dataclasses import replace
from datetime import date
from functools import cache

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.builder import build_cohort
from ohdsi_rarefeat.features.datasets import DatasetBuilder
from ohdsi_rarefeat.study.extraction import rules_of
from tests.support.extractions import code_sets
from tests.support.generated import generated_cdm
from tests.support.reference_cohorts import CONCEPT_SETS, Charts, Design, draw_of

pytestmark = pytest.mark.filterwarnings("ignore::ohdsi_rarefeat.core.errors.RarefeatWarning")
RECORD_DAYS = 91
DEFAULTS = {
    "event": "alzheimers",
    "risk_window_start": 1,
    "risk_window_end": 1095,
    "competing": ["death"],
    "remove_prior_outcomes": True,
    "min_time_at_risk": 1,
    "include_all_outcomes": False,
}
EVENTS = st.sampled_from(["alzheimers", "stemi", "cad", "death", "mci", "stay"])
OUTCOMES = st.fixed_dictionaries(
    {
        "event": EVENTS,
        "risk_window_start": st.sampled_from([1, 2, 31]),
        "risk_window_end": st.sampled_from([1095, 1094, 1096, 180]),
        "competing": st.lists(EVENTS, max_size=2, unique=True),
        "remove_prior_outcomes": st.booleans(),
        "min_time_at_risk": st.sampled_from([1, 0, 2, 120, 121]),
        "include_all_outcomes": st.booleans(),
    }
)
CRITERIA = st.fixed_dictionaries(
    {
        "event": st.sampled_from(["stay", "cad"]),
        "from_day": st.sampled_from([None, -365, 0]),
        "to_day": st.sampled_from([0, 30, 1095]),
        "at_least": st.sampled_from([2, 1, 3]),
    }
)
COHORTS = st.fixed_dictionaries(
    {
        "entry": st.sampled_from(["mci", "stay", "cad"]),
        "index": st.sampled_from(["start", "end"]),
        "first": st.sampled_from(["every", "ever", "in_period"]),
        "index_start": st.sampled_from([None, date(2009, 1, 1)]),
        "sex": st.sampled_from([None, None, "female", "male"]),
        "washout_period": st.sampled_from([0, 365]),
        "require": st.lists(CRITERIA, max_size=1),
        "exclude": st.lists(CRITERIA, max_size=1),
    }
)
WINDOWS = st.sampled_from([(-365, -1), (None, -1), (None, 0)])
LONGER_AT_RISK = {"risk_window_start": 0, "min_time_at_risk": 122, "include_all_outcomes": True}
DISCHARGES = {"entry": "stay", "index": "end", "first": "every"}
READMISSION = DEFAULTS | {"event": "stay", "risk_window_end": 30}
TWO_STAYS = {"event": "stay", "from_day": None, "to_day": 90, "at_least": 2}


@pytest.fixture(scope="module")
def charts():
    return Charts(generated_cdm(21, 150))


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def cdm(request, charts, tmp_path_factory):
    path = charts.cdm.write(tmp_path_factory.mktemp("site") / "cdm.duckdb")
    server = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with rf.connect(server.url, cdm_schema=server.copy(path)) if server else rf.connect(path) as opened:
        yield opened


def study_of(cohort, outcome, dataset):
    content = {"format_version": 2, "concept_sets": CONCEPT_SETS, "cohort": cohort, "outcome": outcome}
    return rf.load_study(content | {"datasets": {"history": dataset}})


@cache
def resolved(cdm):
    """The inventory and some rules. Resolving the concept sets is most of an extraction here, so it is done once."""
    study = study_of({"entry": "mci"}, DEFAULTS, {})
    inventory = Inventory(cdm, study.source_vocabularies)
    return inventory, rules_of(study, inventory)


def extracted(cdm, design, dataset):
    """The persons removed by each rule's number, and the rows."""
    study = study_of(design.cohort, design.outcome, dataset)
    inventory, rules = resolved(cdm)
    rules = replace(rules, cohort=study.cohort, outcome=study.outcome, outcome_follows_index=not study.has_records)
    cohort = build_cohort(rules, {})
    if cohort.members.empty:
        return removals(cohort.attrition), []
    data = DatasetBuilder(cohort, inventory, study.codes).build("history", study.datasets["history"])
    rows = data.rows
    columns = [rows.person_id, rows.index_date.dt.date, rows.outcome, rows.time, rows.event]
    plain = [[None if pd.isna(value) else value for value in column] for column in columns]
    return removals(cohort.attrition), list(zip(*plain, code_sets(data), strict=True))


def removals(attrition):
    return {number: n for number, n in enumerate(attrition.removed) if n}


def by_number(removed):
    return {number: n for (number, _), n in removed.items()}


@settings(max_examples=10)
@given(COHORTS, OUTCOMES, WINDOWS)
@example({"entry": "mci"}, DEFAULTS, (-365, -1))
@example({"entry": "mci"}, DEFAULTS | LONGER_AT_RISK, (-365, -1))
@example(DISCHARGES | {"washout_period": 365}, READMISSION, (None, 0))
@example(DISCHARGES | {"exclude": [TWO_STAYS | {"at_least": 3}], "require": [TWO_STAYS]}, DEFAULTS, (-365, -1))
def test_entries_equal_the_reference(cdm, charts, cohort, outcome, window):
    design = Design(charts, cohort, outcome)
    members, removed = design.judge()
    assert extracted(cdm, design, {"windows": [window]}) == (by_number(removed), design.rows(members, window))


@settings(max_examples=5)
@given(COHORTS.filter(lambda cohort: cohort["first"] != "every"), OUTCOMES)
@example({"entry": "mci", "require": [TWO_STAYS]}, DEFAULTS | {"risk_window_end": 180, "competing": ["death", "stemi"]})
def test_records_equal_the_reference(cdm, charts, cohort, outcome):
    design = Design(charts, cohort, outcome)
    members, removed = design.judge(with_records=True)
    expected = (by_number(removed), design.record_rows(members, RECORD_DAYS))
    assert extracted(cdm, design, {"record_days": RECORD_DAYS}) == expected


def test_the_generated_cdm_reaches_every_rule_and_every_end_of_follow_up(charts):
    design = Design(charts, {"entry": "mci"}, DEFAULTS | {"min_time_at_risk": 2})
    members, removed = design.judge()
    assert {name for _, name in removed} == {"observed", "birth", "prior", "alive", "at risk"}
    for rows in (design.rows(members), design.record_rows(members, RECORD_DAYS)):
        ends = Counter((outcome, event) for _, _, outcome, _, event, _ in rows)
        assert min(ends[each] for each in [(1, 1), (0, 2), (0, 0), (None, 0)]) >= 2


def test_the_generated_cdm_has_readmissions(charts):
    design = Design(charts, DISCHARGES, READMISSION)
    rows = design.rows(design.judge()[0])
    assert len(rows) > 1.5 * len({person for person, *_ in rows})
    assert sum(row[2] == 1 for row in rows) >= 10


def test_a_sample_is_of_persons_and_the_same_on_every_engine(cdm, charts):
    design = Design(charts, DISCHARGES | {"sample": 20}, READMISSION)
    members, removed = design.judge()
    drawn = sorted({person for person, _ in members}, key=lambda person: draw_of(person, seed=2024))
    found_removed, rows = extracted(cdm, design, {})
    assert rows == design.rows([entry for entry in members if entry[0] in drawn[:20]])
    assert found_removed == by_number(removed) | {5: len(drawn) - 20}
