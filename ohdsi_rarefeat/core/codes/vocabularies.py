"""The names of the OMOP vocabularies that have no bundled tree, and the shapes of the best known ones' codes."""

import re

from ohdsi_rarefeat.core.codes import ICD_VOCABULARIES, vocabulary_key

_WITHOUT_TREE = (
    *("AMT", "BDPM", "CCAM", "CDT", "CIEL", "CPT4", "CVX", "dm+d", "DPD", "DRG", "Gemscript", "GPI", "HCPCS", "HemOnc"),
    *("ICD9ProcCN", "ICDO3", "LOINC", "MedDRA", "Multum", "NDC", "OMOP Extension", "OPCS4", "OPS", "OXMIS", "PPI"),
    *("Read", "RxNorm", "RxNorm Extension", "SNOMED", "UK Biobank", "Visit"),
)
WELL_KNOWN = (*ICD_VOCABULARIES, "ATC", *_WITHOUT_TREE)
"""A study may name these even at a site that lacks them. Any other must be found in the database."""

_BY_KEY = {vocabulary_key(name): name for name in WELL_KNOWN}
_SHAPES = {
    "CPT4": r"\d{4}[\dA-Z]",
    "HCPCS": r"[A-Z]\d{4}|[\dA-Z]{2}",
    "LOINC": r"(L[A-Z])?\d+-\d",
    "NDC": r"\d{9}|\d{11}",
    "RxNorm": r"\d+",
    "SNOMED": r"\d{6,18}",
}


def usual_name(vocabulary: str) -> str:
    """OMOP's spelling of a well-known vocabulary's name. Other names stay as they are.

    >>> usual_name("cpt-4"), usual_name("Hospital")
    ('CPT4', 'Hospital')
    """
    return _BY_KEY.get(vocabulary_key(vocabulary), vocabulary.strip())


def has_usual_shape(vocabulary: str, code: str) -> bool:
    """Whether a code looks like those of its vocabulary. Where that shape is not known, any without a wildcard does."""
    return re.fullmatch(_SHAPES.get(vocabulary, r"[^*%]+"), code) is not None
