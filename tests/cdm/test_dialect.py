import pytest

from ohdsi_rarefeat.cdm.dialect import translate


@pytest.mark.parametrize(("dialect", "expected"), [("duckdb", "LENGTH(a)"), ("postgresql", "CHAR_LENGTH(a)")])
def test_ohdsi_sql_is_translated(dialect, expected):
    assert translate("LEN(a)", dialect) == expected
