"""The trees of ICD and ATC codes, which the OMOP vocabulary tables do not hold in full."""

from functools import cache

from ohdsi_rarefeat.core.codes.icd import Icd9Cm, Icd9Proc, Icd10, Icd10Cm, Icd10Pcs
from ohdsi_rarefeat.core.codes.trees import Atc, CodeTree, Standing, compact

__all__ = ["ICD_DIAGNOSES", "ICD_PROCEDURES", "CodeTree", "Standing", "code_tree", "compact", "has_tree"]

_WHO_EDITIONS = ("ICD10", "ICD10CA", "ICD10CN", "ICD10GM", "CIM10", "KCD7")
ICD_DIAGNOSES = ("ICD9CM", "ICD10CM", *_WHO_EDITIONS)
ICD_PROCEDURES = ("ICD9Proc", "ICD10PCS")

_TREES: dict[str, type[CodeTree]] = {
    "ICD9CM": Icd9Cm,
    "ICD10CM": Icd10Cm,
    "ICD9PROC": Icd9Proc,
    "ICD10PCS": Icd10Pcs,
    "ATC": Atc,
    **dict.fromkeys(_WHO_EDITIONS, Icd10),
}


@cache
def code_tree(vocabulary: str) -> CodeTree:
    """The tree of a vocabulary, by its OMOP name. In a vocabulary without one, every code is a root.

    >>> code_tree("ICD9CM").spell("e8889"), code_tree("ICD9CM").parent("E888.9")
    ('E888.9', 'E888')
    """
    return _TREES.get(vocabulary.upper().replace("-", ""), CodeTree)()


def has_tree(vocabulary: str) -> bool:
    """Whether a vocabulary's codes spell out their own ancestors."""
    return type(code_tree(vocabulary)) is not CodeTree
