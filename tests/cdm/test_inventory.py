"""What a row means, when its source columns and its standard concept tell different stories."""

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.concept_sets import resolve
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from tests.support.extractions import code_sets, extract_tiny, mci_members, outcomes
from tests.support.tiny_cdm import EXCLUDED, FAMILY_HISTORY, HISTORY_OF, SUSPECTED, TinyCdm

NO_FAMILY_HISTORY = 4051104
OBSERVED = {"table": "observation"}
ROWS = {
    "failure": {"source": "ICD10CM:I50.9", **OBSERVED},
    "failure by value": {"value": "I50.9", **OBSERVED},
    "a relative's failure": {"source": "ICD10CM:I50.9", "standard": FAMILY_HISTORY, **OBSERVED},
    "a relative's failure by value": {"value": "I50.9", "standard": FAMILY_HISTORY, **OBSERVED},
    "a parent's failure, among conditions": {"source": "ICD10CM:I50.9", "standard": "SNOMED:in a parent"},
    "a relative's failure, by SNOMED": {"source": "SNOMED:failure", "standard": FAMILY_HISTORY, **OBSERVED},
    "a relative's failure, hidden": {"source": "SNOMED:family", "value": "I50.9", "standard": FAMILY_HISTORY},
    "past failure": {"source": "ICD10CM:I50.9", "standard": HISTORY_OF, **OBSERVED},
    "suspected failure": {"source": "ICD10CM:I50.9", "standard": SUSPECTED, **OBSERVED},
    "excluded failure": {"source": "ICD10CM:I50.9", "standard": EXCLUDED, **OBSERVED},
    "Z85.3": {"source": "ICD10CM:Z85.3", "standard": HISTORY_OF, **OBSERVED},
    "a relative's Z85.3": {"source": "ICD10CM:Z85.3", "standard": FAMILY_HISTORY, **OBSERVED},
    "Z80.3": {"value": "Z803", "standard": FAMILY_HISTORY, **OBSERVED},
    "no Z80.3": {"value": "Z803", "standard": NO_FAMILY_HISTORY, **OBSERVED},
    "old infarction": {"value": "I25.2", "standard": HISTORY_OF, **OBSERVED},
    "a code that is named as history": {"source": "Read:14A3.", "standard": HISTORY_OF, **OBSERVED},
    "a code that maps to history": {"source": "Read:14A4.", "standard": HISTORY_OF, **OBSERVED},
    "a code that maps to a disease": {"source": "Read:G30..", "standard": HISTORY_OF, **OBSERVED},
    "diabetes behind its standard concept": {"source": "SNOMED:diabetes", "value": "E11.9"},
    "diabetes behind a local concept": {"source": "Hospital:E11.9"},
    "text behind the same standard concept": {"source": "SNOMED:diabetes", "value": "sugar"},
    "E11.9 behind another ICD concept": {"source": "ICD10CM:K21.9", "value": "E11.9"},
    "E11.9 behind a published concept": {"source": "Read:C10..", "value": "E11.9"},
    "a Read code like ICD's": {"source": "Read:G580"},
    "a pair": {"value": "G30.1+F02.80*"},
}
MAPPINGS = """CREATE TABLE concept_relationship AS
    FROM (VALUES (41, 1340204, 'Maps to'), (42, 10, 'Maps to'), (42, 1340204, 'Other'))
    r(concept_id_1, concept_id_2, relationship_id)"""


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def inventory(request, tmp_path_factory):
    cdm = TinyCdm()
    cdm.concept("SNOMED:in a parent", parents=[cdm.concept("SNOMED:family", FAMILY_HISTORY)])
    for key, concept in {"SNOMED:failure": 10, "SNOMED:diabetes": 11, "Read:14A4.": 41, "Read:G30..": 42}.items():
        cdm.concept(key, concept)
    cdm.concept("Read:C10..", 43)
    cdm.concept("Read:14A3.", name="H/O: myocardial infarct")
    for person, row in enumerate(ROWS.values()):
        cdm.event(person, 0, **row)
    path = cdm.write(tmp_path_factory.mktemp("meanings") / "cdm.duckdb", MAPPINGS)
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        database = rf.connect(server.url, cdm_schema=server.copy(path))
    else:
        database = rf.connect(path)
    with database:
        yield Inventory(database, ["ICD9CM", "ICD10CM"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"codes": {"ICD10CM": ["I50"]}, "concepts": [10]}, ["failure", "failure by value"]),
        ({"codes": {"ICD10CM": ["Z85", "Z80", "I25"]}}, ["Z85.3", "Z80.3", "old infarction"]),
        ({"codes": {"Read": ["14A3.", "14A4.", "G30.."]}}, [name for name in ROWS if name.endswith(" history")]),
        ({"concepts": [EXCLUDED]}, ["excluded failure"]),
        ({"codes": {"ICD10CM": ["E11"]}}, ["diabetes behind its standard concept", "diabetes behind a local concept"]),
        ({"concepts": [11]}, ["diabetes behind its standard concept", "text behind the same standard concept"]),
        ({"codes": {"ICD10CM": ["G58"]}}, []),
        ({"codes": {"ICD10CM": ["F02"]}}, ["a pair"]),
    ],
)
def test_rows_matched(inventory, settings, expected):
    cdm = inventory.cdm
    resolved = resolve({"set": ConceptSet(**settings)}, inventory)["set"]
    queries = (f"SELECT person_id FROM {cdm.catalog.view(t)} e WHERE {test}" for t, test in resolved.tests.items())
    persons = sorted(int(person) for sql in queries for (person,) in cdm.engine.texts(sql, 1))
    assert [list(ROWS)[person] for person in persons] == expected
    assert resolved.n_rows == len(expected)


def test_family_history_is_no_entry_criterion_outcome_score_or_feature(tmp_path):
    cdm = mci_members(1, 2)
    cdm.concept("SNOMED:family", FAMILY_HISTORY)
    cdm.person(3)
    cdm.observe(3, 0, FAMILY_HISTORY, 0, "ICD10CM:G31.84")
    for day in (-5, 40):
        cdm.observe(1, day, FAMILY_HISTORY, "SNOMED:dementia", "ICD10CM:G30.9")
    cdm.event(1, -5, "ICD10CM:I50.9", standard=FAMILY_HISTORY)
    cdm.event(2, -5, "ICD10CM:I50.9")
    cdm.event(2, 40, "ICD10CM:G30.9", **OBSERVED)
    data = extract_tiny(cdm, tmp_path)["history"]
    assert data.rows.person_id.tolist() == [1, 2]
    assert outcomes(data) == [0, 1]
    assert data.covariates.chads2.tolist() == [0, 1 / 6]
    assert code_sets(data) == [{"SNOMED:family", f"SNOMED:family={cdm.concept('SNOMED:dementia')}"}, {"ICD10CM:I50.9"}]
    assert "Name of family: Name of dementia" in data.features.name.tolist()


def test_hidden_and_paired_codes_are_features(tmp_path):
    cdm = mci_members(1, 2, 3)
    cdm.event(1, -5, "SNOMED:diabetes", value="E119")
    cdm.event(2, -5, "SNOMED:diabetes", value="sugar")
    cdm.event(3, -5, value="E11.9† H36*")
    data = extract_tiny(cdm, tmp_path)["history"]
    assert code_sets(data) == [{"ICD10CM:E11.9"}, {"SNOMED:diabetes"}, {"ICD10CM:E11.9", "ICD10CM:H36"}]
    assert data.features.concept_id.tolist() == [0, 0, cdm.concept("SNOMED:diabetes")]
    assert data.counts["diagnoses: rows read by their source value"] == 2
