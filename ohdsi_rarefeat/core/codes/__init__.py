"""Reads ICD and ATC codes and gives their trees, which the OMOP vocabulary tables do not hold in full."""

import re
from functools import cache

from ohdsi_rarefeat.core.codes.icd9 import Icd9Cm, Icd9Proc
from ohdsi_rarefeat.core.codes.icd10 import Icd10, Icd10Cm, Icd10Gm, Icd10Pcs
from ohdsi_rarefeat.core.codes.trees import Atc, CodeTree, Standing, compact

__all__ = [
    "ICD_DIAGNOSES",
    "ICD_PROCEDURES",
    "ICD_VOCABULARIES",
    "WHO_EDITIONS",
    "CodeTree",
    "Key",
    "Standing",
    "code_tree",
    "compact",
    "has_tree",
    "omop_name",
    "vocabulary_key",
]

Key = tuple[str, str]
"""A vocabulary and a code."""

WHO_EDITIONS = ("ICD10", "ICD10CA", "ICD10CN", "ICD10GM", "CIM10", "KCD7")
ICD_DIAGNOSES = ("ICD9CM", "ICD10CM", *WHO_EDITIONS)
ICD_PROCEDURES = ("ICD9Proc", "ICD10PCS")
ICD_VOCABULARIES = (*ICD_DIAGNOSES, *ICD_PROCEDURES)

_TREES: dict[str, CodeTree] = {
    **dict.fromkeys(WHO_EDITIONS, Icd10()),
    "ICD10GM": Icd10Gm(),
    "ICD9CM": Icd9Cm(),
    "ICD10CM": Icd10Cm(),
    "ICD9Proc": Icd9Proc(),
    "ICD10PCS": Icd10Pcs(),
    "ATC": Atc(),
}
_FLAT = CodeTree()


@cache
def vocabulary_key(vocabulary: str) -> str:
    """What all ways of writing one vocabulary's name have in common.

    >>> vocabulary_key("icd-10 CM")
    'ICD10CM'
    """
    return re.sub(r"[\W_]", "", vocabulary).upper()


@cache
def omop_name(vocabulary: str) -> str:
    """OMOP's name for a vocabulary that has a tree. Other names stay as they are."""
    return next((name for name in _TREES if name.upper() == vocabulary_key(vocabulary)), vocabulary)


def code_tree(vocabulary: str) -> CodeTree:
    """The tree of a vocabulary. In a vocabulary without one, every code is a root.

    >>> code_tree("ICD9CM").spell("e8889"), code_tree("ICD9CM").parent("E888.9")
    ('E888.9', 'E888')
    >>> code_tree("ICD10").read("G30.1† F00.1*")
    ('G30.1', 'F00.1')
    """
    return _TREES.get(omop_name(vocabulary), _FLAT)


def has_tree(vocabulary: str) -> bool:
    """Whether a vocabulary's codes spell out their own ancestors."""
    return omop_name(vocabulary) in _TREES
