"""The trees of ICD and ATC codes, which the OMOP vocabulary tables do not hold in full."""

from functools import cache

from ohdsi_rarefeat.core.codes.icd import Icd9Cm, Icd10, Icd10Cm
from ohdsi_rarefeat.core.codes.trees import Atc, CodeTree, compact

__all__ = ["ICD_VOCABULARIES", "CodeTree", "code_tree", "compact"]

ICD_VOCABULARIES = ("ICD9CM", "ICD10", "ICD10CM")
_TREES: dict[str, type[CodeTree]] = {"ICD9CM": Icd9Cm, "ICD10": Icd10, "ICD10CM": Icd10Cm, "ATC": Atc}


@cache
def code_tree(vocabulary: str) -> CodeTree:
    """The tree of a vocabulary, by its OMOP name. In a vocabulary without one, every code is a root.

    >>> code_tree("ICD9CM").spell("e8889"), code_tree("ICD9CM").parent("E888.9")
    ('E888.9', 'E888')
    """
    return _TREES.get(vocabulary.upper().replace("-", ""), CodeTree)()
