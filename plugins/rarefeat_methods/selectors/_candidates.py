"""The sets of codes that `tgl_hybrid` may choose from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import first_equal_column, from_pairs, presence
from ohdsi_rarefeat.numerics.linkage import cooccurrence_forest
from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods.selectors._replicates import node_name


@dataclass(frozen=True, eq=False)
class Candidates:
    """Sets of codes. A row has a set when it has any of its codes."""

    members: sparse.csc_array
    """Columns of `X` by sets."""
    names: np.ndarray
    """The vocabulary's name for each set, or None."""

    def take(self, sets: np.ndarray) -> "Candidates":
        return Candidates(self.members[:, sets], self.names[sets])

    def unions(self, X: sparse.csr_array) -> sparse.csr_array:
        """Rows by sets."""
        return presence(presence(X) @ self.members)


def find_candidates(data: TrainingData, max_leaves: int, min_rows: float) -> Candidates:
    """Single codes, vocabulary nodes, standard concepts and clusters of co-occurring codes. The outcome plays no part.

    Among sets that mark the same training rows, the first in that order and then the narrowest stands for all.
    """
    parts = [] if data.hierarchy is None else _vocabulary_sets(data.hierarchy)
    parts.append(_clusters(data.binary, max_leaves, min_rows))
    found = Candidates(sparse.hstack([p.members for p in parts], "csc"), np.concatenate([p.names for p in parts]))
    found = found.take(np.lexsort((np.diff(found.members.indptr), pd.isna(found.names))))
    unions = found.unions(data.binary)
    is_first = first_equal_column(unions) == np.arange(unions.shape[1])
    return found.take(np.flatnonzero(is_first & (unions.sum(axis=0) >= min_rows)))


def _clusters(X: sparse.csr_array, max_leaves: int, min_rows: float) -> Candidates:
    frequent = np.flatnonzero(X.sum(axis=0) >= min_rows)
    under = cooccurrence_forest(X[:, frequent], max_leaves).members()
    members = sparse.csc_array((under.data, frequent[under.indices], under.indptr), (X.shape[1], under.shape[1]))
    return Candidates(members, np.full(members.shape[1], None))


def _vocabulary_sets(hierarchy: Hierarchy) -> list[Candidates]:
    names = np.array([node_name(hierarchy, node) for node in range(len(hierarchy.nodes))], dtype=object)
    mapped = hierarchy.mappings[hierarchy.mappings.concept_id != 0]
    window = hierarchy.nodes.get("window", pd.Series("", hierarchy.nodes.index)).to_numpy()
    concept = mapped.assign(window=window[mapped.node]).groupby(["concept_id", "window"], dropna=False).ngroup()
    first = np.unique(concept, return_index=True)[1]
    concepts = presence(hierarchy.membership @ from_pairs(mapped.node, concept, (len(names), len(first))))
    return [
        Candidates(hierarchy.membership.tocsc(), names),
        Candidates(concepts.tocsc(), mapped["name"].to_numpy(object)[first]),
    ]
