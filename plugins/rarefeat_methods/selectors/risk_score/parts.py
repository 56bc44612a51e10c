"""The parts that a group's expression is made of, and which of them may stand in one group."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.expressions import Expression, Item, Resolver
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import first_equal_column, from_pairs, presence
from ohdsi_rarefeat.numerics.embedding import cluster_vectors, embed_sets
from ohdsi_rarefeat.numerics.gram import column_counts
from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods.selectors._candidates import Candidates, equivalence_classes, with_equivalents
from rarefeat_methods.selectors.risk_score.rows import count_persons

CATEGORY_CODES = 30  # the most codes under a node that is clustered as one category
N_THEMES = 20
MIN_COHESION = 0.08  # the mean correlation between a cluster's codes
# A node with this share of its vocabulary's codes, and this many, is too wide to count as one part of it.
WIDE_SHARE = 0.75
WIDE_CODES = 100


@dataclass(frozen=True, eq=False)
class Lines:
    """What an expression may name: nodes, alone or with their descendants, that enough training persons have."""

    members: sparse.csc_array
    """Columns by lines. No two lines have the same members."""
    nodes: np.ndarray
    with_descendants: np.ndarray
    n_persons: np.ndarray

    @staticmethod
    def of(data: TrainingData, hierarchy: Hierarchy, min_persons: int) -> "Lines":
        # Of two lines with the same members, the first is kept: a code, or else the deeper node.
        codes = np.arange(hierarchy.n_columns)
        deepest_first = np.argsort(-hierarchy.depth, kind="stable")
        alone = sparse.eye_array(len(codes), dtype=np.float32, format="csc")
        members = sparse.hstack([alone, hierarchy.membership.tocsc()[:, deepest_first]], format="csc")
        n_persons = count_persons(data, members)
        is_first = first_equal_column(members) == np.arange(members.shape[1])
        kept = np.flatnonzero(is_first & (n_persons >= min_persons))
        nodes = np.concatenate([codes, deepest_first])
        return Lines(members[:, kept], nodes[kept], kept >= len(codes), n_persons[kept])

    def covering(self, sets: sparse.csc_array) -> sparse.csc_array:
        """Lines by sets: the widest lines that lie within each set."""
        within = _lies_within(self.members, sets)
        wider = _lies_within(self.members, self.members) - sparse.eye_array(len(self.nodes), dtype=np.float32)
        return presence(within - within.multiply(presence(wider @ within))).tocsc()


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
        usable = np.flatnonzero(is_named | (_cohesion(X, candidates.members) >= MIN_COHESION))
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
        items = []
        for line in used[np.argsort(-self.lines.n_persons[used], kind="stable")]:
            node = self.lines.nodes[line]
            item = resolver.item(node, with_descendants=bool(self.lines.with_descendants[line]), excluded=excluded)
            if not item.with_descendants and len(resolver.columns_under(node)) > 1:
                # Its plain name would read as the whole branch.
                item = replace(item, name=f"{item.name or item.code} (not further specified)")
            items.append(item)
        return items

    def families(self, X: sparse.csr_array, rng: np.random.Generator) -> list[np.ndarray]:
        """The parts within each chapter of the vocabulary, and within each cluster that the rows of `X` show.

        A part that lies in none of these is a family alone.
        """
        clusters = _widest(self.members[:, np.flatnonzero(self.lengths > 1)])
        containers = sparse.hstack([_chapters(self.hierarchy), clusters, self._themes(X, rng)], format="csc")
        within = _lies_within(self.members, containers).tocsc().sorted_indices()
        distinct = np.flatnonzero(first_equal_column(within) == np.arange(within.shape[1]))
        families = [within.indices[within.indptr[at] : within.indptr[at + 1]] for at in distinct]
        return families + list(np.setdiff1d(np.arange(len(self.lengths)), within.indices)[:, None])

    def _themes(self, X: sparse.csr_array, rng: np.random.Generator) -> sparse.csc_array:
        """Columns by clusters of categories that keep the same company, as an illness, its signs and its drugs do."""
        is_narrow = (self.lengths == 1) & (np.diff(self.members.indptr) <= CATEGORY_CODES)
        categories = _widest(self.members[:, np.flatnonzero(is_narrow)])
        vectors = embed_sets(presence(X @ categories), categories, rng)
        return presence(categories @ cluster_vectors(vectors, N_THEMES, rng)).tocsc()


def _lies_within(inner: sparse.csc_array, outer: sparse.csc_array) -> sparse.csr_array:
    """Inner sets by outer sets: a 1 where the outer set has every member of the inner one."""
    shared = (inner.T @ outer).tocoo()
    is_whole = shared.data == np.diff(inner.indptr)[shared.row]
    return from_pairs(shared.row[is_whole], shared.col[is_whole], shared.shape)


def _cohesion(X: sparse.csr_array, sets: sparse.csc_array) -> np.ndarray:
    """About the mean correlation between two codes of each set: their cosine, less that of independent codes."""
    counts = column_counts(X)
    sizes = (counts > 0) @ sets
    scaled = sparse.diags_array(1 / np.sqrt(np.maximum(counts, 1))) @ sets
    cosines = (X @ scaled).power(2).sum(axis=0) - sizes
    by_chance = ((np.sqrt(counts) @ sets) ** 2 - counts @ sets) / X.shape[0]
    return (cosines - by_chance) / np.maximum(sizes * (sizes - 1), 1)


def _widest(sets: sparse.csc_array) -> sparse.csc_array:
    """Those of some distinct sets that lie within no other."""
    return sets[:, np.flatnonzero(np.diff(_lies_within(sets, sets).indptr) == 1)]


def _chapters(hierarchy: Hierarchy) -> sparse.csc_array:
    """Columns by the highest nodes that are one part of a vocabulary, with their equivalents in other vocabularies."""
    kinds = hierarchy.nodes.filter(["vocabulary", "window"])
    vocabulary = pd.MultiIndex.from_frame(kinds).factorize()[0]
    vocabulary_sizes = np.bincount(vocabulary[: hierarchy.n_columns], minlength=vocabulary.max() + 1)
    sizes = hierarchy.membership.sum(axis=0)
    is_narrow = (sizes <= WIDE_CODES) | (sizes <= WIDE_SHARE * vocabulary_sizes[vocabulary])
    is_chapter = is_narrow & (hierarchy.parents @ is_narrow == 0)
    return with_equivalents(hierarchy, equivalence_classes(hierarchy))[:, np.flatnonzero(is_chapter)]
