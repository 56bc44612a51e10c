import hashlib
import json
import zipfile

import duckdb
import pytest
from circe.api import build_cohort_query, cohort_expression_from_json

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import DatabaseError, RarefeatWarning
from ohdsi_rarefeat.simulate import simulate
from tests.support.atlas import changed, definition, rule, run_as_atlas, start_dates
from tests.support.tiny_cdm import EVENT_TABLES

LIBRARY = [33, 71, 100, 142, 197, 522, 862, 863, 1031, 1299]


def plain_circe(given, path):
    return run_as_atlas(build_cohort_query(cohort_expression_from_json(json.dumps(given))), path)


@pytest.fixture(scope="module")
def small_cdm(tmp_path_factory):
    path = tmp_path_factory.mktemp("atlas") / "cdm.duckdb"
    simulate(path, 500, 3)
    return path


@pytest.fixture(scope="module")
def small_schema(postgres, small_cdm):
    return postgres.copy(small_cdm)


@pytest.fixture(scope="module")
def library(third_party_data):
    return {n: json.loads((third_party_data / "atlas_cohorts" / f"{n}.json").read_bytes()) for n in LIBRARY}


@pytest.fixture(scope="module")
def library_cdm(library, small_cdm):
    """The simulation, with each concept that the definitions name recorded at a few visits."""
    sets = [each for given in library.values() for each in given["ConceptSets"]]
    domains = {i["concept"]["CONCEPT_ID"]: i["concept"]["DOMAIN_ID"] for s in sets for i in s["expression"]["items"]}
    statements = [
        f"CREATE TEMP TABLE named AS FROM (VALUES {', '.join(map(str, domains.items()))}) t(id, domain)",
        "INSERT INTO concept_ancestor SELECT id, id, 0, 0 FROM named WHERE id NOT IN (SELECT concept_id FROM concept)",
        "INSERT INTO concept_ancestor VALUES (4329847, 312327, 1, 1), (4329847, 4296653, 2, 2)",  # kinds of infarction
        """INSERT INTO concept BY NAME SELECT id AS concept_id, domain AS domain_id, 'SNOMED' AS vocabulary_id,
        id AS concept_code, 'Named' AS concept_name FROM named WHERE id NOT IN (SELECT concept_id FROM concept)""",
    ]
    statements += [
        f"""INSERT INTO {table} BY NAME SELECT 1000000000 + row_number() OVER () AS {table}_id, person_id,
        id AS {prefix}_concept_id, visit_start_date AS {day}, visit_occurrence_id
        FROM visit_occurrence, named WHERE domain = '{prefix.title()}' AND (visit_occurrence_id + id * 7) % 1999 = 0"""
        for table, (prefix, day) in EVENT_TABLES.items()
    ]
    return changed(small_cdm, small_cdm.with_name("library.duckdb"), *statements)


@pytest.fixture(scope="module")
def library_schema(postgres, library_cdm):
    return postgres.copy(library_cdm)


@pytest.mark.parametrize("number", LIBRARY)
def test_the_phenotype_library_is_equal_on_both_engines(number, library, library_cdm, postgres, library_schema):
    with rf.connect(library_cdm) as file, rf.connect(postgres.temp_url, cdm_schema=library_schema) as server:
        ours = start_dates(library[number], file)
        assert ours
        assert start_dates(library[number], server) == ours
    assert plain_circe(library[number], library_cdm) == ours


def test_a_study_runs_on_two_atlas_cohorts(third_party_data, postgres, small_cdm, small_schema):
    target, outcome = ({"atlas": str(third_party_data / "atlas_cohorts" / f"{n}.json")} for n in (863, 100))
    study = rf.load_study(
        "mci_ad", {"cohort.entry": target, "cohort.exclude.0.event": outcome, "outcome.event": outcome}
    )
    before = hashlib.sha256(small_cdm.read_bytes()).digest()
    with rf.connect(small_cdm) as file, rf.connect(postgres.temp_url, cdm_schema=small_schema) as server:
        ours, theirs, again = (rf.extract(study, cdm)["history"] for cdm in (file, server, server))
        by_concepts = {"concept_sets.mci.codes": {}, "concept_sets.alzheimers.codes": {}}
        expected = rf.extract(rf.load_study("mci_ad", by_concepts), file)["history"]
    assert 0 < ours.y.sum() < len(ours.y)
    for data in (theirs, again, expected):
        assert data.rows.equals(ours.rows)
        assert (data.X != ours.X).nnz == 0
    assert hashlib.sha256(small_cdm.read_bytes()).digest() == before


def test_eunomia_runs_as_it_comes(third_party_data, library, tmp_path):
    with zipfile.ZipFile(third_party_data / "omop" / "gibleed.zip") as archive:
        path = archive.extract(next(name for name in archive.namelist() if name.endswith(".duckdb")), tmp_path)
    with rf.connect(path) as cdm:
        assert len({person for person, _ in start_dates(library[100], cdm)}) == 136


def test_only_the_result_is_kept_and_only_for_the_session(postgres, small_schema):
    made = "SELECT relpersistence FROM pg_class WHERE relname LIKE 'rarefeat%'"
    with rf.connect(postgres.admin_url, cdm_schema=small_schema) as cdm:
        assert start_dates(definition(), cdm)
        assert postgres.execute(f"{made} AND pg_get_userbyid(relowner) = 'admin'") == [("t",)]


@pytest.mark.parametrize("read_only", [False, True])
def test_a_role_without_temporary_tables_is_told_so(read_only, postgres, small_schema):
    url = f"{postgres.temp_url}?options=-c%20default_transaction_read_only%3Don" if read_only else postgres.url
    with rf.connect(url, cdm_schema=small_schema) as cdm:
        with pytest.raises(DatabaseError, match=r"needs temporary tables.*name its cohort table"):
            start_dates(definition(), cdm)
        assert cdm.count("person") == 500


def test_eras_censoring_and_distinct_counts_match_plain_circe(small_cdm, postgres, small_schema):
    with duckdb.connect(small_cdm, read_only=True) as database:
        [(drug,)] = database.sql("SELECT mode(drug_concept_id) FROM drug_exposure WHERE drug_concept_id > 0").fetchall()
    twice = {"Occurrence": {"Type": 2, "Count": 2, "IsDistinct": True, "CountColumn": "START_DATE"}}
    given = definition(
        {"DrugExposure": {"CodesetId": 1, "Age": {"Op": "gte", "Value": 60}}},
        concepts=[drug],
        InclusionRules=[{"name": "", "expression": rule({"VisitOccurrence": {}}, **twice)}],
        EndStrategy={"CustomEra": {"DrugCodesetId": 1, "GapDays": 30, "Offset": 5}},
        CensoringCriteria=[{"Death": {}}],
        CensorWindow={"StartDate": "2012-01-01", "EndDate": "2018-06-30"},
    )
    expected = plain_circe(given, small_cdm)
    with rf.connect(small_cdm) as file, rf.connect(postgres.temp_url, cdm_schema=small_schema) as server:
        assert start_dates(given, file) == start_dates(given, server) == expected != []


def test_every_accepted_kind_of_record_can_be_read(small_cdm):
    kinds = """ConditionOccurrence DrugExposure ProcedureOccurrence VisitOccurrence Observation Measurement Death
    DeviceExposure ObservationPeriod ConditionEra DrugEra DoseEra Episode"""
    with rf.connect(small_cdm) as cdm:
        found = start_dates(definition(*({kind: {}} for kind in kinds.split())), cdm)
    assert len({person for person, _ in found}) == 500


def test_text_filters_stay_text(small_cdm, tmp_path):
    text = "YEAR(x) + LEN(y), INTO z"  # what the translator would rewrite
    path = changed(
        small_cdm,
        tmp_path / "cdm.duckdb",
        f"UPDATE condition_occurrence SET stop_reason = '{text}' WHERE person_id % 50 = 0",
    )
    with rf.connect(path) as cdm:
        found = start_dates(definition({"ConditionOccurrence": {"StopReason": {"Text": text, "Op": "eq"}}}), cdm)
    assert {person % 50 for person, _ in found} == {0}


def test_capitals_timestamps_and_a_vocabulary_schema_change_nothing(small_cdm, tmp_path, postgres):
    path = changed(
        small_cdm,
        tmp_path / "cdm.duckdb",
        "UPDATE concept SET invalid_reason = ''",
        """CREATE TABLE shouted AS SELECT condition_occurrence_id "CONDITION_OCCURRENCE_ID", person_id "PERSON_ID",
        condition_concept_id::VARCHAR "CONDITION_CONCEPT_ID",
        condition_start_date + INTERVAL 13 HOUR "CONDITION_START_DATE" FROM condition_occurrence""",
        'DROP TABLE condition_occurrence; ALTER TABLE shouted RENAME TO "CONDITION_OCCURRENCE"',
    )
    schemas = {
        "cdm_schema": postgres.copy(
            path, "Odd @into; 'x' #1", tables={"person", "observation_period", "CONDITION_OCCURRENCE"}
        ),
        "vocabulary_schema": postgres.copy(path, tables={"concept", "concept_ancestor"}),
    }
    given = definition(concepts=[134057])
    with rf.connect(small_cdm) as clean, rf.connect(postgres.temp_url, **schemas) as dirty:
        assert start_dates(given, dirty) == start_dates(given, clean) != []


def test_a_missing_table_is_empty_and_a_missing_vocabulary_is_an_error(small_cdm, tmp_path):
    given = definition({"ConditionOccurrence": {"CodesetId": 1}}, {"ConditionEra": {"CodesetId": 1}})
    with rf.connect(changed(small_cdm, tmp_path / "a.duckdb", "DROP TABLE condition_era")) as cdm:
        with pytest.warns(RarefeatWarning, match="condition_era"):
            found = start_dates(given, cdm)
        assert found == start_dates(definition(), cdm) != []
    with (
        rf.connect(changed(small_cdm, tmp_path / "b.duckdb", "DROP TABLE concept")) as cdm,
        pytest.raises(DatabaseError, match="needs the concept table"),
    ):
        start_dates(given, cdm)
