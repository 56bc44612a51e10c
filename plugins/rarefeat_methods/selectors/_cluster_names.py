"""A name for a cluster that is true of all its codes, and not only of the commonest."""

import numpy as np

from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.wording import first_few
from rarefeat_methods.selectors._replicates import name_by_members, node_names

MAX_NODES = 4
PREFIX = "Codes that occur together, from: "


def name_cluster(members: np.ndarray, counts: np.ndarray, hierarchy: Hierarchy | None) -> str:
    """Its codes if they are few, or else a few nodes that hold them all. `counts` has an entry for each column.

    >>> hierarchy = Hierarchy.from_codes(["478.74", "389.00", "389.10", "389.20", "389.9"], "ICD9CM")
    >>> name_cluster(np.arange(5), np.array([30, 20, 20, 20, 20]), hierarchy)
    'Codes that occur together, from: Unspecified hearing loss, and the rest of 389; Stenosis of larynx'
    """
    if hierarchy is None:
        return name_by_members(members, None)
    nodes = _rolled_up(members, hierarchy)
    recorded = counts[members] @ hierarchy.membership[members][:, nodes]
    names = node_names(hierarchy.nodes.iloc[nodes[np.argsort(-recorded, kind="stable")]])
    listed = first_few(list(dict.fromkeys(names)), MAX_NODES)
    return listed if len(members) <= MAX_NODES else PREFIX + listed


def _rolled_up(members: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """Nodes that hold all members. The narrowest node above several takes their place, until few enough are left."""
    under = hierarchy.membership[members].tocsc()
    above = np.flatnonzero(np.diff(under.indptr))
    holds = under[:, above].toarray() > 0
    narrowest_first = np.lexsort((-hierarchy.depth[above], hierarchy.membership.sum(axis=0)[above]))
    chosen = np.searchsorted(above, members)
    for node in narrowest_first:
        if len(chosen) <= MAX_NODES:
            break
        is_replaced = (holds[:, chosen] <= holds[:, [node]]).all(axis=0)
        if is_replaced.sum() > 1:
            chosen = np.append(chosen[~is_replaced], node)
    return above[chosen]
