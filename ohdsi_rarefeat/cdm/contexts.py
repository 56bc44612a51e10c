"""Finds the rows that carry a disease's code without saying that the person has the disease.

OMOP records "my mother had heart failure" as the standard concept for family history, and many sites leave I50.9 in
the row's source columns. The same goes for a disease that is past, suspected or ruled out. A code such as Z82.4, which
itself means family history, says the same as its row, and stays what it is.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, code_tree


@dataclass(frozen=True)
class Context:
    """One way for a row to be about a disease that the person does not have now."""

    concepts: tuple[int, ...]
    """The standard concepts that say so, with their descendants."""
    icd9_prefixes: tuple[str, ...]
    """The ICD-9-CM codes that say so themselves."""
    icd10_prefixes: tuple[str, ...]
    words: str
    """A pattern for the name of any other code that says so itself."""

    def is_meant_by(self, vocabulary_id: str, code: str, name: str) -> bool:
        if vocabulary_id in ICD_DIAGNOSES:
            if code.startswith(self.icd9_prefixes if vocabulary_id == "ICD9CM" else self.icd10_prefixes):
                return True
            name = f"{name} {code_tree(vocabulary_id).name(code)}"  # the site's own name may not be in English
        return re.search(self.words, name, re.IGNORECASE) is not None


# The concepts are those that OHDSI's vocabulary team maps source codes to together with a value.
PAST = Context(
    # History of event, of clinical finding in subject, of disorder, and of procedure
    concepts=(1340204, 4214956, 4195979, 4215685),
    icd9_prefixes=("V",),
    icd10_prefixes=("Z",),
    words=r"history|\bH/O\b|sequela|late effect|\bold\b|previous|healed|in remission",
)
SUSPECTED = Context(
    concepts=(4219847,),
    icd9_prefixes=("V29", "V71", "V89"),
    icd10_prefixes=("Z03", "Z05", "U07.2"),
    words="suspect",
)
FAMILY = Context(
    # Family history with explicit context, of clinical finding, of procedure, and unknown
    concepts=(4210989, 4167217, 4175586, 4236282),
    icd9_prefixes=("V16", "V17", "V18", "V19"),
    icd10_prefixes=("Z80", "Z81", "Z82", "Z83", "Z84"),
    words=r"\bfamily\b|\bFH\b",
)
RULED_OUT = Context(
    # Disorder excluded, no history of clinical finding in subject, and no family history
    concepts=(4199812, 40481925, 4051104),
    icd9_prefixes=("V29", "V71", "V89"),
    icd10_prefixes=("Z03", "Z05"),
    words=r"ruled out|excluded|not found|\bno (family |history|FH\b|H/O\b)",
)
# Under several contexts, the last one wins: "no family history of asthma" is under family history too.
CONTEXTS = (PAST, SUSPECTED, FAMILY, RULED_OUT)
BARE_CONTEXTS = frozenset(concept for context in CONTEXTS for concept in context.concepts)
"""The standard concepts that name no disease, and leave that to the row's value."""


class Contexts:
    """The contexts of one database's standard concepts."""

    def __init__(self, cdm: Cdm) -> None:
        self.cdm = cdm

    @cached_property
    def _of_concept(self) -> dict[int, Context]:
        pairs = vocabulary.descendants(self.cdm, BARE_CONTEXTS)
        return {
            concept: context
            for context in CONTEXTS
            for concept in (*context.concepts, *pairs.descendant[pairs.ancestor.isin(context.concepts)].tolist())
        }

    def contradict_source(self, spellings: pd.DataFrame) -> pd.Series:
        """Which of the inventory's spellings have a context that their source code does not have."""
        has_source = (spellings.source_code != "") | (spellings.source_value != "")
        rows = spellings[has_source & spellings.concept_id.isin(self._of_concept)]
        # A code that was read from the source value is not the one that the source concept stands for.
        rows = rows.assign(own_concept=rows.source_concept_id.where(~rows.is_found_by_value, 0))
        doubtful = [
            row
            for row in rows.itertuples()
            if not self._agree(row.own_concept, row.concept_id)
            and not self._of_concept[row.concept_id].is_meant_by(
                row.source_vocabulary, row.source_code, row.source_name
            )
        ]
        mapped = vocabulary.mappings(self.cdm, {row.own_concept for row in doubtful} - {0})
        contradicted = [
            row.Index
            for row in doubtful
            if not any(self._agree(target, row.concept_id) for target in mapped.get(row.own_concept, ()))
        ]
        return pd.Series(spellings.index.isin(contradicted), spellings.index)

    def _agree(self, concept: int, standard: int) -> bool:
        return self._of_concept.get(concept) is self._of_concept[standard]
