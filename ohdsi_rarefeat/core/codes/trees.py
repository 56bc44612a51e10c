"""What every code tree answers, and the trees that need no list of codes."""

import re
from collections.abc import Mapping
from enum import IntEnum

from ohdsi_rarefeat.core.codes.writing import plain


class Standing(IntEnum):
    UNKNOWN = 0
    EXTENSION = 1
    """A national, later or withdrawn code, which the bundled list lacks."""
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

    def read(self, text: str) -> tuple[str, ...]:
        """The codes that a text holds, as OMOP writes them: one as a rule, two for a pair, none for other text."""
        return (text,) if text else ()

    def spell(self, text: str) -> str:
        """What `read` finds, as one string. Text that is no code stays as it is."""
        return "+".join(self.read(text)) or text.strip()

    def parent(self, code: str) -> str | None:
        return None

    def name(self, code: str) -> str:
        """The code's description, or the code itself where none is known."""
        return code

    def listed(self) -> Mapping[str, str]:
        """The names of the codes in the bundled list, without chapters, blocks and unlisted prefixes."""
        return {}

    def is_final(self, code: str) -> bool:
        """Whether the bundled list has this code, and none under it."""
        return False

    def standing(self, code: str) -> Standing:
        """How surely a bare string is a code of this vocabulary."""
        return Standing.UNKNOWN

    def in_range(self, code: str, first: str, last: str) -> bool:
        """Whether a code lies from `first` to the last sub-code of `last`. All three are compact."""
        return first <= code and code[: len(last)] <= last


class Atc(CodeTree):
    """Five levels, each a prefix of the next: C, C07, C07A, C07AB, C07AB02."""

    def read(self, text: str) -> tuple[str, ...]:
        code = compact(plain(text))
        return (code,) if _ATC_SHAPE.fullmatch(code) and code[0] in _ATC_GROUPS else ()

    def parent(self, code: str) -> str | None:
        if not self.read(code):
            return None
        return next((code[:length] for length in (5, 4, 3, 1) if length < len(code)), None)

    def name(self, code: str) -> str:
        return _ATC_GROUPS.get(code, code)

    def standing(self, code: str) -> Standing:
        # No list is bundled, but from the fourth level down the shape is ATC's alone.
        return Standing.LISTED if any(len(each) >= 5 for each in self.read(code)) else Standing.UNKNOWN


_ATC_SHAPE = re.compile(r"[A-Z]([0-9]{2}([A-Z]([A-Z]([0-9]{2})?)?)?)?")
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
