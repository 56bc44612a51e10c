import re

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.study import memory
from ohdsi_rarefeat.study.check import check
from tests.support.extractions import add_cad_member, mci_members
from tests.support.tiny_cdm import TinyCdm

NO_METHODS = {"selections": {}, "analyses": []}


def checked(cdm, folder, overrides=NO_METHODS, *statements, study="mci_ad"):
    with rf.connect(cdm.write(folder / "cdm.duckdb", *statements)) as database:
        found = check(rf.load_study(study, overrides), database)
    table = found.table.set_index("item")
    assert ((table.remedy != "") == (table.status != "ok")).all()
    assert found.can_run == ("problem" not in set(table.status))
    return table


def site(members=20, cases=8):
    cdm = mci_members(*range(members))
    for person in range(members):
        cdm.event(person, -5, "ICD10CM:I10")
    for person in range(cases):
        cdm.event(person, 100, "ICD10CM:G30.9")
    return cdm


@pytest.mark.parametrize("study", ["mci_ad", "cad_mortality"])
def test_a_good_site_can_run_and_the_figures_are_a_runs(simulated_cdm, study):
    with rf.connect(simulated_cdm) as cdm:
        found, extraction = check(study, cdm), rf.extract(study, cdm)
    findings = found.table.set_index("item").finding
    cases = {person for data in extraction.values() for person in data.rows.person_id[data.y == 1]}
    assert found.can_run
    assert list(found.table) == ["item", "status", "finding", "remedy"]
    assert len(findings) <= 17
    assert findings["Database"].startswith("CDM 5.4")
    assert findings["Attrition"].endswith(f"\n{len(extraction.cohort.members):,} persons in the cohort")
    assert findings["Cases"] == f"{len(cases)} persons with the outcome"
    assert f"{memory.estimated_bytes(rf.load_study(study), extraction) / 1e9:.1f} GB" in findings["Memory"]


def test_postgres_gives_the_same_table(simulated_cdm, postgres, simulated_schema):
    with rf.connect(simulated_cdm) as file, rf.connect(postgres.url, cdm_schema=simulated_schema) as server:
        assert check("mci_ad", server).table[:-1].equals(check("mci_ad", file).table[:-1])  # free memory varies


def test_no_small_count_shows_or_can_be_worked_out(tmp_path):
    cdm = site(members=40, cases=37)
    for person in (101, 102, 103):
        cdm.person(person, born=1990)
        cdm.event(person, 0, "ICD10CM:G31.84")
        cdm.event(person, 0, value="no code")
        cdm.tables["death"].append((person, None))
    findings = checked(cdm, tmp_path, NO_METHODS | {"min_cell_count": 11}).finding
    assert findings["Attrition"].splitlines() == [
        "Withheld: A first record of mild cognitive impairment",
        '<11 removed by "Age at least 50"',
        "40 persons in the cohort",
    ]
    assert findings["Cases"] == "all but <11 persons with the outcome"
    assert findings["Data faults"] == "<11: Deaths without a date"
    assert findings["Codes: diagnoses"].splitlines() == [
        "about 110 rows (100%) read by their source concept",
        "<11 rows lost, for want of a usable code",
    ]
    assert not re.search(r"\b(3|43|37)\b(?! concepts)", " ".join(findings.drop("Memory")))


def test_faults_are_counted(tmp_path):
    cdm = site()
    cdm.person(0, observed=[(5, 4), (0, None)])
    cdm.person(50, born=None, observed=[])
    cdm.tables["observation_period"].append((51, *cdm.tables["observation_period"][0][1:]))
    cdm.event(1, -2001, "ICD10CM:I10")
    cdm.event(None, 0, "ICD10CM:I10", table="observation")
    assert checked(cdm, tmp_path, NO_METHODS | {"min_cell_count": 1}).finding["Data faults"].splitlines() == [
        "1: Persons listed more than once",
        "1: Persons without an observation period",
        "1: Observed persons who are not in the person table",
        "1: Conditions before or after all of a person's observation",
        "1: Persons without a year of birth",
        "2: Observation periods that lack a date or end before they start",
        "1: Events without a person or a date",
    ]


def test_an_incomplete_vocabulary_and_missing_tables_are_named(tmp_path):
    cdm = TinyCdm()
    add_cad_member(cdm, 1)
    table = checked(cdm, tmp_path, NO_METHODS, "DROP TABLE visit_occurrence", study="cad_mortality")
    assert "concept lacks ATC, CPT4, SNOMED" in table.finding["Vocabulary"]
    assert "Not in the vocabulary: 317576" in table.finding["Concept set cad"]
    assert "drug_exposure is empty, visit_occurrence is missing" in table.finding["Tables"]
    assert table.index[table.status == "problem"].tolist() == ["Outcome", "Data sets"]


@pytest.mark.parametrize(
    ("overrides", "statement", "item", "text"),
    [
        ({"analyses": [{"model": "logistik"}]}, None, "Methods", "logistik"),
        ({"cohort.min_age": 90}, None, "Attrition", 'step 5, "Age at least 90"'),
        ({"cohort.entry": {"table": "results.cohort", "id": 1}}, None, "Attrition", "no cohort table"),
        ({"outcome.risk_window_end": 99}, None, "Cases", "0 persons"),
        ({"datasets.history.windows": [[-4, -1]]}, None, "Data set history", "0 diagnoses"),
        ({}, "ALTER TABLE observation DROP observation_date", "Tables", "no column observation_date"),
    ],
)
def test_what_would_stop_a_run_is_a_row(tmp_path, overrides, statement, item, text):
    table = checked(site(), tmp_path, NO_METHODS | overrides, *filter(None, [statement]))
    assert table.index[table.status == "problem"].tolist() == [item]
    assert text in table.finding[item] + table.remedy[item]


def test_too_little_memory_is_a_problem(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**8)
    assert checked(site(), tmp_path).status["Memory"] == "problem"
