"""Reads from the vocabulary tables what a data set's codes stand for in other vocabularies."""

from collections import defaultdict

import pandas as pd

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.contexts import BARE_CONTEXTS
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, Key, code_tree
from ohdsi_rarefeat.core.crosswalk import Crosswalk
from ohdsi_rarefeat.features.coding import Codebook, is_told_by_concept

MOST_DESCENDANTS = 100
"""A concept with more is too broad to lend its ICD codes to those under it."""
_BLOCKS_WITH_ICD = ("diagnoses", "observations", "procedures")

IcdCodes = dict[int, dict[str, tuple[str, ...]]]


def read_crosswalk(cdm: Cdm, book: Codebook, links: pd.DataFrame) -> Crosswalk:
    """The crosswalk for those of the codebook's `links` that a data set uses."""
    standards = book.spellings.iloc[links.spelling].reset_index(drop=True)
    links = links.reset_index(drop=True)
    is_told = is_told_by_concept(standards)
    may_be_icd = is_told & links.block.isin(_BLOCKS_WITH_ICD)
    # The other blocks need no look-up: the data set's own hierarchy holds the ancestors of their concepts.
    above = vocabulary.named_ancestors(cdm, standards.concept_id[may_be_icd].tolist())
    untranslated = set(standards.concept_id[may_be_icd & ~links.vocabulary.isin(ICD_DIAGNOSES)].tolist())
    return Crosswalk(_lineages(standards[is_told], above), _icd_codes(cdm, untranslated, above), _shares(book))


def _lineages(standards: pd.DataFrame, above: pd.DataFrame) -> dict[int, tuple[Key, ...]]:
    own = zip(*(standards[name].tolist() for name in ("concept_id", "vocabulary", "code")), strict=True)
    lineages = {concept: [(name, code)] for concept, name, code in own}
    ancestors: dict[Key, Key] = {}  # one tuple for each, however many concepts lie under it
    rows = zip(*(above[name].tolist() for name in ("descendant", "vocabulary", "code")), strict=True)
    for concept, name, code in sorted(rows):
        lineages[concept].append(ancestors.setdefault((name, code), (name, code)))
    return {concept: tuple(keys) for concept, keys in lineages.items()}


def _icd_codes(cdm: Cdm, concepts: set[int], above: pd.DataFrame) -> IcdCodes:
    """The codes that map to each concept. One that is finer than ICD takes those of its narrowest mapped ancestor."""
    pairs = above[above.descendant.isin(concepts) & ~above.ancestor.isin(BARE_CONTEXTS)]
    mapped = _mapped_codes(cdm, concepts.union(pairs.ancestor.tolist()))
    pairs = pairs[~pairs.descendant.isin(mapped) & pairs.ancestor.isin(mapped)]
    sizes = vocabulary.count_descendants(cdm, pairs.ancestor.tolist())
    pairs = pairs.assign(n=pairs.ancestor.map(sizes)).query(f"n <= {MOST_DESCENDANTS}")
    narrowest = pairs.sort_values(["n", "ancestor"]).drop_duplicates("descendant")
    # By concept, the one whose codes it takes: its ancestor, or itself.
    lenders = dict(zip(narrowest.descendant.tolist(), narrowest.ancestor.tolist(), strict=True))
    lenders |= {concept: concept for concept in concepts if concept in mapped}
    return {concept: mapped[lender] for concept, lender in sorted(lenders.items())}


def _mapped_codes(cdm: Cdm, concepts: set[int]) -> IcdCodes:
    """A code that maps to several concepts says more than one of them, so it counts only where no other code does."""
    by_vocabulary: defaultdict[tuple[int, str], dict[str, int]] = defaultdict(dict)
    for row in vocabulary.icd_sources(cdm, concepts).itertuples():
        by_vocabulary[row.standard, row.vocabulary][code_tree(row.vocabulary).spell(row.code)] = row.n_targets
    mapped: IcdCodes = {}
    for (concept, name), n_targets in sorted(by_vocabulary.items()):
        fewest = min(n_targets.values())
        mapped.setdefault(concept, {})[name] = tuple(sorted(code for code, n in n_targets.items() if n == fewest))
    return mapped


def _shares(book: Codebook) -> dict[str, dict[str, float]]:
    links = book.links.drop_duplicates(["block", "spelling"])
    n_rows = book.spellings.n_rows.to_numpy()[links.spelling]
    totals = links.assign(n_rows=n_rows).groupby(["block", "vocabulary"]).n_rows.sum()
    return {block: (totals[block] / totals[block].sum()).to_dict() for block in links.block.unique()}
