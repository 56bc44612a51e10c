"""The sets of codes that `tgl_hybrid` and `risk_score` choose from. The outcome plays no part in them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import first_equal_column, from_pairs, presence
from ohdsi_rarefeat.numerics.linkage import cooccurrence_forest
from rarefeat_methods.selectors._replicates import node_names

DISTINCTNESS = 1.5  # how much more alike a cluster's halves must be than the cluster and its nearest neighbour


@dataclass(frozen=True, eq=False)
class Candidates:
    """Sets of codes. The first `n_single` are single codes and standard concepts."""

    members: sparse.csc_array
    """Columns of `X` by sets."""
    names: np.ndarray
    """The vocabulary's name for each set, or "" where it has none."""
    n_single: int

    def exposure(self, binary: sparse.sparray) -> sparse.csr_array:
        """Rows by sets: the root of the number of the set's codes, a middle way between their union and their sum."""
        counts = sparse.csr_array(binary) @ self.members
        np.sqrt(counts.data, out=counts.data)
        return counts


def find_candidates(X: sparse.csr_array, hierarchy: Hierarchy | None, max_leaves: int, min_rows: float) -> Candidates:
    """Single codes, standard concepts, vocabulary nodes and clusters, each found in `min_rows` rows of a binary `X`.

    Among sets that mark the same rows, the first in that order stands for all; among nodes, the narrowest.
    """
    codes = sparse.eye_array(X.shape[1], dtype=np.float32, format="csc")
    if hierarchy is None:
        single, wider, alike = [_unnamed(codes)], [], codes
    else:
        concepts, concept_names = _standard_concepts(hierarchy)
        alike, names = _equivalence_classes(concepts), node_names(hierarchy.nodes)
        nodes = with_equivalents(hierarchy, alike)
        narrow_first = np.argsort(np.diff(nodes.indptr), kind="stable")
        narrow_first = narrow_first[np.diff(nodes.indptr)[narrow_first] > 1]
        single = [(codes, names[: X.shape[1]]), (concepts, concept_names)]
        wider = [(nodes[:, narrow_first], names[narrow_first])]
    members, labels = zip(*single, *wider, _unnamed(_clusters(X, alike, max_leaves, min_rows)), strict=True)
    sets = sparse.hstack(members, format="csc")
    marked = (X @ sets).tocsc()  # the conversion sorts each column's rows, and much faster than a sort
    is_first = first_equal_column(marked) == np.arange(sets.shape[1])
    kept = np.flatnonzero(is_first & (np.diff(marked.indptr) >= min_rows))
    n_single = int(np.searchsorted(kept, sum(len(names) for _, names in single)))
    return Candidates(sets[:, kept], np.concatenate(labels)[kept], n_single)


def equivalence_classes(hierarchy: Hierarchy) -> sparse.csc_array:
    """Columns by classes of columns that map to just the same standard concepts."""
    return _equivalence_classes(_standard_concepts(hierarchy)[0])


def _unnamed(members: sparse.csc_array) -> tuple[sparse.csc_array, np.ndarray]:
    return members, np.full(members.shape[1], "", dtype=object)


def _standard_concepts(hierarchy: Hierarchy) -> tuple[sparse.csc_array, np.ndarray]:
    """Columns by the concepts that they map to, and the concepts' names. Each window has its own."""
    mapped = hierarchy.mappings[(hierarchy.mappings.concept_id != 0) & (hierarchy.mappings.node < hierarchy.n_columns)]
    windows = hierarchy.nodes.get("window", pd.Series("", hierarchy.nodes.index)).to_numpy()[mapped.node]
    concept = mapped.assign(window=windows).groupby(["concept_id", "window"], dropna=False).ngroup()
    names = mapped["name"].fillna("").to_numpy(object)[np.unique(concept, return_index=True)[1]]
    return from_pairs(mapped.node, concept, (hierarchy.n_columns, len(names))).tocsc(), names


def _equivalence_classes(concepts: sparse.csc_array) -> sparse.csc_array:
    """Columns by classes of columns that map to just the same concepts. An unmapped column is a class alone."""
    first, columns = first_equal_column(concepts.T), np.arange(concepts.shape[0])
    leaders, classes = np.unique(np.where(first < 0, columns, first), return_inverse=True)
    return from_pairs(columns, classes, (len(columns), len(leaders))).tocsc()


def with_equivalents(hierarchy: Hierarchy, alike: sparse.csc_array) -> sparse.csc_array:
    """Columns by nodes. A node also takes in the codes of other vocabularies that are equivalent to its own."""
    columns, nodes = (alike @ (alike.T @ hierarchy.membership)).tocoo().coords
    vocabulary = pd.factorize(hierarchy.nodes.vocabulary)[0]
    foreign = vocabulary[columns] != vocabulary[nodes]
    equivalents = from_pairs(columns[foreign], nodes[foreign], hierarchy.membership.shape)
    return presence(hierarchy.membership + equivalents).tocsc()


def _clusters(X: sparse.csr_array, alike: sparse.csc_array, max_leaves: int, min_rows: float) -> sparse.csc_array:
    """Columns by the tree's distinct clusters. Equivalent codes seldom share a row, so they enter as one leaf."""
    pooled = presence(X @ alike)
    frequent = np.flatnonzero(pooled.sum(axis=0) >= min_rows)
    forest = cooccurrence_forest(pooled[:, frequent], max_leaves)
    similarity, of_parent = 1 - forest.heights, np.zeros(forest.n_leaves + len(forest.heights))
    of_parent[forest.children] = similarity[:, None]
    distinct = forest.n_leaves + np.flatnonzero(similarity >= DISTINCTNESS * of_parent[forest.n_leaves :])
    clusters = alike[:, frequent] @ forest.members()[:, distinct]
    return clusters[:, np.flatnonzero(np.diff(clusters.indptr) <= max_leaves)]
