"""Codes whose meaning ICD alone does not give: histories, other source vocabularies, and bare standard concepts."""

from dataclasses import dataclass

from ohdsi_rarefeat.simulate.concepts import Code, Concept, Concepts
from ohdsi_rarefeat.simulate.diagnoses import ICD9, ICD10
from ohdsi_rarefeat.simulate.drugs import is_invented
from ohdsi_rarefeat.simulate.procedures import Procedures
from ohdsi_rarefeat.simulate.truth import listed

HISTORY_OF = 1340204
FAMILY_HISTORY = 4167217
ANGIOGRAPHY = 4142645
CT_ANGIOGRAPHY = 4306317
BOTH_SIDES = 4148375

# The concept, the ICD-9-CM and ICD-10-CM codes that map to it, and the ICD-9-CM code of the illness that is its value.
_HISTORY_CODES = [
    (HISTORY_OF, "V10.05", "Z85.038", "153.9"),
    (HISTORY_OF, "V10.3", "Z85.3", "174.9"),
    (HISTORY_OF, "V10.46", "Z85.46", "185"),
    (HISTORY_OF, "V12.51", "Z86.718", "453.9"),
    (HISTORY_OF, "V12.54", "Z86.73", "435.9"),
    (HISTORY_OF, "V12.71", "Z87.11", "533.90"),
    (FAMILY_HISTORY, "V16.0", "Z80.0", "159.9"),
    (FAMILY_HISTORY, "V16.3", "Z80.3", "174.9"),
    (FAMILY_HISTORY, "V17.1", "Z82.3", "434.91"),
    (FAMILY_HISTORY, "V17.3", "Z82.49", "414.9"),
    (FAMILY_HISTORY, "V18.0", "Z83.3", "250.00"),
]
# History forms keep the code of the illness itself. Taken for it, each would change a cohort, a label or a score.
_HISTORY_FORMS = [
    (FAMILY_HISTORY, "331.0", "G30.9"),
    (FAMILY_HISTORY, "414.01", "I25.10"),
    (FAMILY_HISTORY, "428.0", "I50.9"),
    (HISTORY_OF, "410.11", "I21.09"),
]
_MINOR_AILMENTS = ("46", "68", "726")  # colds, skin infections and tendon pain, which no study or score asks about
_WORDINGS = 2


@dataclass(frozen=True)
class OtherCodes:
    """Code numbers."""

    history_forms: list[tuple[int, int]]  # before and after the switch to ICD-10
    primary_care: list[int]
    packages: dict[int, int]  # by the code of the product in them
    angiography: int
    ct_angiography: int


def add_other_codes(concepts: Concepts, drugs: dict[str, list[int]], procedures: Procedures) -> OtherCodes:
    history_forms = _add_histories(concepts)
    angiography = _add_procedure(concepts, "Coronary angiography", ANGIOGRAPHY, procedures.catheterisation)
    ct_angiography = _add_procedure(concepts, "CT angiography of the coronary arteries", CT_ANGIOGRAPHY, ANGIOGRAPHY)
    _add_procedure(concepts, "Catheterisation of both sides of the heart", BOTH_SIDES, procedures.catheterisation)
    return OtherCodes(
        history_forms, _add_primary_care(concepts), _add_packages(concepts, drugs), angiography, ct_angiography
    )


def _add_histories(concepts: Concepts) -> list[tuple[int, int]]:
    own = Concept("History of event", "Observation", "OMOP Extension", "Context-dependent", "S", "OMOP5165859")
    family = Concept("Family history", "Observation", "SNOMED", "Context-dependent", "S", f"SIM-{FAMILY_HISTORY}")
    concepts.add(own, real_id=HISTORY_OF)
    concepts.add(family, real_id=FAMILY_HISTORY)
    for history, icd9, icd10, illness in _HISTORY_CODES:
        value = concepts.code(ICD9, illness).standard[0]
        concepts.remap(ICD9, icd9, history, value)
        concepts.remap(ICD10, icd10, history, value)

    def on_form(history: int, illness: Code) -> int:
        return concepts.add_site_code(illness._replace(standard=(history,), value_concept=illness.standard[0]))

    return [
        (on_form(history, concepts.code(ICD9, icd9)), on_form(history, concepts.code(ICD10, icd10)))
        for history, icd9, icd10 in _HISTORY_FORMS
    ]


def _add_procedure(concepts: Concepts, name: str, real_id: int, parent: int) -> int:
    """A procedure that the site maps straight from a word of its own, with no source concept."""
    concepts.add(Concept(name, "Procedure", "SNOMED", "Procedure", "S", f"SIM-{real_id}"), [parent], real_id=real_id)
    return concepts.add_site_code(Code(name.upper(), 0, (real_id,), "Procedure"))


def _add_primary_care(concepts: Concepts) -> list[int]:
    """A stand-in for Read, in which several codes share one standard concept."""
    ailments = [concepts.code(ICD9, code).standard[0] for code in listed(ICD9) if code.startswith(_MINOR_AILMENTS)]
    numbers: list[int] = []
    for ailment in dict.fromkeys(ailments):
        for wording in range(1, _WORDINGS + 1):
            name = f"{concepts.by_id[ailment].concept_name[:200]}, wording {wording}"
            source = concepts.add(Concept(name, "Condition", "Read", "Read", None, f"SIM-R{len(numbers)}"))
            numbers.append(concepts.add_code(source, (ailment,)))
    return numbers


def _add_packages(concepts: Concepts, drugs: dict[str, list[int]]) -> dict[int, int]:
    """A stand-in for NDC, with one package for each product of a real drug."""
    packages: dict[int, int] = {}
    for number in (number for drug, numbers in drugs.items() if not is_invented(drug) for number in numbers):
        product = concepts.codes[number].source
        if concepts.by_id[product].concept_class_id == "Clinical Drug":
            name = f"{concepts.by_id[product].concept_name}, pack of 30"
            source = concepts.add(Concept(name, "Drug", "NDC", "11-digit NDC", None, f"SIM-N{len(packages)}"))
            packages[number] = concepts.add_code(source, (product,))
    return packages
