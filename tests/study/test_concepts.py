"""The search for concepts and codes."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm import concept_search
from ohdsi_rarefeat.cdm.concept_search import SearchText
from ohdsi_rarefeat.cli import app
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.study.concepts import search_concepts
from tests.support.tiny_cdm import FAMILY_HISTORY, INPATIENT, TinyCdm

ODD_NAMES = ["Alzheimer's disease", "Saline 0.9% [bag]", "a_b \\ c; -- d", "Ménière", "Ödem", "Диабет", "@test {x}"]


def site():
    cdm = TinyCdm()
    cdm.concept("SNOMED:1", 101, name="Heart failure")
    cdm.concept("SNOMED:2", 102, parents=["SNOMED:1"], name="Acute heart failure")
    cdm.concept("SNOMED:3", 103, parents=["SNOMED:1"], name="Failure of the right heart")
    cdm.concept("SNOMED:4", 104, parents=["SNOMED:1"], name="Heart failure of old age")
    cdm.concept("Visit:IP", INPATIENT, name="Inpatient Visit")
    for n, name in enumerate([*ODD_NAMES, "Saline 0.99 xbagx", "axb x cx xx d"]):
        cdm.concept(f"Odd:x{n}", name=name)
    for person in range(12):
        cdm.person(person)
        cdm.visit(person, 0, kind=INPATIENT)
    for person in range(7):
        cdm.event(person, 0, standard=102, value="I5021")
        cdm.event(person, 1, standard=102, value="I5021", table="observation")
    for person in (6, 7, 8):
        cdm.event(person, 0, standard=103, value="I50.9")
    cdm.event(11, 0, standard=FAMILY_HISTORY, value="I50.9", table="observation")
    return cdm


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return site().write(tmp_path_factory.mktemp("concepts") / "cdm.duckdb")


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def cdm(request, path):
    server = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with rf.connect(server.url, cdm_schema=server.copy(path)) if server else rf.connect(path) as opened:
        yield opened


def test_persons_include_descendants_and_small_counts_are_masked(cdm):
    found = search_concepts("failure HEART", cdm)
    concepts = found[found.vocabulary == "SNOMED"]
    assert list(zip(concepts.concept_id, concepts.persons, strict=True)) == [(101, 9), (102, 7), (103, -5), (104, 0)]


def test_a_code_is_found_in_source_values_with_its_headings_but_not_as_family_history(cdm):
    found = search_concepts("i50", cdm, min_cell_count=8)
    assert dict(zip(found.code, found.persons, strict=True)) == {"I50": 9, "I50.2": -8, "I50.21": -8, "I50.9": -8}
    assert found.code.tolist() == sorted(found.code)
    assert pd.isna(found.concept_id).all()


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_text_stays_text(cdm, name):
    for text in (name, name.upper(), name.lower()):
        assert SearchText(text).concepts(cdm).concept_name.tolist() == [name]


def test_the_limit_keeps_exact_matches_and_then_the_commonest(path):
    assert search_concepts("heart failure of old age", path, limit=1).concept_id.tolist() == [104]
    assert search_concepts("hear", path, limit=1).persons.tolist() == [9]


def test_it_needs_no_vocabulary(tmp_path):
    cdm = site()
    del cdm.tables["concept"], cdm.tables["concept_ancestor"]
    assert search_concepts("I50.21", cdm.write(tmp_path / "cdm.duckdb")).persons.tolist() == [7]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (" % ", {}, "Search for some words"),
        ("a" * 201, {}, "up to 200 characters"),
        ("heart", {"limit": 0}, "from 1 to 200"),
        ("heart", {"source_vocabularies": ["ICD1O"]}, "no source vocabulary"),
        ("e", {}, "Over 5 concepts match"),
    ],
)
def test_a_hopeless_search_is_refused(path, monkeypatch, text, options, message):
    monkeypatch.setattr(concept_search, "MAX_CANDIDATES", 5)
    with pytest.raises(InputError, match=message):
        search_concepts(text, path, **options)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["9201"], "9201 Visit IP Inpatient Visit 12"),
        (["right", "heart"], "Failure of the right heart <5"),
        (["heart", "--limit", "1"], "more are not shown"),
        (["unicorn"], "Nothing matches"),
    ],
)
def test_the_command_prints_a_table(path, words, expected):
    ending = CliRunner().invoke(app, ["concepts", *words, "--cdm", str(path)])
    assert ending.exit_code == 0
    assert expected in " ".join(ending.output.split())
