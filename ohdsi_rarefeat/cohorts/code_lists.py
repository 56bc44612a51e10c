"""The codes of a concept set: which of a site's codes they match, and which of them are mistakes."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches

import pandas as pd

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.core.codes import has_tree, vocabulary_key
from ohdsi_rarefeat.core.codes.patterns import CodeList, CodePattern, Credit, read_pattern
from ohdsi_rarefeat.core.codes.vocabularies import WELL_KNOWN
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning


def patterns_of(concept_set: ConceptSet) -> list[CodePattern]:
    """What a set's codes mean.

    The settings do not check this, so that stored results open whatever codes their study has.
    """
    patterns = (read_pattern(name, code) for name, codes in concept_set.codes.items() for code in codes)
    return list(dict.fromkeys(patterns))


def read_codes(sets: Mapping[str, ConceptSet]) -> dict[str, list[CodePattern]]:
    """Each set's patterns. A malformed code is refused, with the name of its set. It needs no database."""
    patterns = {}
    for name, concept_set in sets.items():
        try:
            patterns[name] = patterns_of(concept_set)
        except InputError as error:
            raise InputError(f"In concept_sets.{name}: {error}") from None
    return patterns


def covered(patterns: Iterable[CodePattern], vocabularies: pd.Series, codes: pd.Series) -> pd.Series:
    """Which of these codes the patterns match."""
    found = pd.Series(False, codes.index)
    for name, hits in _hits(patterns, vocabularies, codes).items():
        found |= (vocabularies == name) & codes.isin(hits)
    return found


def matched(patterns: Iterable[CodePattern], vocabularies: pd.Series, codes: pd.Series) -> set[CodePattern]:
    """The patterns that match any of these codes."""
    hits = _hits(patterns, vocabularies, codes)
    return {pattern for by_code in hits.values() for each in by_code.values() for pattern in each}


def _hits(
    patterns: Iterable[CodePattern], vocabularies: pd.Series, codes: pd.Series
) -> dict[str, dict[str, list[CodePattern]]]:
    """By vocabulary and code, the patterns that match it. Codes without any are left out."""
    listed = CodeList(patterns)
    hits = {}
    for name in filter(listed.applies_to, vocabularies.unique().tolist()):
        distinct = codes[vocabularies == name].unique().tolist()
        hits[name] = listed.matches(name, distinct)
    return hits


def has_source_code(patterns: Collection[CodePattern], spellings: pd.DataFrame) -> pd.Series:
    """Which of an inventory's spellings have a source that the patterns match."""
    found = covered(patterns, spellings.source_vocabulary, spellings.source_code)
    flat = {pattern.code.upper() for pattern in patterns if not has_tree(pattern.vocabulary)}
    return found | _bare_values(spellings).isin(flat) if flat else found


def in_use(patterns: Collection[CodePattern], spellings: pd.DataFrame) -> set[CodePattern]:
    """The patterns that match the source of any of an inventory's spellings."""
    values = set(_bare_values(spellings).tolist()) if patterns else set()
    by_value = {pattern for pattern in patterns if not has_tree(pattern.vocabulary) and pattern.code.upper() in values}
    return by_value | matched(patterns, spellings.source_vocabulary, spellings.source_code)


def _bare_values(spellings: pd.DataFrame) -> pd.Series:
    """The source values that were read as no code. No list can vouch for them, so they match only exactly."""
    return spellings.source_value.where(spellings.source_vocabulary == "", "").str.strip(" ").str.upper()


def require_known_vocabularies(
    name: str, patterns: Collection[CodePattern], unseen: Collection[CodePattern], cdm: Cdm
) -> None:
    """Refuse a vocabulary that OMOP and the database do not know. A site's own is known by its bare source values."""
    unusual = sorted({pattern.vocabulary for pattern in patterns} - set(WELL_KNOWN))
    loaded = vocabulary.vocabularies(cdm) if unusual else set()
    known = {vocabulary_key(each): each for each in (*WELL_KNOWN, *loaded)}
    for each in unusual:
        if vocabulary_key(each) in known:
            continue
        nearest = get_close_matches(vocabulary_key(each), known, n=1, cutoff=0.8)
        if nearest or {pattern for pattern in patterns if pattern.vocabulary == each} <= set(unseen):
            advice = f"Did you mean {known[nearest[0]]!r}?" if nearest else "Use a vocabulary_id of the concept table."
            raise InputError(f"In concept_sets.{name}: there is no vocabulary named {each!r}. {advice}")


def report_unseen(name: str, unseen: Collection[CodePattern]) -> None:
    """Refuse the doubtful among the codes that no list, concept or row has, and warn of the unlisted ICD codes."""
    if doubtful := [str(pattern) for pattern in unseen if pattern.credit is Credit.DOUBTFUL]:
        raise InputError(
            f"In concept_sets.{name}: there is no code {', '.join(doubtful)}, here or in the bundled lists. "
            "Write each code in full, with its leading zeros. Only ICD and ATC codes may have a range or wildcard."
        )
    if unlisted := [str(pattern) for pattern in unseen if is_unlisted_icd(pattern)]:
        message = (
            f"In concept_sets.{name}, {', '.join(unlisted)} matches nothing: neither this database nor the bundled "
            "lists have it. Correct it, unless it is a national or new code that other sites use."
        )
        warnings.warn(message, RarefeatWarning, stacklevel=2)


def is_unlisted_icd(pattern: CodePattern) -> bool:
    return pattern.credit is not Credit.SURE and has_tree(pattern.vocabulary) and pattern.vocabulary != "ATC"
