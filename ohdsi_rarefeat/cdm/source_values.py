"""Reads the codes in a table's source values, and tells them from the local and test codes that resemble them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ohdsi_rarefeat.cdm.tables import CONDITIONS, DRUGS, PROCEDURES
from ohdsi_rarefeat.core.codes import ICD_PROCEDURES, Key, Standing, code_tree

_HCPCS = r"[ABCGHJKLMPQST]\d{4}"
_SHAPED_LIKE_A_CODE = re.compile(r"[A-Z]?\d+|\d+-\d")  # the second is LOINC's shape
_SHORT_NUMBER = re.compile(r"\d{3,5}")
_LOST_ZERO = re.compile(r"\d{1,2}[.,].*")
# The OMOP vocabulary sends mostly findings and examinations to the measurement table: 790 to 796, V, R and Z.
_TEST_CODE = re.compile(rf"(?!79)\d+|{_HCPCS}")
_FINDING = re.compile(r"79\d{2,3}|[RVZ].*")
_PROCEDURE_OR_LOCAL_CODE = re.compile(rf"\d+|{_HCPCS}")
_ENOUGH_NUMBERS = 20
"""How many different numbers it takes to tell a local numbering from ICD-9-CM."""


@dataclass(frozen=True)
class Reading:
    """What a source value stands for."""

    codes: tuple[Key, ...] = ()
    """One as a rule, two for a dagger and its asterisk, and none for other text. All are of one vocabulary."""
    is_ambiguous: bool = False
    """Whether it has no codes because two vocabularies read it differently."""


def read_source_values(
    values: Iterable[str], table: str, diagnosis_vocabularies: Sequence[str], *, source_codes: Iterable[str] = ()
) -> dict[str, Reading]:
    """Read all the source values of one event table.

    They are read together, because the company of a value shows whether it is a diagnosis: 20610 is a leukaemia among
    ICD-9-CM codes, and an injection among CPT codes. `source_codes`, those of the table's source concepts, count as
    company too.

    >>> readings = read_source_values(["i251 ", "E8889"], "condition_occurrence", ["ICD9CM", "ICD10CM"])
    >>> readings["i251 "].codes, readings["E8889"].is_ambiguous
    ((('ICD10CM', 'I25.1'),), True)
    """
    distinct = set(values)
    if table == DRUGS:
        return {value: _best(value, ["ATC"]) for value in distinct}
    if table == CONDITIONS:
        return _read_conditions(distinct, diagnosis_vocabularies)
    is_mixed = _holds_other_codes(distinct.union(source_codes), diagnosis_vocabularies)
    return {value: _read_elsewhere(value, table, diagnosis_vocabularies, is_mixed=is_mixed) for value in distinct}


def _read_conditions(values: set[str], vocabularies: Sequence[str]) -> dict[str, Reading]:
    readings = {value: _best(value, vocabularies) for value in values}
    numbers = [value for value in values if _SHORT_NUMBER.fullmatch(value.strip())]
    n_codes = sum(bool(readings[number].codes) for number in numbers)
    if len(numbers) >= _ENOUGH_NUMBERS and n_codes < len(numbers) / 2:  # a local numbering, which hits codes by chance
        readings |= dict.fromkeys(numbers, Reading())
    return readings


def _holds_other_codes(texts: Iterable[str], vocabularies: Sequence[str]) -> bool:
    shaped = (text for text in texts if _SHAPED_LIKE_A_CODE.fullmatch(text.strip().upper()))
    return any(_best(text, vocabularies) == Reading() for text in shaped)


def _read_elsewhere(value: str, table: str, vocabularies: Sequence[str], *, is_mixed: bool) -> Reading:
    """Read a value of the procedure, observation or measurement table."""
    written = value.replace(" ", "").upper()
    if table == PROCEDURES and (procedure := _procedure(value)).codes:
        return procedure
    if _LOST_ZERO.fullmatch(written):  # here 38.9 is a temperature or a procedure
        return Reading()
    diagnosis = _best(value, vocabularies)
    is_unlisted = any(code_tree(name).standing(code) == Standing.EXTENSION for name, code in diagnosis.codes)
    if "." in written:
        return Reading() if is_unlisted and written[0].isdecimal() else diagnosis
    if table == "measurement" and (_TEST_CODE.fullmatch(written) or (is_mixed and not _FINDING.fullmatch(written))):
        return Reading()
    if table != "measurement" and is_mixed and _PROCEDURE_OR_LOCAL_CODE.fullmatch(written):
        return Reading()
    return Reading() if is_mixed and is_unlisted else diagnosis


def _procedure(value: str) -> Reading:
    """A listed ICD procedure, or one that has all the signs of being newer or older than the lists."""
    reading = _best(value, ICD_PROCEDURES)
    for name, code in reading.codes:
        is_whole = "." in value or (len(code) == len("4A023N7") and not code.isdecimal())
        if code_tree(name).standing(code) != Standing.LISTED and not is_whole:
            return Reading()
    return reading


def _best(value: str, vocabularies: Sequence[str]) -> Reading:
    """The reading of the vocabulary in which the value stands highest: a listed code beats a heading or a new code."""
    standings = {name: code_tree(name).standing(value) for name in vocabularies}
    highest = max(standings.values())
    if highest == Standing.UNKNOWN:
        return Reading()
    readings = {name: code_tree(name).read(value) for name in vocabularies if standings[name] == highest}
    # Editions of ICD-10 mean the same by the same code. ICD-9-CM does not, even where it spells one alike.
    if len(set(readings.values())) > 1 or (len(readings) > 1 and "ICD9CM" in readings):
        return Reading(is_ambiguous=True)
    name, codes = next(iter(readings.items()))
    return Reading(tuple((name, code) for code in codes))
