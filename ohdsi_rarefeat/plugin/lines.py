"""The codes and branches that enough training persons have, and that a shared model may therefore name."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.expressions import Item, Resolver
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import (
    column_counts,
    first_equal_column,
    from_pairs,
    lies_within,
    presence,
    row_blocks,
)
from ohdsi_rarefeat.plugin.training import TrainingData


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

    def item(self, resolver: Resolver, line: int, *, excluded: bool = False) -> Item:
        node = self.nodes[line]
        item = resolver.item(node, with_descendants=bool(self.with_descendants[line]), excluded=excluded)
        if item.with_descendants or len(resolver.columns_under(node)) == 1:
            return item
        return replace(item, name=f"{item.name or item.code} (not further specified)")  # or it reads as the branch

    def covering(self, sets: sparse.csc_array) -> sparse.csc_array:
        """Lines by sets: the widest lines that lie within each set."""
        within = lies_within(self.members, sets)
        wider = lies_within(self.members, self.members) - sparse.eye_array(len(self.nodes), dtype=np.float32)
        return presence(within - within.multiply(presence(wider @ within))).tocsc()


def count_persons(data: TrainingData, sets: sparse.sparray) -> np.ndarray:
    """How many training persons have any column of each set."""
    n_rows = len(data.y)
    rows_of_person = from_pairs(data.persons.of_row, np.arange(n_rows), (len(data.persons.is_case), n_rows))
    by_column = sets.tocsr()
    return np.sum([column_counts(each @ data.binary @ by_column) for each in row_blocks(rows_of_person)], axis=0)
