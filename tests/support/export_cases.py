"""A small CDM that is written in every way that an export must read, and models that use it.

tests/oracles/ohdsi_tools.json holds what OHDSI's R packages made of them, so a change here needs that made again.
"""

import csv
import hashlib
import json
import random
from importlib.resources import files

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.fitting.inputs import ModelInputs
from tests.support import atlas
from tests.support.tiny_cdm import (
    BLACK,
    COLUMNS,
    EVENT_TABLES,
    FAMILY_HISTORY,
    FEMALE,
    HISPANIC,
    HISTORY_OF,
    MALE,
    WHITE,
    TinyCdm,
)

N_PERSONS = 120
ENTRY = 4297400
OUTCOME = 378419
HEART_FAILURE = 316139
KILOGRAM = 9529
VISIT_KINDS = (9201, 9202, 9203)
_TYPES = {"integer": "BIGINT", "float": "DOUBLE", "datetime": "TIMESTAMP"}
_MAPS_TO = {
    "ICD10CM:I50.9": "SNOMED:100002",
    "ICD10CM:I50.1": "SNOMED:100003",
    "ICD9CM:428.0": "SNOMED:100002",
    "ICD10CM:G47.00": "SNOMED:200002",
    "ICD10CM:G47.33": "SNOMED:200003",
    "ICD10CM:G47.52": "SNOMED:200004",
    "ICD9CM:327.42": "SNOMED:200004",
    "ICD9CM:327.23": "SNOMED:200003",
    "ICD10CM:E11.9": "SNOMED:300001",
    "Read:G58..": "SNOMED:100003",
}
# Each is a source, a standard concept, a table and a source value.
_RECORDS = [
    *((source, standard, "condition_occurrence", None) for source, standard in _MAPS_TO.items()),
    (0, "SNOMED:100003", "condition_occurrence", "left heart failure"),
    ("ICD10CM:D3A.00", 0, "condition_occurrence", None),
    ("ICD10CM:Z95.1", "SNOMED:400001", "observation", None),
    ("ICD10CM:Z82.49", "SNOMED:3", "observation", None),
    ("ICD9Proc:37.22", "SNOMED:500001", "procedure_occurrence", None),
    ("CPT4:93458", "CPT4:93458", "procedure_occurrence", None),
    ("NDC:00378003201", "RxNorm:11", "drug_exposure", None),
    ("RxNorm:12", "RxNorm:12", "drug_exposure", None),
    ("ATC:C09AA05", "RxNorm:20", "drug_exposure", None),
    (0, "RxNorm:30", "drug_exposure", "a drug outside ATC"),
]
_BY_VALUE_ALONE = [
    (0, 0, "condition_occurrence", "g4752 "),
    (0, 0, "condition_occurrence", "428.0"),
    (0, 0, "condition_occurrence", "E8889"),  # of ICD-9-CM and of ICD-10-CM alike
    (0, 0, "observation", "Z95.1"),
    (0, 0, "procedure_occurrence", "37.22"),
]


def write_cdm(path, *, with_bare_values=True):
    """Without the bare values, every record has a concept, so ATLAS can find it."""
    cdm = TinyCdm()
    _add_vocabulary(cdm)
    draw = random.Random(0)
    for person in range(1, N_PERSONS + 1):
        _add_person(cdm, person, draw, with_bare_values)
    mapped = [(source, standard) for source, standard, *_ in _RECORDS if source and standard]
    pairs = ", ".join(f"({cdm.concept(source)}, {cdm.concept(standard)})" for source, standard in mapped)
    return cdm.write(
        path,
        *_other_columns(),
        *(f"UPDATE {table} SET {table}_id = rowid + 1" for table in EVENT_TABLES),
        "CREATE TABLE concept_relationship AS SELECT *, 'Maps to' AS relationship_id, NULL::text AS invalid_reason "
        f"FROM (VALUES {pairs}) AS pairs(concept_id_1, concept_id_2)",
        # The weight comes in kilograms by concept, and in grams by text.
        f"UPDATE measurement SET value_as_number = 40 + rowid % 67, unit_concept_id = {KILOGRAM} WHERE rowid % 3 > 0",
        "UPDATE measurement SET value_as_number = 60123 + rowid, unit_source_value = 'g' WHERE rowid % 3 = 0",
    )


def _other_columns():
    """Circe's queries name columns that no study reads."""
    with (files("ohdsi_rarefeat.cdm.loading") / "columns.tsv").open() as listed:
        for row in csv.DictReader(listed, delimiter="\t"):
            if row["table"] in COLUMNS and row["column"] not in COLUMNS[row["table"]].split():
                yield f"ALTER TABLE {row['table']} ADD {row['column']} {_TYPES.get(row['type'], row['type'])}"


def _add_vocabulary(cdm):
    cdm.tables["concept"].append((0, "No matching concept", "None", "No matching concept", None))
    for key, concept_id in {"1": ENTRY, "2": OUTCOME, "100001": HEART_FAILURE, "3": FAMILY_HISTORY}.items():
        cdm.concept(f"SNOMED:{key}", concept_id)
    cdm.concept("SNOMED:4", HISTORY_OF)
    cdm.concept("Race:5", WHITE)
    below = {
        "Race:5.01": "Race:5",
        "SNOMED:100002": "SNOMED:100001",
        "SNOMED:100003": "SNOMED:100002",
        **dict.fromkeys(["SNOMED:200002", "SNOMED:200003", "SNOMED:200004"], "SNOMED:200001"),
        "ATC:C07": "ATC:C",
        "ATC:C07A": "ATC:C07",
        "ATC:C07AB02": "ATC:C07A",
        "RxNorm:10": "ATC:C07AB02",
        "RxNorm:11": "RxNorm:10",
        "RxNorm:12": "RxNorm:10",
    }
    for key, parent in below.items():
        cdm.concept(key, parents=[parent])
    for key in ("ICD9CM:E888.9", "ICD10CM:E88.89", "ICD10CM:G47.30"):
        cdm.concept(key)


def _add_person(cdm, person, draw, with_bare_values):
    cdm.person(
        person,
        born=draw.randint(1920, 1965),
        gender=draw.choice([FEMALE, MALE]),
        race=draw.choice([WHITE, BLACK, cdm.concept("Race:5.01")]),
        ethnicity=draw.choice([0, HISPANIC]),
        observed=[(-2000, draw.choice([499, 500, 2000, 2000, 2000]))],
    )
    cdm.event(person, 0, standard=ENTRY)
    if draw.random() < 0.4:
        cdm.event(person, draw.choice([1, 400, 499, 500, 501]), standard=OUTCOME)
    days = [-900, -366, -365, -200, -31, -30, -1, 0]
    for record in draw.choices(_RECORDS + _BY_VALUE_ALONE, k=10):
        source, standard, table, value = record
        day = draw.choice(days)
        visit = cdm.visit(person, day, kind=draw.choice(VISIT_KINDS)) if draw.random() < 0.8 else None
        if with_bare_values or record in _RECORDS:
            cdm.event(person, day, source, value=value, standard=standard, table=table, visit=visit)
    for _ in range(draw.randint(0, 3)):
        cdm.event(person, draw.choice(days), standard="LOINC:29463-7", table="measurement")
    if draw.random() < 0.3:
        cdm.observe(person, -50, FAMILY_HISTORY, HEART_FAILURE, "ICD10CM:I50.9")
    if draw.random() < 0.3:
        cdm.observe(person, -60, HISTORY_OF, draw.choice([HEART_FAILURE, OUTCOME]))
        cdm.event(person, -60, standard="SNOMED:600001", table="observation", visit=cdm.visit(person, -60, kind=9201))
    if draw.random() < 0.3:
        cdm.cohort(7, person, draw.choice(days))


_EVERY_BLOCK = ["diagnoses", "procedures", "drugs", "observations"]
_SOURCE_GROUPS = [
    ["ICD10CM:G47 and below", "except ICD10CM:G47.3 and below", "ICD9CM:327.42"],
    ["ICD10CM:I30-I5A and below", "ICD9CM:390-459 and below"],
    ["ICD10CM:C00-D49 and below", "ICD10CM:Z95.1", "ICD9CM:E888.9"],
    ["ICD9Proc:37 and below", "CPT4:93458"],
    ["SNOMED:100001 and below"],
    ["RxNorm:10 and below", "except RxNorm:12"],
    ["ATC:C and below"],
    [f"SNOMED:4={HEART_FAILURE}"],
    ["SNOMED:3 and below", f"except SNOMED:3={HEART_FAILURE}"],
]
_STANDARD_GROUPS = [
    ["SNOMED:200001 and below", "except SNOMED:200003"],
    ["SNOMED:100002", "SNOMED:400001"],
    ["ATC:C07 and below"],
    ["SNOMED:3 and below"],
]
_COVARIATES = [
    *("age", "age_squared", "age_cubed", "age_bands", "female", "white", "black", "hispanic"),
    *("chads2", "cha2ds2_vasc", "charlson", "visit_count"),
    {"name": "sleep_days", "event": "sleep", "window": [-400, 0], "count": True},
    {"name": "stayed", "event": "stay", "window": [-30, -1]},
    {"name": "listed", "event": {"table": "main.cohort", "id": 7}},
    {"name": "failing", "event": {"atlas": atlas.definition(concepts=[HEART_FAILURE])}, "count": True},
    {"name": "weight", "measurement": "weight", "window": [-365, -1], "unit": "kg", "plausible": [45, 200]},
]
_COLUMNS = [
    *("age", "age_squared", "age_cubed", "age_under_50", "age_50_59", "age_70_79", "age_80_plus"),
    *("female", "white", "black", "hispanic", "chads2", "cha2ds2_vasc", "charlson", "visit_count"),
    *("sleep_days", "stayed", "listed", "failing", "weight", "weight_missing"),
]
CASES = {
    "source_union": {"groups": _SOURCE_GROUPS, "blocks": _EVERY_BLOCK},
    "standard_union": {"groups": _STANDARD_GROUPS, "blocks": _EVERY_BLOCK, "codes": "standard"},
    "filtered_sum": {
        "groups": [*_SOURCE_GROUPS, ["ICD10CM:G47 (days -30 to 0) and below", "ICD10CM:I50.9 (days up to -31)"]],
        "blocks": _EVERY_BLOCK,
        "aggregator": "sum",
        "windows": [[None, -31], [-30, 0]],
        "visits": [9201, 9202],
        "except_visits": [9202],
        "exclude": ["apnea"],
    },
    "ancestors": {
        "groups": [["ICD10CM:G47", "ICD10CM:G00-G99"], ["ATC:C07", "ATC:C09A"], ["RxNorm:30"]],
        "blocks": ["diagnoses", "atc"],
        "aggregator": "sum",
        "with_ancestors": True,
    },
    "covariates": {"groups": [], "covariates": _COVARIATES},
}


FOR_ATLAS = ("source_union", "standard_union", "ancestors")
"""The cases with groups, one window and no filter that ATLAS lacks."""


def design(codes="source", **dataset):
    return {
        "format_version": 2,
        "name": "exported",
        "concept_sets": {
            "entry": {"domain": "condition", "concepts": [ENTRY]},
            "outcome": {"domain": "condition", "concepts": [OUTCOME]},
            "sleep": {"codes": {"ICD10CM": ["G40-G47"], "SNOMED": ["200004"]}},
            "apnea": {"codes": {"ICD10CM": ["G47.3"]}},
            "stay": {"domain": "visit", "concepts": [9201]},
            "weight": {"domain": "measurement", "codes": {"LOINC": ["29463-7"]}},
        },
        "cohort": {"entry": "entry", "washout_period": 365},
        "outcome": {"event": "outcome", "risk_window_end": 500, "require_time_at_risk": True},
        "codes": codes,
        "datasets": {"history": dataset},
    }


def model_document(groups, *, aggregator=None, with_ancestors=False, home=None, **settings):
    """A model's file with made-up coefficients. Without an aggregator it is a score of unions."""
    inputs = ModelInputs.of(map(Expression.parse, groups), None)
    covariates = _COLUMNS if settings.get("covariates") else []
    draw = random.Random(1)
    fitted = {
        "intercept": -1.0,
        "features": [draw.uniform(-1, 1) for _ in groups],
        "covariates": [draw.uniform(-0.2, 0.2) / (20 if name == "weight" else 1) for name in covariates],
    }
    vocabularies = ("ICD9CM", "ICD10CM", "ICD9Proc", "CPT4", "Read", "SNOMED", "NDC", "RxNorm", "ATC")
    shares = home or dict.fromkeys(vocabularies, 1)
    return {
        "format_version": 2,
        "database_id": "home",
        "cdm_source_name": "Home",
        "cdm_holder": "",
        "design": design(**settings),
        "analysis": "made_up",
        "with_ancestors": with_ancestors,
        "vocabularies": dict.fromkeys(settings.get("blocks", ["diagnoses"]), shares),
        "codes": [_saved(part.items[0]) | {"excluded": list(map(_saved, part.excluded))} for part in inputs.parts],
        "groups": inputs.groups,
        "aggregator": aggregator,
        "covariates": covariates,
        "measured": {"weight": {"unit": "kg", "stand_in": 71.23456789}} if covariates else {},
        "model": None,
        "fitted": fitted,
    }


def _saved(item: Item):
    return {
        "feature_id": f"{item.vocabulary}:{item.code}",
        "vocabulary": item.vocabulary,
        "code": item.code,
        "time_window": item.window,
        "code_name": f"Name of {item.code}",
        "concept_id": 0,
        "code_level": 1,
        "block": "",
        "with_descendants": item.with_descendants,
    }


def write_model(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return rf.load_model(path)


def digest_of_cohorts(written):
    """Tells whether an export to ATLAS still has the definitions that Circe was given."""
    definitions = [json.loads(content) for name, content in written.items() if name.startswith("cohorts/")]
    return hashlib.sha256(json.dumps(definitions, sort_keys=True).encode()).hexdigest()[:16]
