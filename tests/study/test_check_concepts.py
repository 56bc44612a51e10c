"""What the site check says of concept sets."""

import json

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design.plan import plan
from tests.support.atlas import definition, rule
from tests.support.tiny_cdm import TinyCdm

DETAILS = """
ALTER TABLE concept ADD domain_id VARCHAR;
ALTER TABLE concept ADD standard_concept VARCHAR;
ALTER TABLE concept ADD invalid_reason VARCHAR;
ALTER TABLE condition_occurrence ADD condition_occurrence_id BIGINT;
ALTER TABLE condition_occurrence ADD condition_end_date DATE;
UPDATE condition_occurrence SET condition_occurrence_id = rowid;
UPDATE concept SET
  domain_id = CASE concept_id WHEN 13 THEN 'Drug' WHEN 15 THEN 'Observation' ELSE 'Condition' END,
  standard_concept = CASE WHEN concept_id IN (10, 11, 13) THEN 'S' END,
  invalid_reason = CASE concept_id WHEN 12 THEN 'U' END
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    cdm = TinyCdm()
    cdm.concept("SNOMED:child", 11, parents=[cdm.concept("SNOMED:parent", 10)])
    for number, key in enumerate(["SNOMED:old", "RxNorm:pill", "ICD10CM:I11.0", "ICD10CM:Z95.1", "CPT4:93458"], 12):
        cdm.concept(key, number)
    for person in range(6):
        cdm.person(person)
        cdm.event(person, 0, standard=11)
        cdm.event(person, -9, value="I509")
        cdm.event(person, -9, value="I50.9")
        for day in range(1, 20) if person < 4 else ():
            cdm.event(person, day, value="I50.22")  # most rows, but of too few persons
    cdm.event(0, -20, value="I10")
    return cdm.write(tmp_path_factory.mktemp("check") / "cdm.duckdb", DETAILS)


def study(event, **sets):
    return {
        "concept_sets": {"heart": {"codes": {"ICD10CM": ["I50"]}}, **sets},
        "cohort": {"entry": event},
        "outcome": {"event": "heart", "risk_window_end": 30},
    }


def rows(settings, path, **options):
    return rf.check(settings, path, **options).table.set_index("item")


@pytest.mark.parametrize(("min_cell_count", "codes"), [(4, ["I50.22", "I50.9"]), (5, ["I50.9"]), (7, [])])
def test_leading_matches_are_codes_that_enough_persons_have(path, min_cell_count, codes):
    found = rows(study("heart") | {"min_cell_count": min_cell_count}, str(path)).finding["Concept set heart"]
    _, names, *leading = found.splitlines()
    assert names.startswith("Names: ICD10CM I50 (Heart failure")
    assert [word for line in leading for word in line.split() if word.startswith("I50")] == codes


def test_faulty_concepts_are_named(path):
    entry = {
        "domain": "condition",
        "concepts": [10, 12, 13, 14],
        "excluded_concepts": [99],
        "codes": {"ICD10CM": ["Z95.1", "I21.7"], "CPT4": ["93459"]},
    }
    row = rows(study("entry", entry=entry), path).loc["Concept set entry"]
    assert row.status == "warning"
    assert row.finding.splitlines()[2:] == [
        "Leading matches: SNOMED child (Name of child)",
        "Not in the vocabulary: 99",
        "Retired: 12 (Name of old)",
        "In another domain: 13 (Name of pill) [Drug], 15 (Name of Z95.1) [Observation]",
        "Not standard: 14 (Name of I11.0)",
        "Unknown codes: ICD10CM I21.7, CPT4 93459",
    ]


def test_a_licensed_name_is_not_shown(path):
    found = rows(study("entry", entry={"concepts": [10], "codes": {"CPT4": ["93458"]}}), path)
    assert "Names: 10 (Name of parent), CPT4 93458\n" in found.finding["Concept set entry"]


def test_the_sets_of_an_atlas_cohort_are_checked_too(path):
    cohort = definition(
        concepts=(10, 12, 13, 99), AdditionalCriteria=rule({"ConditionOccurrence": {"ConditionSourceConcept": 2}})
    )
    for number, name in ((2, "Sources"), (3, "Unused")):
        items = [{"concept": {"CONCEPT_ID": 14}}]
        cohort["ConceptSets"].append({"id": number, "name": name, "expression": {"items": items}})
    table = rows(study({"atlas": cohort}), path).filter(like="ATLAS", axis=0)
    assert table.status.to_dict() == {"ATLAS set Set": "warning", "ATLAS set Sources": "ok"}
    assert table.finding["ATLAS set Set"].splitlines() == [
        "5 concepts, about 5 rows",
        "Names: 10 (Name of parent), 12 (Name of old), 13 (Name of pill)",
        "Leading matches: SNOMED child (Name of child)",
        "Not in the vocabulary: 99",
        "Retired: 12 (Name of old)",
        "In another domain: 13 (Name of pill) [Drug]",
    ]


def test_codes_of_a_vocabulary_that_is_not_read_point_to_the_setting(path):
    row = rows(study("entry", entry={"codes": {"ICD10GM": ["I50"]}}), path).loc["Concept set entry"]
    assert row.status == "problem"
    assert "name ICD10GM in source_vocabularies" in row.remedy


def test_a_malformed_code_is_the_only_row(path):
    table = rows(study("entry", entry={"codes": {"ICD9CM": ["8.45"]}}), path)
    assert table.status.to_dict() == {"Concept sets": "problem"}
    assert "008.45" in table.remedy.iloc[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_atlas_file_selects_the_same_persons_however_it_was_saved(path, tmp_path, encoding):
    cohort = definition(concepts=(10,))
    cohort["ConceptSets"][0]["name"] = "Sjögren"
    file = tmp_path / "cohort.json"
    file.write_text(json.dumps(cohort, ensure_ascii=False), encoding=encoding)
    with rf.connect(path) as cdm:
        design = rf.load_study(study({"atlas": str(file)}), {"outcome.remove_prior_outcomes": False})
        assert rf.extract(design, cdm)["history"].rows.person_id.tolist() == list(range(6))


def test_an_unreadable_character_that_would_select_other_rows_is_refused(tmp_path):
    cohort = definition({"ConditionOccurrence": {"StopReason": {"Text": "guéri", "Op": "eq"}}})
    file = tmp_path / "cohort.json"
    file.write_text(json.dumps(cohort, ensure_ascii=False), encoding="cp1252")
    with pytest.raises(InputError, match="Save the file as UTF-8"):
        plan(rf.load_study(study({"atlas": str(file)})))
