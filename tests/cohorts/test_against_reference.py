"""Random designs give the same members, times and events on DuckDB, on PostgreSQL and in plain Python."""

from collections import Counter

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import EmptyCohortError
from tests.support.generated import generated_cdm
from tests.support.reference_cohorts import CONCEPT_SETS, Charts, Design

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
EVENTS = st.sampled_from(["alzheimers", "stemi", "cad", "death", "mci"])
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
COHORTS = st.fixed_dictionaries({"entry": st.sampled_from(["mci", "cad"])})


@pytest.fixture(scope="module")
def charts():
    return Charts(generated_cdm(21, 150))


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def cdm(request, charts, tmp_path_factory):
    path = charts.cdm.write(tmp_path_factory.mktemp("site") / "cdm.duckdb")
    server = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with rf.connect(server.url, cdm_schema=server.copy(path)) if server else rf.connect(path) as opened:
        yield opened


def extracted(cdm, design, dataset):
    """The persons removed by each rule's number, and the rows."""
    study = {"format_version": 2, "concept_sets": CONCEPT_SETS, "cohort": design.cohort, "outcome": design.outcome}
    try:
        found = rf.extract(study | {"datasets": {"history": dataset}}, cdm)
    except EmptyCohortError as error:
        return removals(error.attrition), []
    rows = found["history"].rows
    columns = [rows.person_id, rows.index_date.dt.date, rows.outcome, rows.time, rows.event]
    plain = [[None if pd.isna(value) else value for value in column] for column in columns]
    return removals(found.cohort.attrition), list(zip(*plain, strict=True))


def removals(attrition):
    return {number: n for number, n in enumerate(attrition.removed) if n}


def by_number(removed):
    return {number: n for (number, _), n in removed.items()}


@settings(max_examples=12)
@given(COHORTS, OUTCOMES)
@example({"entry": "mci"}, DEFAULTS)
@example({"entry": "mci"}, DEFAULTS | {"risk_window_start": 0, "min_time_at_risk": 122, "include_all_outcomes": True})
def test_entries_equal_the_reference(cdm, charts, cohort, outcome):
    design = Design(charts, cohort, outcome)
    members, removed = design.judge()
    assert extracted(cdm, design, {}) == (by_number(removed), design.rows(members))


@settings(max_examples=6)
@given(COHORTS, OUTCOMES)
@example({"entry": "mci"}, DEFAULTS | {"risk_window_end": 180, "competing": ["death", "stemi"]})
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
        ends = Counter((outcome, event) for *_, outcome, _, event in rows)
        assert min(ends[each] for each in [(1, 1), (0, 2), (0, 0), (None, 0)]) >= 2
