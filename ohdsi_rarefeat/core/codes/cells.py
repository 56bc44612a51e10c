"""Turns the cells of a user's table into the text of codes and vocabularies."""

import pandas as pd

from ohdsi_rarefeat.core.codes import has_tree, omop_name
from ohdsi_rarefeat.core.errors import InputError

NO_VOCABULARY = "None"  # OMOP's name for it


def vocabulary_text(cell: object) -> str:
    """The name of a vocabulary, which may be missing."""
    return NO_VOCABULARY if _is_missing(cell) else omop_name(str(cell).strip())


def code_text(cell: object, vocabulary: str) -> str:
    """A code as text, or "" for an empty cell. Whole numbers are codes only where no zero can have been lost.

    >>> code_text(201826.0, "OMOP"), code_text(None, "OMOP")
    ('201826', '')
    """
    if isinstance(cell, str):
        return cell.strip()
    if _is_missing(cell):
        return ""
    if has_tree(vocabulary) or (isinstance(cell, float) and not cell.is_integer()):
        raise InputError("The codes are numbers, so 038.9 or 250.10 have lost a zero. Read them with dtype=str.")
    return str(int(cell) if isinstance(cell, float) else cell)


def _is_missing(cell: object) -> bool:
    return pd.isna(cell) is True
