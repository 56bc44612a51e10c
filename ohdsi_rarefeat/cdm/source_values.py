"""Reads a code from the source value of a row that has no usable source concept."""

import re
from collections.abc import Sequence
from enum import Enum

from ohdsi_rarefeat.cdm.tables import CONDITIONS, DRUGS, PROCEDURES
from ohdsi_rarefeat.core.codes import ICD_PROCEDURES, Standing, code_tree, compact


class Unread(Enum):
    NO_CODE = "no code"
    AMBIGUOUS = "ambiguous"


# Undotted values that are as likely a CPT, HCPCS or local test code: 80053 is a blood panel and a skull fracture.
_HCPCS = r"[ABCGHJKLMPQST]\d{4}"
_LOOK_ALIKES = {
    PROCEDURES: re.compile(rf"\d+|{_HCPCS}"),
    "measurement": re.compile(rf"(?!79)\d+|{_HCPCS}"),  # ICD-9's abnormal findings are 790 to 796
    "observation": re.compile(rf"[89]\d{{4}}|{_HCPCS}"),
}


def read_source_value(value: str, table: str, diagnosis_vocabularies: Sequence[str]) -> tuple[str, str] | Unread:
    """The vocabulary and code that a value stands for, ignoring dots, case and spaces.

    >>> read_source_value("i251 ", "condition_occurrence", ["ICD9CM", "ICD10CM"])
    ('ICD10CM', 'I25.1')
    >>> read_source_value("E8889", "condition_occurrence", ["ICD9CM", "ICD10CM"])
    <Unread.AMBIGUOUS: 'ambiguous'>
    """
    if not re.fullmatch(r"[A-Za-z0-9. ]+", value):
        return Unread.NO_CODE
    if table == DRUGS:
        return _best(value, ["ATC"], Standing.LISTED)
    if table == CONDITIONS:
        return _best(value, diagnosis_vocabularies, Standing.EXTENSION)
    diagnosis = _best(value, diagnosis_vocabularies, Standing.EXTENSION if "." in value else Standing.PREFIX)
    bare = value.replace(" ", "").upper()
    doubtful = _LOOK_ALIKES[table].fullmatch(bare) or re.fullmatch(r"\d\d\.\d+", bare)
    if diagnosis is not Unread.NO_CODE and not doubtful:
        return diagnosis
    procedure = _best(value, ICD_PROCEDURES, Standing.LISTED) if table == PROCEDURES else Unread.NO_CODE
    return Unread.AMBIGUOUS if procedure is Unread.NO_CODE and diagnosis is not Unread.NO_CODE else procedure


def _best(value: str, vocabularies: Sequence[str], least: Standing) -> tuple[str, str] | Unread:
    """The one vocabulary in which the value stands highest: a listed code beats a heading or an extension."""
    standings = {name: code_tree(name).standing(compact(value)) for name in vocabularies}
    best = [name for name, standing in standings.items() if standing == max(*standings.values(), least)]
    if len(best) != 1:
        return Unread.AMBIGUOUS if best else Unread.NO_CODE
    return best[0], code_tree(best[0]).spell(value)
