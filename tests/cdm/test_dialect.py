import re

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohdsi_rarefeat.cdm.dialect import Dialect, _read
from ohdsi_rarefeat.cdm.traits import TRAITS
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import bundled
from tests.support.emulation import EmulatedEngine

SAME_EVERYWHERE = {"ABS", "CAST", "COALESCE", "COUNT", "DENSE_RANK", "LOWER", "MAX", "MIN", "NULLIF", "REPLACE"}
SAME_EVERYWHERE |= {"ROW_NUMBER", "SUM", "UPPER"}
FOR_ONE_ENGINE = r"(duckdb|oracle|postgres|redshift)_.*|engine_edition"


def test_the_templates_use_only_what_is_translated():
    names = [path.stem for path in bundled("sql").glob("*.sql") if not re.fullmatch(FOR_ONE_ENGINE, path.stem)]
    assert len(names) > 30
    for name in names:
        assert set(re.findall(r"(\w+)\(", _read(name))) <= SAME_EVERYWHERE | set(TRAITS["oracle"].syntax.functions)
        assert not re.search(r"%|\bTOP\b", Dialect("oracle").fill(_read(name).replace("@", "")))


@pytest.mark.parametrize(("text", "message"), [("a * b % 7", "in parentheses"), ("DATEDIFF(YEAR, a, b)", "for DAY")])
def test_what_would_be_mistranslated_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        Dialect("bigquery").fill(text)


SUMS = st.recursive(
    st.integers(0, 9).map(str),
    lambda terms: (
        st.builds("{} - {}".format, terms, terms)
        | st.builds("({} * {})".format, terms, terms)
        | st.builds("({}) % {}".format, terms, st.integers(1, 9))
    ),
    max_leaves=8,
).map("({})".format)


@settings(max_examples=40)
@given(SUMS)
def test_a_remainder_keeps_its_value_as_a_function(expression):
    try:
        translated = Dialect("oracle").fill(expression)
    except ValueError:
        assert "* (" in expression
        return
    assert "%" not in translated
    assert duckdb.execute(f"SELECT {expression} = {translated}").fetchone() == (True,)


@pytest.mark.parametrize("name", ["oracle", "sql server"])
def test_a_long_list_of_codes_is_cut_and_loses_none(name):
    engine = EmulatedEngine(name)
    test = engine.dialect.among("code", map(str, range(2001)))
    rows = engine.dialect.constant_rows(["code"], [["0"], ["1500"], ["999"], ["2001"]])
    assert test.count(" IN ") == 3
    assert sorted(engine.texts(f"SELECT code FROM {rows} WHERE {test}", 1)) == [("0",), ("1500",), ("999",)]


@pytest.mark.parametrize("name", TRAITS)
def test_a_code_may_have_a_tab_or_a_line_end_around_it(name):
    engine = EmulatedEngine(name)
    literal = engine.dialect.literal("\tI10\r\n")
    assert engine.texts(engine.dialect.select_constants(literal), 1) == [("\tI10\r\n",)]
    assert ("\n" in literal) == (name != "bigquery")


@pytest.mark.parametrize("value", ["it's", "a\\b", "a\0"])
def test_text_that_engines_escape_differently_is_refused(value):
    with pytest.raises(InputError, match="cannot be used in a query"):
        Dialect("postgresql").literal(value)


@pytest.mark.parametrize("odd", ["", " a ", "a\r\n", "{0}", "1,2", "é", -(2**63), 2**63 - 1])
def test_a_list_that_travels_as_one_text_keeps_each_value(odd):
    values = [odd, *map(type(odd), range(10, 300))]
    test = Dialect("duckdb").among("value", values)
    assert ("STRING_SPLIT" in test) == (odd != "1,2")
    rows = [*values, type(odd)(1), None]
    found = duckdb.execute(f"SELECT value FROM (SELECT UNNEST(?) AS value) WHERE {test}", [rows]).fetchall()
    assert sorted(value for (value,) in found) == sorted(values)
