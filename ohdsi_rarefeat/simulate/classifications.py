"""The ancestors that a real `concept_ancestor` holds besides the clinical ones, and the root of the findings.

MedDRA and SPL are there in name only. Their terms are invented, so nothing in them is under licence.
"""

from ohdsi_rarefeat.simulate.concepts import Concept, Concepts
from ohdsi_rarefeat.simulate.drugs import is_invented

CLINICAL_FINDING = 441840
_ORGAN_CLASSES = 27
_EVERY_NTH_CONDITION = 20
_LABELS_PER_INGREDIENT = 8


def add_classifications(concepts: Concepts) -> None:
    findings = concepts.of_class("Clinical Finding")
    root = Concept("Clinical finding", "Condition", "SNOMED", "Clinical Finding", "S", f"SIM-{CLINICAL_FINDING}")
    concepts.add(root, real_id=CLINICAL_FINDING)
    for finding in findings:
        if not concepts.parents[finding] and concepts.by_id[finding].domain_id != "Procedure":
            concepts.add_parent(finding, CLINICAL_FINDING)
    _add_meddra(concepts, [finding for finding in findings if concepts.by_id[finding].domain_id == "Condition"])
    _add_product_labels(concepts)


def _add_meddra(concepts: Concepts, conditions: list[int]) -> None:
    """Its terms cut across the clinical tree, and reach a concept through any of its ancestors."""
    organs = [concepts.add(_meddra("SOC", number)) for number in range(_ORGAN_CLASSES)]
    for number, condition in enumerate(conditions[::_EVERY_NTH_CONDITION]):
        term = concepts.add(_meddra("PT", number), [organs[number % _ORGAN_CLASSES]])
        concepts.add_parent(condition, term)


def _meddra(level: str, number: int) -> Concept:
    return Concept(
        f"Invented adverse event term {level} {number}", "Condition", "MedDRA", level, "C", f"SIM-{level}{number}"
    )


def _add_product_labels(concepts: Concepts) -> None:
    """Every maker's package insert is an ancestor of the drug in it."""
    for ingredient in concepts.of_class("Ingredient"):
        if any(is_invented(concepts.by_id[above].concept_code) for above in concepts.parents[ingredient]):
            continue
        for maker in range(_LABELS_PER_INGREDIENT):
            name = f"Invented label {maker} for {concepts.by_id[ingredient].concept_name}"
            label = Concept(name, "Drug", "SPL", "Prescription Drug", "C", f"SIM-{ingredient}-{maker}")
            concepts.add_parent(ingredient, concepts.add(label))
