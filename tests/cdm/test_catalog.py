"""The views that the catalog gives of a site's tables."""

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import DatabaseError
from tests.support.tiny_cdm import EVENT_TABLES, TinyCdm

DATES = {table: (column, "event_date") for table, (_, column) in EVENT_TABLES.items()} | {
    "death": ("death_date", "death_date"),
    "visit_occurrence": ("visit_end_date", "visit_end_date"),
}


@pytest.mark.parametrize("kind", ["TIMESTAMP", "VARCHAR"])
def test_a_datetime_stands_in_for_a_missing_date_and_never_overrules_one(tmp_path, kind):
    statements = []
    for table, (column, _) in DATES.items():
        statements.append(f"ALTER TABLE {table} ADD {column}time {kind}")
        statements.append(
            f"INSERT INTO {table} (person_id, {column}, {column}time) "
            "VALUES (1, '2010-01-01', '2011-02-02 10:00:00'), (2, NULL, '2012-03-03 23:59:00'), (3, NULL, NULL)"
        )
    with rf.connect(TinyCdm().write(tmp_path / "cdm.duckdb", *statements)) as cdm:
        for table, (_, alias) in DATES.items():
            sql = f"SELECT CAST({alias} AS VARCHAR) FROM {cdm.catalog.view(table)} e WHERE {alias} IS NOT NULL"
            assert sorted(day for (day,) in cdm.engine.texts(sql, 1)) == ["2010-01-01", "2012-03-03"]


@pytest.mark.parametrize("kind", ["BOOLEAN", "INTEGER", "DOUBLE"])
def test_an_empty_datetime_that_was_stored_as_another_type_is_ignored(postgres, tmp_path, kind):
    path = TinyCdm().write(
        tmp_path / "cdm.duckdb",
        f"ALTER TABLE death ADD death_datetime {kind}",
        "INSERT INTO death (person_id, death_date) VALUES (1, '2010-01-01')",
    )
    with rf.connect(postgres.url, cdm_schema=postgres.copy(path)) as cdm:
        sql = f"SELECT CAST(death_date AS VARCHAR) FROM {cdm.catalog.view('death')} e"
        assert [day for (day,) in cdm.engine.texts(sql, 1)] == ["2010-01-01"]


def test_a_missing_observation_period_is_not_blamed_on_the_schema(tmp_path):
    path = TinyCdm().write(tmp_path / "cdm.duckdb", "DROP TABLE observation_period")
    with pytest.raises(DatabaseError, match=r"no observation_period table.*load it") as caught:
        rf.connect(path)
    assert "--cdm-schema" not in str(caught.value)
