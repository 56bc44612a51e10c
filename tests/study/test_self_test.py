"""The self-test passes where the queries are right, and names the cause where they are not."""

from contextlib import closing
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
from circe import sqlrender
from sqlalchemy.dialects import mssql, oracle
from sqlglot import exp
from sqlglot.dialects import BigQuery, Redshift

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm import dialect
from ohdsi_rarefeat.cdm.traits import TRAITS
from ohdsi_rarefeat.core.errors import DatabaseError
from ohdsi_rarefeat.study.engine_checks.example import example
from ohdsi_rarefeat.study.engine_checks.studies import study_checks
from tests.support.emulation import emulated_cdm
from tests.support.extractions import mci_members
from tests.support.reference_cohorts import draw_of
from tests.support.studies import quick_study

N_CHECKS = 19
RESERVED = {
    "bigquery": BigQuery.generator_class.RESERVED_KEYWORDS,
    "oracle": oracle.base.RESERVED_WORDS,
    "redshift": Redshift.generator_class.RESERVED_KEYWORDS,
    "sql server": mssql.base.RESERVED_WORDS,
    "synapse": mssql.base.RESERVED_WORDS,
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return mci_members(1).write(tmp_path_factory.mktemp("self_test") / "cdm.duckdb")


@pytest.fixture
def mistranslate(monkeypatch):
    def change(function, pattern):
        traits = TRAITS["duckdb"]
        syntax = replace(traits.syntax, functions={**traits.syntax.functions, function: pattern})
        monkeypatch.setitem(TRAITS, "duckdb", replace(traits, syntax=syntax))
        dialect._translated.cache_clear()

    yield change
    dialect._translated.cache_clear()


def failures(cdm):
    table = rf.self_test(cdm).table
    return dict(table[table.status != "ok"][["item", "finding"]].to_numpy())


def test_it_passes_on_duckdb_before_the_other_checks(file):
    first, second, *_ = rf.check("mci_ad", file, self_test=True).table.itertuples()
    assert (first.item, first.finding) == ("Self-test", f"All {N_CHECKS} checks gave the known answers")
    assert second.item == "Methods"


def test_it_passes_on_postgresql_for_a_role_that_may_read_nothing(postgres, file):
    schema = postgres.copy(file)
    postgres.execute(f"REVOKE SELECT ON ALL TABLES IN SCHEMA {schema} FROM reader")
    with rf.connect(postgres.url, cdm_schema=schema) as cdm:
        assert failures(cdm) == {}


def test_the_templates_mean_the_same_to_ohdsis_translator(file, monkeypatch):
    def translated(text, name):
        return sqlrender.translate(text.replace("FLOAT", "DOUBLE"), name).strip()  # its FLOAT has three decimals

    monkeypatch.setattr(dialect, "_translated", translated)
    with rf.connect(file) as cdm:
        for check in study_checks(cdm.engine):
            assert check.find() == check.answer


@pytest.mark.parametrize("name", RESERVED)
def test_it_passes_on_what_sqlglot_makes_of_a_warehouses_sql(name):
    with closing(emulated_cdm(name)) as cdm:
        assert failures(cdm) == {}
    statements = cdm.engine.statements
    assert all(isinstance(each, exp.Query) for each in statements.values())
    nodes = [node for each in statements.values() for node in each.walk()]
    names = {node.name.lower() for node in nodes if isinstance(node, exp.Identifier) and not node.quoted}
    assert not names & set(map(str.lower, RESERVED[name]))
    # What these engines refuse, and DuckDB does not.
    without_from = [node for node in nodes if isinstance(node, exp.Select) and not node.args.get("from_")]
    if name in ("bigquery", "oracle"):
        assert not without_from
        assert not any("%" in sql for sql in statements)
    if name in ("oracle", "sql server", "synapse"):
        assert max(len(node.expressions) for node in nodes if isinstance(node, exp.In)) <= 1000
    if name != "sql server":
        assert not any(isinstance(node, exp.Values) for node in nodes)


@pytest.mark.parametrize(
    ("function", "pattern", "finding"),
    [
        ("DATEDIFF", "({1} - {2})", "gave -92, where 92 is right."),
        ("DATEADD", "({2} + TO_MONTHS({1}))", "gave 2019-08-31, where 2012-04-01 is right."),
        ("DATEFROMPARTS", "MAKE_DATE({0}, {2}, {1})", "gave 1800-03-02, where 1800-02-03 is right."),
        ("YEAR", "ISOYEAR({0})", "gave 2013, where 2012 is right."),
        ("GETDATE", "SYSDATE", "failed with: Cannot read"),
    ],
)
def test_a_mistranslated_date_function_is_named(function, pattern, finding, mistranslate, file):
    mistranslate(function, pattern)
    found = failures(file)
    assert list(found) == [function]
    assert found[function].startswith(finding)


def test_a_fault_that_no_single_function_shows_is_found_by_the_studies(mistranslate, file):
    mistranslate("DATEDIFF", "ABS({2} - {1})")
    assert "Codes in a window" in failures(file)


def test_an_untried_engine_is_tested_before_anything_else(mistranslate, file, tmp_path, monkeypatch):
    mistranslate("YEAR", "ISOYEAR({0})")
    with rf.connect(file) as cdm:
        cdm.engine.needs_self_test = True
        with pytest.raises(DatabaseError, match=r"self-test failed.*\nYEAR: gave 2013"):
            rf.run(quick_study(), cdm, tmp_path / "out")
        assert not (tmp_path / "out").exists()
        with pytest.raises(DatabaseError, match="self-test failed"):
            rf.extract("mci_ad", cdm)
        found = rf.check("mci_ad", cdm)
        assert not found.can_run
        assert found.table.item.tolist() == ["Self-test"]
        monkeypatch.setenv("RAREFEAT_SKIP_SELF_TEST", "1")
        assert "Self-test" not in rf.check("mci_ad", cdm).table.item.tolist()


def test_the_known_sample_is_that_of_plain_python():
    visitors = {int(row[1]) for row in example().rows("visit_occurrence")[1:]}
    drawn = sorted(visitors, key=lambda person: draw_of(person, example().seed))[:2]
    assert {int(line.split()[0]) for line in example().answers["Repeated entries, sampled"]} == set(drawn)
    assert set(drawn) != set(sorted(visitors)[:2])


@pytest.mark.parametrize("person", [5, 6])
def test_the_known_background_days_are_those_of_plain_python(person):
    prime = 2**31 - 1
    first_key, second_key = (int(key) % prime for key in np.random.SeedSequence(example().seed).generate_state(2))
    spread = person * 1103515245 + first_key
    draw = (spread**2 + spread) ** 2 + second_key
    days = [date.fromisoformat(row[1]) for row in example().rows("condition_occurrence") if row[0] == str(person)]
    chosen = min(days, key=lambda day: pow(draw + (day - date(1800, 1, 1)).days * 1103515245, 2, prime))
    assert f"{person} {chosen + timedelta(1)}" in example().answers["Background sample"]
