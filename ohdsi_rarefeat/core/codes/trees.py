"""What every code tree answers, and the trees that need no list of codes."""

from collections.abc import Mapping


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

    def is_listed(self, code: str) -> bool:
        """Whether a bundled list holds this code, or codes under it."""
        return False

    def is_extension(self, code: str) -> bool:
        """Whether this unlisted code looks like a national or later refinement of a listed one."""
        return False


class Atc(CodeTree):
    """Five levels, each a prefix of the next: C, C07, C07A, C07AB, C07AB02."""

    def spell(self, code: str) -> str:
        return compact(code)

    def parent(self, code: str) -> str | None:
        return next((code[:length] for length in (5, 4, 3, 1) if length < len(code)), None)
