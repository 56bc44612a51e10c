"""What every code tree answers, and the trees that need no list of codes."""

import re
from collections.abc import Mapping
from enum import IntEnum


class Standing(IntEnum):
    UNKNOWN = 0
    EXTENSION = 1
    """A national or later refinement of a listed code."""
    PREFIX = 2
    """A node above listed codes."""
    LISTED = 3


def compact(code: str) -> str:
    """A code without dots, spaces or lower case.

    >>> compact(" i25.1 ")
    'I251'
    """
    return code.replace(".", "").replace(" ", "").upper()


class CodeTree:
    """A flat vocabulary. Subclasses add parents and names. Methods take codes as `spell` returns them."""

    def spell(self, code: str) -> str:
        """The code as OMOP writes it."""
        return code

    def parent(self, code: str) -> str | None:
        return None

    def name(self, code: str) -> str:
        """The code's description, or the code itself where none is known."""
        return code

    def listed(self) -> Mapping[str, str]:
        """The names of the codes in the bundled list, without chapters, blocks and unlisted prefixes."""
        return {}

    def standing(self, code: str) -> Standing:
        """How surely a bare string is a code of this vocabulary."""
        return Standing.UNKNOWN


class Atc(CodeTree):
    """Five levels, each a prefix of the next: C, C07, C07A, C07AB, C07AB02."""

    def spell(self, code: str) -> str:
        return compact(code)

    def parent(self, code: str) -> str | None:
        return next((code[:length] for length in (5, 4, 3, 1) if length < len(code)), None)

    def name(self, code: str) -> str:
        return _ATC_GROUPS.get(code, code)

    def standing(self, code: str) -> Standing:
        # No list is bundled, but from the fourth level down the shape is ATC's alone.
        shaped = re.fullmatch(r"[A-Z]\d\d[A-Z]{2}(\d\d)?", compact(code))
        return Standing.LISTED if shaped and shaped[0][0] in _ATC_GROUPS else Standing.UNKNOWN


_ATC_GROUPS = {
    "A": "Alimentary tract and metabolism",
    "B": "Blood and blood forming organs",
    "C": "Cardiovascular system",
    "D": "Dermatologicals",
    "G": "Genitourinary system and sex hormones",
    "H": "Systemic hormonal preparations",
    "J": "Anti-infectives for systemic use",
    "L": "Antineoplastic and immunomodulating agents",
    "M": "Musculoskeletal system",
    "N": "Nervous system",
    "P": "Antiparasitic products",
    "R": "Respiratory system",
    "S": "Sensory organs",
    "V": "Various",
}
