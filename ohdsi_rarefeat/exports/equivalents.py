"""Writes out the ICD codes that a group covers by translation, since no other tool can translate as rarefeat does.

Only ICD diagnoses are listed. Their equivalents need no database, so the export stays the same for every site.
"""

from collections.abc import Sequence
from dataclasses import replace

from scipy import sparse

from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, code_tree, compact
from ohdsi_rarefeat.core.codes.equivalence import ICD9, ICD10CM, final_codes_among, linked_categories
from ohdsi_rarefeat.core.codes.icd import Icd
from ohdsi_rarefeat.core.expressions import Expression, Item, Resolver
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.exports.groups import Columns, categories_of
from ohdsi_rarefeat.fitting.home import Home

TRANSLATION_NOTE = (
    "The export lists a group's codes, and any ICD equivalents among the study's source_vocabularies. Where rarefeat "
    "also translates to or from standard concepts and other vocabularies, as for a network score, the export does not."
)


def with_equivalents(parts: Sequence[Expression], columns: Columns, home: Home | None) -> list[Expression]:
    """The parts of a `ModelInputs`, each with an item for every code that it covers by translation."""
    candidates = _candidates(parts, columns) if _may_translate(parts, columns, home) else []
    if not candidates:
        return list(parts)
    resolver = Resolver(Hierarchy.from_codes([code for _, code in candidates], [name for name, _ in candidates]))
    covered = resolver.matrix(parts)
    if home:
        covered = covered + home.translation(parts, resolver, covered)
    by_part = sparse.csr_array(covered.T).sorted_indices()
    widened = []
    for position, part in enumerate(parts):
        own = part.items[0]
        found = (candidates[at] for at in by_part.indices[by_part.indptr[position] : by_part.indptr[position + 1]])
        added = (Item(name, code, own.window) for name, code in found if name != own.vocabulary)
        widened.append(replace(part, items=(*part.items, *added)))
    return widened


def _may_translate(parts: Sequence[Expression], columns: Columns, home: Home | None) -> bool:
    if columns.study.codes != "source":
        return False
    if any(part.equivalents_outside is not None for part in parts):
        return True
    if home is None or home.shares is None:
        return False
    at_home = {vocabulary for block in home.shares.values() for vocabulary in block}
    return not at_home.issuperset(columns.study.source_vocabularies)


def _candidates(parts: Sequence[Expression], columns: Columns) -> list[tuple[str, str]]:
    """The codes of every category that an item lies in or is linked to. Translating all others would take seconds."""
    items = [part.items[0] for part in parts if part.items[0].vocabulary in ICD_DIAGNOSES]
    if not items:
        return []
    in_icd9 = {category for item in items if item.vocabulary == ICD9 for category in categories_of(item)}
    in_icd10 = {category for item in items if item.vocabulary != ICD9 for category in categories_of(item)}
    near_icd9 = in_icd9 | {own for own, other in linked_categories(ICD9) if other in in_icd10}
    near_icd10 = in_icd10 | {own for own, other in linked_categories(ICD10CM) if other in in_icd9}
    return [
        (name, code)
        for name in dict.fromkeys([*columns.study.source_vocabularies, *(item.vocabulary for item in items)])
        for code in _codes_in(name, near_icd9 if name == ICD9 else near_icd10, only_final=columns.has_ancestors)
    ]


def _codes_in(vocabulary: str, categories: set[str], *, only_final: bool) -> list[str]:
    tree = code_tree(vocabulary)
    assert isinstance(tree, Icd)
    listed = [code for code in tree.listed() if tree.category_of(compact(code)) in categories]
    return sorted(
        code
        for code, under in final_codes_among(vocabulary, listed).items()
        if code not in tree.headings and (under == [code] or not only_final)
    )
