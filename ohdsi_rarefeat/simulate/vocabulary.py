"""The simulated vocabulary. It is the same in every simulation, so it is built once."""

from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from ohdsi_rarefeat.simulate.classifications import add_classifications
from ohdsi_rarefeat.simulate.concepts import REVERSE_RELATIONSHIPS, Code, Concept, Concepts, with_constants
from ohdsi_rarefeat.simulate.diagnoses import Diagnoses, add_diagnoses
from ohdsi_rarefeat.simulate.drugs import add_drugs
from ohdsi_rarefeat.simulate.other_codes import OtherCodes, add_other_codes
from ohdsi_rarefeat.simulate.procedures import Procedures, add_procedures

VERSION = "ohdsi_rarefeat simulated vocabulary 2"
INPATIENT = 9201
EMERGENCY_INPATIENT = 262
OUTPATIENT = 9202
EMERGENCY = 9203
MALE = 8507
FEMALE = 8532
WHITE = 8527
BLACK = 8516
HISPANIC = 38003563
NOT_HISPANIC = 38003564

_REAL = {
    INPATIENT: ("Inpatient Visit", "Visit", "IP"),
    EMERGENCY_INPATIENT: ("Emergency Room and Inpatient Visit", "Visit", "ERIP"),
    OUTPATIENT: ("Outpatient Visit", "Visit", "OP"),
    EMERGENCY: ("Emergency Room Visit", "Visit", "ER"),
    MALE: ("MALE", "Gender", "M"),
    FEMALE: ("FEMALE", "Gender", "F"),
    WHITE: ("White", "Race", "White"),
    BLACK: ("Black or African American", "Race", "Black"),
    HISPANIC: ("Hispanic or Latino", "Ethnicity", "Hispanic"),
    NOT_HISPANIC: ("Not Hispanic or Latino", "Ethnicity", "Not Hispanic"),
}
_STAND_INS = ("SNOMED", "RxNorm", "MedDRA", "SPL", "Read", "NDC")


@dataclass(frozen=True)
class Vocabulary:
    concepts: Concepts
    diagnoses: Diagnoses
    drugs: dict[str, list[int]]
    procedures: Procedures
    local_codes: list[int]
    other_codes: OtherCodes
    record_type: int  # the type concept of every row
    tables: dict[str, pa.Table]


@cache
def vocabulary() -> Vocabulary:
    concepts = Concepts()
    concepts.add(
        Concept("No matching concept", "Metadata", "None", "Undefined", None, "No matching concept"), real_id=0
    )
    for real_id, (name, domain, code) in _REAL.items():
        concepts.add(Concept(name, domain, domain, domain, "S", code), real_id=real_id)
    record_type = concepts.add(Concept("Simulated record", "Type Concept", "Type Concept", "Type Concept", "S", "SIM"))
    diagnoses = add_diagnoses(concepts)
    drugs = add_drugs(concepts)
    procedures = add_procedures(concepts)
    local_codes = [concepts.add_site_code(Code(f"LOCAL-{number:03}", 0, (), "Condition")) for number in range(1, 41)]
    other_codes = add_other_codes(concepts, drugs, procedures)
    add_classifications(concepts)
    tables = concepts.tables()
    tables |= _look_ups(tables)
    return Vocabulary(concepts, diagnoses, drugs, procedures, local_codes, other_codes, record_type, tables)


def _look_ups(tables: dict[str, pa.Table]) -> dict[str, pa.Table]:
    """The small tables that the concepts and their relationships refer to."""
    found = {}
    for name in ("vocabulary", "domain", "concept_class"):
        ids = sorted(tables["concept"][f"{name}_id"].unique().to_pylist())
        titles = [f"Simulated stand-in for {key}" if key in _STAND_INS else key for key in ids]
        found[name] = pa.table({f"{name}_id": ids, f"{name}_name": titles, f"{name}_concept_id": [0] * len(ids)})
    found["vocabulary"] = found["vocabulary"].append_column(
        "vocabulary_version", pa.repeat(VERSION, len(found["vocabulary"]))
    )
    return found | {"relationship": _relationships()}


def _relationships() -> pa.Table:
    reverse = REVERSE_RELATIONSHIPS | {back: forth for forth, back in REVERSE_RELATIONSHIPS.items()}
    names = pa.table(
        {
            "relationship_id": list(reverse),
            "relationship_name": list(reverse),
            "reverse_relationship_id": list(reverse.values()),
        }
    )
    return with_constants(names, {"is_hierarchical": "0", "defines_ancestry": "0", "relationship_concept_id": 0})
