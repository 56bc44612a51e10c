"""Reads a code from the source value of a row that has no usable source concept."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum

from ohdsi_rarefeat.cdm.tables import CONDITIONS, DRUGS, PROCEDURES
from ohdsi_rarefeat.core.codes import ICD_PROCEDURES, Standing, code_tree


class Unread(Enum):
    NO_CODE = "no code"
    AMBIGUOUS = "ambiguous"


# Undotted values that may as well be CPT, HCPCS or local test codes: 80053 is a blood panel and a skull fracture.
_HCPCS = r"[ABCGHJKLMPQST]\d{4}"
_LOOK_ALIKES = {
    PROCEDURES: re.compile(rf"\d+|{_HCPCS}"),
    "measurement": re.compile(rf"(?!79)\d+|{_HCPCS}"),  # ICD-9's abnormal findings are 790 to 796
    "observation": re.compile(rf"[89]\d{{4}}|{_HCPCS}"),
}


def read_source_value(
    value: str, table: str, diagnosis_vocabularies: Sequence[str], *, among_other_codes: bool = True
) -> tuple[str, str] | Unread:
    """The vocabulary and code that a value stands for, ignoring dots, case and spaces.

    `among_other_codes` says that the table also holds codes that are shaped like ICD's and are not.

    >>> read_source_value("i251 ", "condition_occurrence", ["ICD9CM", "ICD10CM"])
    ('ICD10CM', 'I25.1')
    >>> read_source_value("E8889", "condition_occurrence", ["ICD9CM", "ICD10CM"])
    <Unread.AMBIGUOUS: 'ambiguous'>
    """
    if not re.fullmatch(r"[A-Za-z0-9. ]+", value):
        return Unread.NO_CODE
    if table == DRUGS:
        return _best(value, ["ATC"], Standing.LISTED)
    diagnosis = _best(value, diagnosis_vocabularies, Standing.EXTENSION)
    if table == CONDITIONS:
        return diagnosis
    bare = value.replace(" ", "").upper()
    if table == PROCEDURES and "." not in bare[3:]:  # 37.22 is a catheterisation, and 372.2 a sore eye
        procedure = _best(value, ICD_PROCEDURES, Standing.LISTED)
        if procedure is not Unread.NO_CODE or "." in bare:
            return procedure
    if isinstance(diagnosis, tuple) and among_other_codes and "." not in bare:
        is_unlisted = code_tree(diagnosis[0]).standing(bare) == Standing.EXTENSION
        return Unread.AMBIGUOUS if is_unlisted or _LOOK_ALIKES[table].fullmatch(bare) else diagnosis
    return diagnosis


def holds_other_codes(texts: Iterable[str], diagnosis_vocabularies: Sequence[str]) -> bool:
    """Whether any of a table's source codes and values is shaped like an undotted ICD code, and is no diagnosis.

    >>> holds_other_codes(["80053", "99213"], ["ICD9CM"]), holds_other_codes(["80053", "note"], ["ICD9CM"])
    (True, False)
    """
    shaped = (text for text in texts if re.fullmatch(r" *[A-Za-z]?\d+ *", text))
    return any(_best(text, diagnosis_vocabularies, Standing.EXTENSION) is Unread.NO_CODE for text in shaped)


def _best(value: str, vocabularies: Sequence[str], least: Standing) -> tuple[str, str] | Unread:
    """The one vocabulary in which the value stands highest: a listed code beats a heading or an extension."""
    standings = {name: code_tree(name).standing(value) for name in vocabularies}
    best = [name for name, standing in standings.items() if standing == max(*standings.values(), least)]
    if len(best) != 1:
        return Unread.AMBIGUOUS if best else Unread.NO_CODE
    return best[0], code_tree(best[0]).spell(value)
