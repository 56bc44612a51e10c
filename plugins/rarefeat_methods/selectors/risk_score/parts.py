"""The parts that a group's expression is made of, and which of them may stand in one group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.expressions import Expression, Item, Resolver
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import (
    binary_product,
    column_counts,
    first_equal_column,
    lies_within,
    presence,
    widest,
)
from ohdsi_rarefeat.numerics.embedding import cluster_vectors, embed_sets
from ohdsi_rarefeat.numerics.group_search import WIDE_CODES, WIDE_SHARE
from ohdsi_rarefeat.plugin.lines import Lines
from rarefeat_methods.selectors._candidates import Candidates, equivalence_classes, with_equivalents

CATEGORY_CODES = 30  # the most codes under a node that is clustered as one category
N_THEMES = 20
MIN_COHESION = 0.08  # the mean correlation between a cluster's codes


@dataclass(frozen=True, eq=False)
class Parts:
    """Lines, and candidates that take several lines: clusters, and nodes with their equivalents."""

    hierarchy: Hierarchy
    lines: Lines
    written: sparse.csc_array
    """Lines by parts."""
    members: sparse.csc_array
    """Columns by parts, the narrowest part first."""
    lengths: np.ndarray
    """How many lines each part takes to read. Equivalent codes of two vocabularies read as one."""

    @staticmethod
    def of(lines: Lines, candidates: Candidates, hierarchy: Hierarchy, X: sparse.csr_array) -> "Parts":
        """Of the clusters, only those whose codes go closely together in the rows of `X` are parts."""
        is_named = candidates.names != ""
        clusters = np.flatnonzero(~is_named)
        loose = clusters[_cohesion(X, candidates.members[:, clusters]) < MIN_COHESION]
        usable = np.setdiff1d(np.arange(len(is_named)), loose)
        one_each = sparse.eye_array(len(lines.nodes), dtype=np.float32, format="csc")
        written = sparse.hstack([lines.covering(candidates.members[:, usable]), one_each], format="csc")
        members = presence(lines.members @ written).tocsc()
        lengths = np.diff(written.indptr)
        lengths[np.flatnonzero(is_named[usable])] = 1
        order = np.lexsort((lengths, np.diff(members.indptr)))
        kept = order[first_equal_column(members[:, order]) == np.arange(len(order))]
        return Parts(hierarchy, lines, written[:, kept], members[:, kept], lengths[kept])

    def expression(self, resolver: Resolver, included: np.ndarray, excluded: np.ndarray) -> Expression:
        """These parts as items, the commonest first. A line that is both included and excluded is left out."""
        excluded_lines = np.unique(self.written[:, excluded].indices)
        included_lines = np.setdiff1d(self.written[:, included].indices, excluded_lines)
        is_included = self.lines.members[:, included_lines].sum(axis=1)
        excluded_lines = excluded_lines[is_included @ self.lines.members[:, excluded_lines] > 0]
        return Expression((*self._items(resolver, included_lines, False), *self._items(resolver, excluded_lines, True)))

    def _items(self, resolver: Resolver, used: np.ndarray, excluded: bool) -> list[Item]:
        commonest_first = used[np.argsort(-self.lines.n_persons[used], kind="stable")]
        return [self.lines.item(resolver, line, excluded=excluded) for line in commonest_first]

    def families(self, X: sparse.csr_array, rng: np.random.Generator) -> list[np.ndarray]:
        """The parts within each chapter of the vocabulary, and within each cluster that the rows of `X` show.

        A part that lies in none of these is a family alone.
        """
        clusters = widest(self.members[:, np.flatnonzero(self.lengths > 1)])
        containers = sparse.hstack([_chapters(self.hierarchy), clusters, self._themes(X, rng)], format="csc")
        within = lies_within(self.members, containers).tocsc().sorted_indices()
        distinct = np.flatnonzero(first_equal_column(within) == np.arange(within.shape[1]))
        families = [within.indices[within.indptr[at] : within.indptr[at + 1]] for at in distinct]
        return families + list(np.setdiff1d(np.arange(len(self.lengths)), within.indices)[:, None])

    def _themes(self, X: sparse.csr_array, rng: np.random.Generator) -> sparse.csc_array:
        """Columns by clusters of categories that keep the same company, as an illness, its signs and its drugs do."""
        is_narrow = (self.lengths == 1) & (np.diff(self.members.indptr) <= CATEGORY_CODES)
        categories = widest(self.members[:, np.flatnonzero(is_narrow)])
        vectors = embed_sets(binary_product(X, categories), categories, rng)
        return presence(categories @ cluster_vectors(vectors, N_THEMES, rng)).tocsc()


def _cohesion(X: sparse.csr_array, sets: sparse.csc_array) -> np.ndarray:
    """About the mean correlation between two codes of each set: their cosine, less that of independent codes."""
    counts = column_counts(X)
    sizes = (counts > 0) @ sets
    scaled = sparse.diags_array(1 / np.sqrt(np.maximum(counts, 1))) @ sets
    cosines = (X @ scaled).power(2).sum(axis=0) - sizes
    by_chance = ((np.sqrt(counts) @ sets) ** 2 - counts @ sets) / X.shape[0]
    return (cosines - by_chance) / np.maximum(sizes * (sizes - 1), 1)


def _chapters(hierarchy: Hierarchy) -> sparse.csc_array:
    """Columns by the highest nodes that are one part of a vocabulary, with their equivalents in other vocabularies."""
    kinds = hierarchy.nodes.filter(["vocabulary", "window"])
    vocabulary = pd.MultiIndex.from_frame(kinds).factorize()[0]
    vocabulary_sizes = np.bincount(vocabulary[: hierarchy.n_columns], minlength=vocabulary.max() + 1)
    sizes = hierarchy.membership.sum(axis=0)
    is_narrow = (sizes <= WIDE_CODES) | (sizes <= WIDE_SHARE * vocabulary_sizes[vocabulary])
    is_chapter = is_narrow & (hierarchy.parents @ is_narrow == 0)
    return with_equivalents(hierarchy, equivalence_classes(hierarchy))[:, np.flatnonzero(is_chapter)]
