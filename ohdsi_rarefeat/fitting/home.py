"""Decides which of a site's codes a saved model must translate, and translates them.

A model was validated on the vocabularies of its own site, just as they were written. So it translates only the codes of
a vocabulary that was absent there, or far rarer than here.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES
from ohdsi_rarefeat.core.codes.equivalence import is_complete
from ohdsi_rarefeat.core.crosswalk import Shares
from ohdsi_rarefeat.core.equivalents import ColumnNode, columns_of
from ohdsi_rarefeat.core.expressions import Expression, Resolver
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import group_matrix, presence

FAR_COMMONER = 3
"""The odds ratio, of a vocabulary's share of the rows here against its share at home, from which it is translated."""
OTHER = "other"
_NONE = np.empty(0, dtype=np.int64)


def vocabulary_shares(hierarchy: Hierarchy, parts: Sequence[Expression]) -> dict[str, dict[str, float]]:
    """What a model's file says of its site: the vocabularies of the columns, each with its share of the database.

    A share is rounded up to a twentieth, so it tells no count. It is 1 for data from no database.
    Only ICD and the vocabularies of the model's `parts` are named, since another's name could describe a few persons.
    """
    may_name = {*ICD_DIAGNOSES, *_vocabularies(parts)}
    shares: dict[str, dict[str, float]] = {}
    for block, vocabulary in sorted({(each.block, each.vocabulary) for each in columns_of(hierarchy)}):
        share = hierarchy.crosswalk.shares.get(block, {}).get(vocabulary, 1.0)
        if block != "ancestors":
            own = shares.setdefault(block, {})
            name = vocabulary if vocabulary in may_name else OTHER
            own[name] = max(own.get(name, 0), math.ceil(share * 20) / 20)
    return {block: dict(sorted(own.items())) for block, own in shares.items()}


@dataclass(frozen=True)
class Home:
    """How the site that fitted a model was coded.

    Attributes
    ----------
    shares : mapping or None
        What `vocabulary_shares` gave there. None if that was not recorded. Empty for a model of no one site, each of
        whose parts covers all of its equivalents.
    """

    shares: Shares | None

    def translation(
        self, parts: Sequence[Expression], resolver: Resolver, direct: sparse.csr_array
    ) -> sparse.csr_array:
        """Columns by parts: a 1 where a part covers a column that `direct` does not give it."""
        is_foreign = self._foreign_columns(parts, resolver.hierarchy)
        if not is_foreign.any():
            return sparse.csr_array(direct.shape, dtype=np.float32)
        # The part of a given group has its equivalents already.
        passed_over = {part for part in parts if part.equivalents_outside is not None}
        passed_over |= set() if resolver.hierarchy.is_expanded else _bare_categories(parts)
        columns = [_NONE if part in passed_over else resolver.equivalents(part) for part in parts]
        found = group_matrix(columns, len(is_foreign))
        found = presence(found * is_foreign[:, None])
        found = presence(found - found * direct)
        return found if self.shares == {} else _in_one_vocabulary(found, direct, parts)

    def _foreign_columns(self, parts: Sequence[Expression], hierarchy: Hierarchy) -> np.ndarray:
        columns = columns_of(hierarchy)
        named = _vocabularies(parts)
        lacks_the_main_one = bool(named) and named[0] not in set(hierarchy.nodes.vocabulary)
        # Codes of an ICD vocabulary that the model names were validated as they are.
        is_rescued = [lacks_the_main_one and not _is_named_icd(each, named) for each in columns]
        here = hierarchy.crosswalk.shares
        return np.array(is_rescued, dtype=bool) | np.array([self._is_new(each, here) for each in columns], dtype=bool)

    def _is_new(self, column: ColumnNode, here: Shares) -> bool:
        """Whether a column's vocabulary was absent at home, or far rarer."""
        if self.shares is None:
            return False
        blocks = [self.shares[column.block]] if column.block in self.shares else self.shares.values()
        at_home = max((_share_of(column.vocabulary, block) for block in blocks), default=0.0)
        share = here.get(column.block, {}).get(column.vocabulary, 0.0)
        return at_home == 0 or share * (1 - at_home) > FAR_COMMONER * at_home * (1 - share)


def _share_of(vocabulary: str, shares: Mapping[str, float]) -> float:
    unnamed = 0.0 if vocabulary in ICD_DIAGNOSES else shares.get(OTHER, 0.0)
    return shares.get(vocabulary, unnamed)


def _vocabularies(parts: Sequence[Expression]) -> list[str]:
    """Those of the parts, from the one with the most."""
    return [name for name, _ in Counter(part.items[0].vocabulary for part in parts).most_common()]


def _bare_categories(parts: Sequence[Expression]) -> set[Expression]:
    """The lone codes such as E11, in a model that also has codes such as I50.9. They stood for incompletely coded rows.

    Only at a site that wrote nothing but categories did E11 stand for all of type 2 diabetes.
    """
    items = {part: part.items[0] for part in parts if part.items[0].vocabulary in ICD_DIAGNOSES}
    with_subcodes = {item.vocabulary for item in items.values() if "." in item.code}
    return {
        part
        for part, item in items.items()
        if item.vocabulary in with_subcodes
        and not (item.with_descendants or "." in item.code)
        and not is_complete(item.vocabulary, item.code)
    }


def _is_named_icd(column: ColumnNode, named: Sequence[str]) -> bool:
    return column.vocabulary in ICD_DIAGNOSES and column.vocabulary in named


def _in_one_vocabulary(
    found: sparse.csr_array, direct: sparse.csr_array, parts: Sequence[Expression]
) -> sparse.csr_array:
    """At home a diagnosis had one code. Here it must not count both as its ICD-9 and as its ICD-10 equivalent."""
    is_taken = np.diff(direct.indptr) > 0
    kept = sparse.csr_array(found.shape, dtype=np.float32)
    for vocabulary in _vocabularies(parts):
        is_own = np.array([part.items[0].vocabulary == vocabulary for part in parts])
        own = presence(found * is_own[None, :] * ~is_taken[:, None])
        is_taken |= np.diff(own.indptr) > 0
        kept += own
    return kept
