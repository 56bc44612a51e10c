"""Which rows a concept set matches."""

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.concept_sets import resolve
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from tests.support.tiny_cdm import TinyCdm

PROCEDURES = {"table": "procedure_occurrence"}
ROWS = {
    "parent": {"standard": 10},
    "child": {"standard": 11},
    "grandchild": {"standard": 12},
    "I21.0 by concept": {"source": "ICD10CM:I21.01"},
    "I21.3 by value": {"source": None, "value": "i213 "},
    "I21.3 beside an unknown concept": {"source": 999, "value": "I21.3"},
    "I21.3 beside another concept": {"source": "ICD10CM:I10", "value": "I21.3"},
    "I21.4": {"source": "ICD10CM:I21.4"},
    "WHO I21.0": {"source": "ICD10:I21.0"},
    "graft as an observation": {"source": "ICD10CM:Z95.1", "table": "observation"},
    "ambiguous": {"value": "E8801"},
    "CPT by value": {"value": "93458", **PROCEDURES},
    "PCS by standard concept": {"standard": "ICD10PCS:B2111ZZ", **PROCEDURES},
    "ICD-9 procedure by value": {"value": "3722", **PROCEDURES},
}


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    cdm = TinyCdm()
    cdm.concept("SNOMED:c", 12, parents=[cdm.concept("SNOMED:b", 11, parents=[cdm.concept("SNOMED:a", 10)])])
    for person, row in enumerate(ROWS.values()):
        cdm.event(person, 0, **row)
    with rf.connect(cdm.write(tmp_path_factory.mktemp("sets") / "cdm.duckdb")) as database:
        yield Inventory(database, ["ICD9CM", "ICD10CM"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"concepts": [10]}, ["parent", "child", "grandchild"]),
        ({"exact_concepts": [11]}, ["child"]),
        ({"concepts": [10], "excluded_concepts": [11]}, ["parent"]),
        ({"codes": {"SNOMED": ["b"]}}, ["child", "grandchild"]),
        (
            {"codes": {"ICD10CM": ["I21.0-I21.3"]}},
            ["I21.0 by concept", "I21.3 by value", "I21.3 beside an unknown concept"],
        ),
        ({"codes": {"icd10": ["i21"]}}, ["WHO I21.0"]),
        ({"codes": {"ICD10CM": ["Z95"]}}, ["graft as an observation"]),
        ({"codes": {"ICD10CM": ["Z95"]}, "domain": "condition"}, []),
        ({"codes": {"ICD10CM": ["E88"], "ICD9CM": ["E880"]}}, []),
        ({"codes": {"CPT4": ["93458"]}}, ["CPT by value"]),
        ({"codes": {"CPT4": ["9345"]}}, []),
        ({"codes": {"ICD10PCS": ["B211"]}}, ["PCS by standard concept"]),
        ({"codes": {"ICD9Proc": ["37.2"]}}, ["ICD-9 procedure by value"]),
        ({"codes": {"ICD9CM": ["372.2"]}}, []),
    ],
)
def test_rows_matched(inventory, settings, expected):
    resolved, cdm = resolve({"set": ConceptSet(**settings)}, inventory)["set"], inventory.cdm
    queries = (f"SELECT person_id FROM {cdm.catalog.view(t)} e WHERE {test}" for t, test in resolved.tests.items())
    persons = sorted(int(person) for sql in queries for (person,) in cdm.engine.texts(sql, 1))
    assert [list(ROWS)[person] for person in persons] == expected
    assert resolved.n_rows == len(expected)


@pytest.mark.parametrize("written", ["410.0-6", "410.10-90", "410-", "410.6-410.0", "410-412-414"])
def test_a_range_that_would_match_the_wrong_codes_is_refused(written):
    with pytest.raises(ValueError, match=f"{written} is no range"):
        ConceptSet(codes={"ICD9CM": [written]})


def test_other_ranges_and_hyphens_are_accepted():
    ConceptSet(codes={"ICD9CM": ["410.1 - 410", "V01-V09.1"], "ATC": ["a-C"], "LOINC": ["2345-7"]})
