"""What a database says about itself: its id, and where it ends."""

import re

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.faults import count_faults
from tests.support.tiny_cdm import TinyCdm

PLACEHOLDER = "CREATE TABLE cdm_source AS SELECT 'My CDM' cdm_source_name, '{released}' cdm_release_date"


def described(cdm, folder, *statements):
    with rf.connect(cdm.write(folder / f"{len(list(folder.iterdir()))}.duckdb", *statements)) as database:
        return database.describe()


def site(code, n_persons=90):
    """More conditions than the id is made from, three a day, so that its limit cuts through a day's rows."""
    cdm = TinyCdm()
    for person in range(n_persons):
        cdm.person(person, observed=[(person, 900)])
        for value in (code, "I10", "K21.9"):
            cdm.event(person, person, value=value)
    return cdm


@pytest.mark.parametrize("statements", [(), (PLACEHOLDER.format(released="2020-01-01"),)])
def test_two_databases_with_no_name_or_the_same_one_get_two_ids(tmp_path, statements):
    ids = {described(site(code), tmp_path, *statements)["database_id"] for code in ("E11.9", "J45.9")}
    assert len(ids) == 2
    assert all(re.fullmatch("[0-9a-f]{8}", each) for each in ids)


def test_databases_without_conditions_differ_by_their_periods(tmp_path):
    ids = {described(site("I10", n), tmp_path, "DROP TABLE condition_occurrence")["database_id"] for n in (3, 4)}
    assert len(ids) == 2


def test_a_refresh_keeps_the_id(tmp_path):
    before = described(site("E11.9", 250), tmp_path, PLACEHOLDER.format(released="2020-01-01"))
    refreshed = site("E11.9", 300)
    for rows in refreshed.tables.values():
        rows.reverse()
    after = described(
        refreshed,
        tmp_path,
        PLACEHOLDER.format(released="2021-01-01"),
        "UPDATE observation_period SET observation_period_end_date = DATE '2020-12-31'",
        "UPDATE condition_occurrence SET condition_concept_id = 7",
        "DELETE FROM condition_occurrence WHERE person_id = 240",
    )
    assert before["database_id"] == after["database_id"]


def test_postgres_describes_a_database_as_duckdb_does(tmp_path, postgres):
    cdm = site("E11.9")
    cdm.person(1000, observed=[(0, "9999-12-31")])
    path = cdm.write(tmp_path / "cdm.duckdb")
    with rf.connect(path) as local, rf.connect(postgres.url, cdm_schema=postgres.copy(path)) as served:
        assert served.describe() == local.describe()


@pytest.mark.parametrize(
    ("periods", "condition", "month", "n_open"),
    [
        ([("2010-01-01", "2015-03-09"), ("2010-01-01", "9999-12-31")], "2011-01-01", "2015-03", 1),
        ([("2010-01-01", "2015-03-09"), ("2010-01-01", "2099-12-31")], "2011-01-01", "2015-03", 1),
        ([("2010-01-01", "2015-03-09"), ("2210-01-01", "2211-01-01")], "2210-05-05", "2015-03", 1),
        ([("2010-01-01", "9999-12-31"), ("2012-01-01", "9999-12-31")], "2018-07-07", "2018-07", 2),
        ([("2150-01-01", "2180-02-02"), ("2150-01-01", "9999-12-31")], "2151-01-01", "2180-02", 1),
        ([("2150-01-01", "2180-02-02"), ("2150-01-01", "2160-01-01")], "2190-01-01", "2180-02", 0),
    ],
    ids=["9999", "2099", "mistyped", "all open", "shifted and open", "shifted"],
)
def test_the_database_ends_on_its_last_real_day(tmp_path, periods, condition, month, n_open):
    cdm = TinyCdm()
    for person, period in enumerate(periods):
        cdm.person(person, observed=[period])
    cdm.event(1, condition, value="I10")
    with rf.connect(cdm.write(tmp_path / "cdm.duckdb")) as database:
        assert database.describe()["max_obs_period_end_date"] == f"{month}-01"
        faults = count_faults(database, [])
    assert faults["Observation periods that end in the future (taken to end with the database)"] == n_open
