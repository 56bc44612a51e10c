"""Which rows a concept set matches."""

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.concept_sets import resolve
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.design.files import parse_study
from ohdsi_rarefeat.design.plan import plan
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
    "I21.2 before a line end": {"value": "I21.29\r\n"},
    "I21.4": {"source": "ICD10CM:I21.4"},
    "WHO I21.0": {"source": "ICD10:I21.0"},
    "graft as an observation": {"source": "ICD10CM:Z95.1", "table": "observation"},
    "ambiguous": {"value": "E8801"},
    "CPT by value": {"value": "93458", **PROCEDURES},
    "PCS by standard concept": {"standard": "ICD10PCS:B2111ZZ", **PROCEDURES},
    "ICD-9 procedure by value": {"value": "3722", **PROCEDURES},
    "E11.9 under grandchild": {"source": "ICD10CM:E11.9", "standard": 12},
    "E11.65 under grandchild": {"source": "ICD10CM:E11.65", "standard": 12},
    "E11.69 by value under grandchild": {"source": None, "value": "E1169", "standard": 12},
    "German I50.01": {"source": "ICD10GM:I50.01"},
    "Korean I50.01": {"source": "KCD7:I50.01"},
    "WHO I50.9": {"source": "ICD10:I50.9"},
    "suspected I50.9": {"source": "ICD10GM:I50.9V"},
    "new E11.A": {"value": "E11A"},
    "C7A.1": {"value": "C7A.1"},
    "local": {"value": "hf-1"},
    "beta blocker": {"standard": 20, "table": "drug_exposure"},
}
DIABETES = ["E11.9 under grandchild", "E11.65 under grandchild", "E11.69 by value under grandchild"]


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    cdm = TinyCdm()
    cdm.concept("SNOMED:c", 12, parents=[cdm.concept("SNOMED:b", 11, parents=[cdm.concept("SNOMED:a", 10)])])
    cdm.concept("ICD10CM:E11.6", 30)
    cdm.concept("RxNorm:metoprolol", 20, parents=[cdm.concept("ATC:C07AB02", parents=["ATC:C07"])])
    for person, row in enumerate(ROWS.values()):
        cdm.event(person, 0, **row)
    with rf.connect(cdm.write(tmp_path_factory.mktemp("sets") / "cdm.duckdb")) as database:
        yield Inventory(database, ["ICD9CM", "ICD10CM"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"concepts": [10]}, ["parent", "child", "grandchild", *DIABETES]),
        ({"exact_concepts": [11]}, ["child"]),
        ({"concepts": [10], "excluded_concepts": [11]}, ["parent"]),
        ({"codes": {"SNOMED": ["b"]}}, ["child", "grandchild", *DIABETES]),
        (
            {"codes": {"ICD10CM": ["I21.0-I21.3"]}},
            ["I21.0 by concept", "I21.3 by value", "I21.3 beside an unknown concept", "I21.2 before a line end"],
        ),
        ({"codes": {"icd10": ["i21"]}}, ["WHO I21.0"]),
        ({"codes": {"ICD10CM": ["Z95"]}}, ["graft as an observation"]),
        ({"codes": {"ICD10CM": ["Z95"]}, "domain": "condition"}, []),
        ({"codes": {"ICD10CM": ["E88"], "ICD9CM": ["E880"]}}, []),
        ({"codes": {"CPT4": ["93458"]}}, ["CPT by value"]),
        ({"codes": {"cpt-4": ["93458", "93459"]}}, ["CPT by value"]),
        ({"concepts": [12], "excluded_concepts": [30]}, ["grandchild", "E11.9 under grandchild"]),
        ({"codes": {"ICD10": ["I50"]}}, ["German I50.01", "Korean I50.01", "WHO I50.9"]),
        ({"codes": {"ICD10GM": ["I50.-"]}}, ["German I50.01", "Korean I50.01", "WHO I50.9"]),
        ({"codes": {"ICD10GM": ["I50.01"]}}, ["German I50.01"]),
        ({"codes": {"ICD-10-CM": ["E11.6x"]}}, DIABETES[1:]),
        ({"codes": {"ICD10CM": ["E1*"]}}, [*DIABETES, "new E11.A"]),
        ({"codes": {"ICD10CM": ["E11.A"]}}, ["new E11.A"]),
        ({"codes": {"ICD10CM": ["C00\N{EN DASH}C96"]}}, ["C7A.1"]),
        ({"codes": {"ICD10CM": ["C76-C80"]}}, []),
        ({"codes": {"Hospital": ["HF-1"]}}, ["local"]),
        ({"codes": {"ATC": ["C07-C09"]}, "domain": "drug"}, ["beta blocker"]),
        ({"codes": {"ICD10PCS": ["B211"]}}, ["PCS by standard concept"]),
        ({"codes": {"ICD9Proc": ["37.2"]}}, ["ICD-9 procedure by value"]),
        ({"codes": {"ICD9CM": ["372.2"]}}, []),
    ],
)
def test_rows_matched(inventory, settings, expected):
    resolved = resolve({"set": ConceptSet(**settings)}, inventory)["set"]
    cdm = inventory.cdm
    queries = (f"SELECT person_id FROM {cdm.catalog.view(t)} e WHERE {test}" for t, test in resolved.tests.items())
    persons = sorted(int(person) for sql in queries for (person,) in cdm.engine.texts(sql, 1))
    assert [list(ROWS)[person] for person in persons] == expected
    assert resolved.n_rows == len(expected)


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ({"ICD10CM": ["I21", "I53"]}, "no code ICD10CM I53"),
        ({"ICD10CM": ["I5O"]}, "no code ICD10CM I5O"),
        ({"ICD10CM": ["I21.x1"]}, "no code ICD10CM I21.X1"),
        ({"ICD9CM": ["428.7"]}, "no code ICD9CM 428.7"),
        ({"ICD10PCS": ["210"]}, "no code ICD10PCS 210"),
        ({"CPT4": ["9345"]}, "no code CPT4 9345"),
        ({"CPT4": ["93454-93461"]}, "no code CPT4 93454-93461"),
        ({"Read": ["G58%"]}, "no code Read G58%"),
        ({"CPT": ["93458"]}, "no vocabulary named 'CPT'. Did you mean 'CPT4'"),
        ({"Clinic": ["a"]}, "no vocabulary named 'Clinic'"),
    ],
)
def test_a_doubtful_code_that_the_site_lacks_is_refused(inventory, codes, message):
    with pytest.raises(InputError, match=f"In concept_sets.heart: there is {message}"):
        resolve({"heart": ConceptSet(codes=codes)}, inventory)


def test_an_unlisted_subcode_that_the_site_lacks_is_named(inventory):
    with pytest.warns(RarefeatWarning, match=r"ICD10CM I21\.7 matches nothing"):
        assert resolve({"set": ConceptSet(codes={"ICD10CM": ["I21.7", "I21.4"]})}, inventory)["set"].n_rows == 1


def test_a_stored_study_with_a_malformed_code_opens_but_is_refused_before_any_query():
    stored = b"""
        format_version: 1
        concept_sets: {sepsis: {codes: {ICD9CM: ["38.9"], ICD9: ["41"]}}}
        cohort: {entry: sepsis}
        outcome: {event: death, risk_window_end: 30}
    """
    study = parse_study(stored, "The stored study")
    assert (
        study.design_hash == "296d752d24359469d2d4f5cc55675400a71f9a95f9d0153ac095579d1b1294f1"
    )  # the first release's
    with pytest.raises(InputError, match=r"In concept_sets\.sepsis: 38\.9 is no ICD9CM code"):
        plan(study)
    with pytest.raises(InputError, match=r"038\.9"):
        resolve(study.concept_sets, inventory=None)
