"""The codes that a user types into a concept set: single codes, ranges and wildcards."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from ohdsi_rarefeat.core.codes import WHO_EDITIONS, Key, Standing, code_tree, compact, has_tree, vocabulary_key
from ohdsi_rarefeat.core.codes.icd import Icd
from ohdsi_rarefeat.core.codes.icd9 import Icd9
from ohdsi_rarefeat.core.codes.icd10 import Icd10Pcs, is_denied
from ohdsi_rarefeat.core.codes.vocabularies import WELL_KNOWN, has_usual_shape, usual_name
from ohdsi_rarefeat.core.codes.writing import parts, plain, without_fillers
from ohdsi_rarefeat.core.errors import InputError

_RANGE_DASH = re.compile(r" *- *(?=[\dA-Z])")
_CUT_BY_WILDCARD = re.compile(r"([A-Z]\d?|\d{1,2})(?:[*%]|X{1,2})(?:\.[X*%]+)?")  # I5*, 41x.x
_UNFINISHED_RANGE = re.compile(r"[^.]*-")


class Credit(Enum):
    """How far a typed code can be believed without a database."""

    SURE = auto()
    """The bundled list has it."""
    POSSIBLE = auto()
    """It may be a national or a new code, or no list is bundled."""
    DOUBTFUL = auto()
    """It is a mistake, unless the database has it."""


@dataclass(frozen=True)
class CodePattern:
    """One item of a concept set's `codes`."""

    vocabulary: str
    code: str
    """The code as OMOP writes it, or the lower end of a range."""
    last: str | None = None
    """The upper end of a range."""
    credit: Credit = Credit.SURE

    def __str__(self) -> str:
        return f"{self.vocabulary} {self.code}" + (f"-{self.last}" if self.last else "")

    @property
    def vocabularies(self) -> tuple[str, ...]:
        """Those whose codes it matches. The WHO's codes are also those of every national edition built on them."""
        if self.vocabulary not in WHO_EDITIONS:
            return (self.vocabulary,)
        is_shared = self.vocabulary == "ICD10" or self.credit is Credit.SURE
        return WHO_EDITIONS if is_shared else (self.vocabulary, "ICD10")

    def applies_to(self, vocabulary: str) -> bool:
        return vocabulary_key(vocabulary) in map(vocabulary_key, self.vocabularies)


class CodeList:
    """Patterns, indexed so that matching a code takes no longer for a long list than for a short one."""

    def __init__(self, patterns: Iterable[CodePattern]) -> None:
        self._singles: defaultdict[Key, list[CodePattern]] = defaultdict(list)
        self._ranges: defaultdict[str, list[CodePattern]] = defaultdict(list)
        self._starts: set[str] = set()
        for pattern in patterns:
            code = compact(pattern.code) if has_tree(pattern.vocabulary) else pattern.code
            self._starts.add(_start_of_every_match(pattern))
            for name in map(vocabulary_key, pattern.vocabularies):
                (self._ranges[name] if pattern.last else self._singles[name, code]).append(pattern)
        self._vocabularies = {name for name, _ in self._singles} | set(self._ranges)

    def applies_to(self, vocabulary: str) -> bool:
        return vocabulary_key(vocabulary) in self._vocabularies

    def matches(self, vocabulary: str, codes: Iterable[str]) -> dict[str, list[CodePattern]]:
        """What `matching` finds for each of many codes. Those that no pattern matches are left out."""
        if has_tree(vocabulary):  # most codes are ruled out by their first characters, which is much quicker
            starts = "|".join("[. ]*".join(map(re.escape, start)) for start in self._starts)
            codes = filter(re.compile(rf"[. ]*(?:{starts})|[^+]*\+", re.IGNORECASE).match, codes)
        return {code: found for code in codes if (found := self.matching(vocabulary, code))}

    def matching(self, vocabulary: str, code: str) -> list[CodePattern]:
        """The patterns that are this code, or lie above it, or have it in their range. A pair matches by either code.

        >>> codes = CodeList([read_pattern("ICD10", "I20-I25"), read_pattern("ICD10", "I50")])
        >>> [str(pattern) for pattern in codes.matching("ICD10GM", "I50.01")]
        ['ICD10 I50']
        """
        name = vocabulary_key(vocabulary)
        if not has_tree(vocabulary):
            return self._singles.get((name, code), [])
        tree = code_tree(vocabulary)
        codes = tree.read(code) if "+" in code else (code,)
        found = []
        for bare in (compact(each) for each in codes if not is_denied(each)):
            for length in range(1, len(bare) + 1):
                found += self._singles.get((name, bare[:length]), [])
            ranges = self._ranges.get(name, [])
            found += [each for each in ranges if tree.in_range(bare, compact(each.code), compact(each.last or ""))]
        return found


def _start_of_every_match(pattern: CodePattern) -> str:
    """Up to two characters with which a compact code must start to match. It may be empty."""
    code = compact(pattern.code)
    if pattern.last is None:
        return code[:2]
    return code[0] if code[0] == pattern.last[0] else ""


def read_pattern(vocabulary: str, text: str) -> CodePattern:
    """What a user means by a code. An `InputError` names a code whose meaning is not clear.

    >>> print(read_pattern("ICD-10-CM", "i50.x"))
    ICD10CM I50
    """
    vocabulary = usual_name(vocabulary)
    if not has_tree(vocabulary):
        _require_no_icd_name(vocabulary)
        credit = Credit.POSSIBLE if has_usual_shape(vocabulary, text) else Credit.DOUBTFUL
        return CodePattern(vocabulary, text, credit=credit)
    ends = _RANGE_DASH.split(plain(text))
    if len(ends) > 1 or _UNFINISHED_RANGE.fullmatch(ends[0]):
        return _range(vocabulary, text, ends)
    if pattern := _single(vocabulary, ends[0]):
        return pattern
    raise InputError(f"{text} is no {vocabulary} code. {_advice(vocabulary, ends[0])}")


def _require_no_icd_name(vocabulary: str) -> None:
    """ICD9 may be diagnoses or procedures, and would otherwise match bare values without their sub-codes."""
    if vocabulary_key(vocabulary).startswith(("ICD9", "ICD10")) and vocabulary not in WELL_KNOWN:
        names = ", ".join(name for name in WELL_KNOWN if has_tree(name) and name != "ATC")
        raise InputError(f"There is no vocabulary named {vocabulary!r}. Choose from: {names}.")


def _range(vocabulary: str, text: str, ends: list[str]) -> CodePattern:
    patterns = [_single(vocabulary, end) for end in ends]
    if len(patterns) == 2 and patterns[0] and patterns[1]:
        first = compact(patterns[0].code)
        last = compact(patterns[1].code)
        # Ends are compared as text, so a short upper end or a letter O for a zero would take in other codes.
        is_full = len(last) >= min(len(first), 3)
        is_misspelt = any(each and each.credit is Credit.DOUBTFUL and "O" in each.code[1:] for each in patterns)
        if is_full and not is_misspelt and first[: len(last)] <= last:
            return CodePattern(vocabulary, patterns[0].code, patterns[1].code)
    raise InputError(f"{text} is no range. Write both ends in full, the lower first, as in 410.0-410.6.")


def _single(vocabulary: str, typed: str) -> CodePattern | None:
    tree = code_tree(vocabulary)
    if isinstance(tree, Icd) and not isinstance(tree, Icd10Pcs):
        return _dotted_icd(vocabulary, tree, typed)
    code = typed.rstrip("*%").replace(" ", "")
    if not isinstance(tree, Icd10Pcs):
        return CodePattern(vocabulary, tree.spell(code), credit=Credit.POSSIBLE) if tree.read(code) else None
    is_section = 0 < len(code) < 3 and tree.is_well_formed(code.ljust(3, "0"))
    if is_section or (tree.is_well_formed(code) and "." not in code):
        return CodePattern(vocabulary, code, credit=Credit.SURE if is_section else _credit(tree, code))
    return None


def _dotted_icd(vocabulary: str, tree: Icd, typed: str) -> CodePattern | None:
    if typed in tree.headings:  # the chapter XX is not X with a wildcard
        return None
    if cut := _CUT_BY_WILDCARD.fullmatch(typed):
        starts_a_category = any(tree.is_well_formed(cut[1].ljust(length, "0")) for length in (2, 3, 4))
        return CodePattern(vocabulary, cut[1]) if starts_a_category else None
    pieces = parts(re.sub(r"[*%]+$", "", typed).removesuffix("."), tree.category)
    written = without_fillers(pieces[0])
    if len(pieces) > 1 or not tree.is_well_formed(written) or "*" in typed.strip("*"):
        return None
    code = tree.dotted(compact(written))
    has_suffix = tree.read(written) not in ((code,), ())
    return None if has_suffix else CodePattern(vocabulary, code, credit=_credit(tree, compact(code)))


def _credit(tree: Icd, bare: str) -> Credit:
    if tree.knows(bare):
        return Credit.SURE
    may_be_wildcard = "X" in bare[3:] and not isinstance(tree, Icd10Pcs)
    if not tree.has_category(bare) or may_be_wildcard:
        return Credit.DOUBTFUL
    is_withdrawn = not tree.knows(tree.category_of(bare))
    return Credit.DOUBTFUL if tree.is_closed and not is_withdrawn else Credit.POSSIBLE


def _advice(vocabulary: str, typed: str) -> str:
    """What the user may have meant."""
    tree = code_tree(vocabulary)
    if re.search(r"[*%].|\.X\d", typed) and len(tree.read(typed)) < 2:
        return "A wildcard can stand only at the end. List the codes, or write a range."
    guesses = [tree.with_zeros(typed), typed.zfill(tree.n_digits)] if isinstance(tree, Icd9) else [typed]
    codes = dict.fromkeys(code for guess in (*guesses, compact(typed)) for code in tree.read(guess))
    named = [f"{code} ({tree.name(code)})" for code in codes if tree.standing(code) and not is_denied(code)]
    if named:
        return f"Write one code in each item. Did you mean {' or '.join(named)}?"
    for other in ("ICD9CM", "ICD10CM", "ICD9Proc", "ICD10PCS", "ATC"):
        if other != vocabulary and code_tree(other).standing(typed) >= Standing.PREFIX:
            return f"It is a code of {other}: list it there, or correct it."
    return "Write a whole code, or a range such as I20-I25."
