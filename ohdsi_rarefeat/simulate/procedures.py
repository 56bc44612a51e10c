"""Procedure codes: those of the coronary study, and a background from ICD-9-CM volume 3 and ICD-10-PCS."""

from collections.abc import Mapping
from dataclasses import dataclass

from ohdsi_rarefeat.core.codes import ICD_PROCEDURES, code_tree
from ohdsi_rarefeat.simulate.concepts import Concept, Concepts

_ICD9, _ICD10 = ICD_PROCEDURES
# Name, real concept id, codes.
_CORONARY = {
    "catheterisation": ("Diagnostic cardiac catheterisation", None, "37.22 37.23 88.55 88.56 88.57", "4A023N7 B2111ZZ"),
    "pci": ("Percutaneous coronary intervention", 4216130, "00.66", "027034Z"),
    "cabg": ("Coronary artery bypass graft", 4336464, "36.12 36.15", "021109W 02100Z9"),
}
_COMMON = {
    _ICD9: "89.52 88.72 87.44 99.04 45.23 87.03 45.13 88.91 38.93 81.54",
    _ICD10: "4A02X4Z B24BZZZ BW03ZZZ 30233N1 0DJD8ZZ B020ZZZ 0DJ08ZZ B030ZZZ 02HV33Z 0SRC0J9",
}
# Body systems that either sex has, without the heart.
_TAIL = {_ICD9: ("0", "1", "2", "4", "5", "8"), _ICD10: ("08", "09", "0B", "0D", "0F", "0J", "0Q", "0S", "0T", "BW")}
_TAIL_LENGTH = 800


@dataclass(frozen=True)
class Procedures:
    """Code numbers; a pair holds those before and those after the switch to ICD-10."""

    coronary: dict[str, tuple[list[int], list[int]]]
    outpatient_catheterisation: list[int]
    background: tuple[list[int], list[int]]  # commonest first
    catheterisation: int  # no code, but the concept above those of the catheterisations


def add_procedures(concepts: Concepts) -> Procedures:
    names = {vocabulary: code_tree(vocabulary).listed() for vocabulary in ICD_PROCEDURES}

    def add(vocabulary: str, codes: list[str], parent: int) -> list[int]:
        kept = [Concept(names[vocabulary][c][:255], "Procedure", vocabulary, "Procedure", "S", c) for c in codes]
        return [concepts.add_code(new, (new,)) for new in [concepts.add(concept, [parent]) for concept in kept]]

    root = concepts.add(_heading("Procedure", "procedure"))
    coronary = {}
    headings = {}
    for role, (name, real_id, old, new) in _CORONARY.items():
        headings[role] = concepts.add(_heading(name, role), [root], real_id=real_id)
        coronary[role] = (add(_ICD9, old.split(), headings[role]), add(_ICD10, new.split(), headings[role]))
    # The descriptions of CPT codes are under copyright, so these get a name of our own.
    names["CPT4"] = {str(code): f"Cardiac catheterisation with angiography, {code}" for code in range(93454, 93462)}
    outpatient = add("CPT4", list(names["CPT4"]), headings["catheterisation"])
    before, after = (add(vocabulary, _background(vocabulary, names[vocabulary]), root) for vocabulary in ICD_PROCEDURES)
    return Procedures(coronary, outpatient, (before, after), headings["catheterisation"])


def _heading(name: str, key: str) -> Concept:
    return Concept(name, "Procedure", "SNOMED", "Procedure", "S", f"SIM-{key}")


def _background(vocabulary: str, names: Mapping[str, str]) -> list[str]:
    common = _COMMON[vocabulary].split()
    tail = [
        c for c in names if c.startswith(_TAIL[vocabulary]) and not c.startswith(("00", "88.5")) and c not in common
    ]
    # Sorting by the reversed code mixes the body systems.
    return common + sorted(tail[:: len(tail) // _TAIL_LENGTH][:_TAIL_LENGTH], key=lambda code: code[::-1])
