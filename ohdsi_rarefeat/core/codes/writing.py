"""What coders write around an ICD code: marks, fillers and a second code."""

import re
import unicodedata

# A plus before a digit is no dagger. France writes it in place of a missing character: R53.+0.
_MARKS = re.compile(r"[†‡*!]|\+(?!\d)")
_BEFORE_NEXT_CODE = r"[†‡*!+,;/| ]+"
_DASHES = re.compile("[\u2010-\u2015\u2212]")


def plain(text: str) -> str:
    """In capitals, with ordinary dashes, spaces and digits in place of typographic and full-width ones.

    >>> plain(" i20\N{EN DASH}i25 ")
    'I20-I25'
    """
    return _DASHES.sub("-", unicodedata.normalize("NFKC", text)).upper().strip()


def parts(text: str, category: str) -> list[str]:
    """The codes of a pair or a list, without their marks. `category` is the pattern with which a code starts.

    >>> parts("G30.1† F00.1*", "[A-Z][0-9]{2}")
    ['G30.1', 'F00.1']
    """
    pieces = re.split(rf"(?<=[^ ]){_BEFORE_NEXT_CODE}(?={category})", plain(text).lstrip("†‡*!+ "))
    return [_MARKS.sub("", piece).strip() for piece in pieces]


def without_fillers(code: str) -> str:
    """Without spaces, and without the X or dash that pads a short code. A decimal comma becomes a dot.

    >>> [without_fillers(code) for code in ("I64X", "G30.-", "250,0")]
    ['I64', 'G30', '250.0']
    """
    code = code.replace(" ", "").replace(",", ".")
    return (code[:3] + code[3:].rstrip("X-")).removesuffix(".") if _ends_in_filler(code) else code


def _ends_in_filler(code: str) -> bool:
    # A dot after the fourth character ends a Read code, such as G580., which must not pass for G58.0.
    return code.endswith(("X", "-")) or code[3:] == "."
