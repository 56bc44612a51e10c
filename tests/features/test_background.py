"""The rows of persons outside the cohort."""

from dataclasses import replace

import numpy as np
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.features import background
from ohdsi_rarefeat.study.queries import queries
from tests.support.extractions import add_cad_member, code_sets, extract_quietly, extract_tiny, mci_members
from tests.support.tiny_cdm import INPATIENT, TinyCdm

SCORE = {"selections": {}, "analyses": [{"selection": "risk_score"}]}
CODES = [f"ICD10CM:S{number // 10:02d}.{number % 10}" for number in range(120)]


def rows_of(data):
    return code_sets(replace(data, X=data.background))


def member_and_outsider():
    """The outsider's only diagnosis that is in the period and after the washout is on day -1."""
    cdm = mci_members(1)
    for day in (-500, -5):
        for code in ("E11.9", "I10", "J45.909"):
            cdm.event(1, day, f"ICD10CM:{code}")
    cdm.person(2, observed=[(-366, -200), (-199, 100)])
    for day, code in {-366: "J45.909", -365: "E11.9", -2: "K21.9", 101: "J45.909"}.items():
        cdm.event(2, day, f"ICD10CM:{code}")
    cdm.event(2, -1, value="i10")
    return cdm


def test_an_outsider_has_the_members_columns_and_windows_however_a_code_is_spelled(tmp_path):
    windows = {"datasets.history.windows": [[-365, -1], [-730, -366]]}
    data = extract_tiny(member_and_outsider(), tmp_path, SCORE | windows)["history"]
    found = data.features.iloc[data.background.indices]
    assert data.background.shape[0] == 1
    assert set(zip(found.code, found.window, strict=True)) == {
        ("E11.9", "days -365 to -1"),
        ("I10", "days -365 to -1"),
        ("J45.909", "days -730 to -366"),
    }


def test_ancestors_are_the_same_from_the_setting_and_from_the_method(tmp_path):
    plain = extract_tiny(member_and_outsider(), tmp_path, SCORE)["history"]
    wide = extract_tiny(member_and_outsider(), tmp_path, SCORE | {"datasets.history.with_ancestors": True})["history"]
    assert rows_of(wide) == rows_of(plain.with_ancestors())
    assert "ICD10CM:E11" in rows_of(wide)[0]
    assert rows_of(plain.take_columns([1, 2])) == [{"ICD10CM:I10"}]


def test_a_background_record_has_the_length_and_the_visits_of_the_members(tmp_path):
    cdm = TinyCdm()
    add_cad_member(cdm, 1)
    stay = cdm.visit(1, 10, kind=INPATIENT)
    for code in CODES[:3]:
        cdm.event(1, 10, code, visit=stay)
    cdm.person(2, observed=[(0, 0)])
    cdm.event(2, 0, CODES[0], visit=cdm.visit(2, 0, kind=INPATIENT))
    cdm.event(2, -30, CODES[1], visit=cdm.visit(2, -30, kind=INPATIENT))
    cdm.event(2, -1, CODES[2], visit=cdm.visit(2, -1))
    cdm.person(3, died=[5])
    changes = {"datasets": {"stays": {"record_days": 30, "visits": [INPATIENT]}}, "cohort.washout_period": 0}
    assert rows_of(extract_tiny(cdm, tmp_path, SCORE | changes, study="cad_mortality")["stays"]) == [{CODES[0]}]


@pytest.mark.parametrize("changes", [{"datasets.history.background": False}, {"analyses": [{"selection": "lasso"}]}])
def test_none_is_drawn_unless_it_is_allowed_and_used(changes, tmp_path):
    assert extract_tiny(member_and_outsider(), tmp_path, SCORE | changes)["history"].background is None
    assert "drawn AS" not in queries(rf.load_study("mci_ad", SCORE | changes), "postgresql")


@pytest.mark.parametrize(("test_from", "is_drawn"), [("2010-06-01", False), ("2010-06-02", True)])
def test_nothing_is_drawn_from_the_validation_period(test_from, is_drawn, tmp_path):
    data = extract_tiny(member_and_outsider(), tmp_path, SCORE | {"validation.test_from": test_from})["history"]
    assert (data.background is not None) == is_drawn


def test_the_script_for_an_administrator_has_both_statements():
    assert queries(rf.load_study("mci_ad", SCORE), "sql server").count("drawn AS") == 2


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Forty members and eighty others, each known by a code of their own. Ids are negative, huge or in a row."""
    ids = [-(2**63), 2**63 - 1, -7, *range(117)][::-1]
    cdm = mci_members(*ids[:40])
    for person, code in zip(ids, CODES, strict=True):
        cdm.event(ids[0], -9, code)
        cdm.event(person, -9, code)
        if person not in ids[:40]:
            cdm.person(person, observed=[(-365, 50)])
            for day in range(3):
                cdm.event(person, day, "ICD10CM:R05")
    return cdm.write(tmp_path_factory.mktemp("marked") / "cdm.duckdb")


def drawn(address, seed=1, **schemas):
    data = extract_quietly(rf.load_study("mci_ad", SCORE | {"seed": seed}), address, **schemas)["history"]
    return [code for (code,) in rows_of(data)]


def test_a_small_database_gives_everyone_but_the_members(marked):
    assert sorted(drawn(marked)) == CODES[40:]


def test_the_sample_is_bounded_seeded_and_the_same_on_postgresql(marked, postgres, monkeypatch):
    monkeypatch.setattr(background, "N_PERSONS", 15)
    sample = drawn(marked)
    assert 10 <= len(sample) <= 15
    assert set(sample) <= set(CODES[40:])
    assert drawn(postgres.url, cdm_schema=postgres.copy(marked)) == sample
    assert len(set(drawn(marked, seed=2)) & set(sample)) < 8


def test_index_dates_are_spread_over_each_persons_days(simulated_cdm, postgres, simulated_schema):
    study = rf.load_study("mci_ad", SCORE)
    with rf.connect(simulated_cdm) as cdm:
        extraction = rf.extract(study, cdm)
        days = background.Background.draw(extraction.cohort, 1).persons.members.index_day
    years = np.quantile(days, [0, 0.25, 0.75, 1]) / 365.25 + 1970
    assert 2006 <= years[0] < years[1] < 2011.5 < years[2] < years[3] <= 2017.01
    there = extract_quietly(study, postgres.url, cdm_schema=simulated_schema)["history"]
    assert (there.background != extraction["history"].background).nnz == 0
