"""The hierarchy over a matrix's columns: the code trees, joined with the database's concept_ancestor."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.core.codes import has_tree
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import from_pairs, presence
from ohdsi_rarefeat.features.atc import ATC
from ohdsi_rarefeat.features.coding import UNNAMED
from ohdsi_rarefeat.features.settings import Coding

KEY = ["vocabulary", "code"]


def hierarchy_of(cdm: Cdm, columns: pd.DataFrame, standards: pd.DataFrame, coding: Coding) -> Hierarchy:
    """The columns, with everything above them.

    `columns` has a row per column: vocabulary, code, name and concept_id ("" and 0 if unknown), and block.
    `standards` has the standard concepts of each column's rows: node (the column's position) and concept_id.
    concept_ancestor holds no source concepts, so a code without a tree of its own hangs under those.
    """
    trees = Hierarchy.from_codes(columns.code, columns.vocabulary)
    in_tree = _follows_tree(trees.nodes.vocabulary, coding)
    trees = replace(trees, parents=presence(trees.parents * in_tree[:, None])).take(slice(None))
    standards = standards[~in_tree[standards.node]]
    starts = {*columns.concept_id[~in_tree[: len(columns)]].tolist(), *standards.concept_id.tolist()} - {0}
    nodes, pairs = _with_ancestors(cdm, _named(cdm, trees.nodes, columns), starts)
    parents = trees.parents.copy()
    parents.resize((len(nodes), len(nodes)))
    hierarchy = Hierarchy(nodes, _acyclic(parents + _concept_parents(nodes, pairs, standards)), len(columns))
    hierarchy = hierarchy.take(slice(None))
    nodes = hierarchy.nodes
    return replace(hierarchy, nodes=nodes.assign(name=vocabulary.shareable_names(nodes), level=hierarchy.depth + 1))


def _follows_tree(vocabularies: pd.Series, coding: Coding) -> np.ndarray:
    """Whose parents come from their own codes. Those of the others come from concept_ancestor."""
    names = [name for name in vocabularies.unique() if has_tree(name)] if coding == "source" else [ATC]
    return vocabularies.isin(names).to_numpy()


def _named(cdm: Cdm, nodes: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """The database's own ids and names come first. The bundled lists name the rest."""
    known = columns.reindex(nodes.index)
    wanted = nodes[~(known.concept_id > 0) & _follows_tree(nodes.vocabulary, "source")]
    found = vocabulary.concepts_by_code(cdm, wanted.code.tolist()).drop_duplicates(KEY)
    found = nodes[KEY].merge(found.astype({"concept_id": "Int64"}), how="left", on=KEY)
    ids = np.zeros(len(nodes), dtype=np.int64)
    ids[: len(columns)] = columns.concept_id
    names = known.name.where(known.name != "").fillna(found.name).fillna(nodes.name)
    return nodes.assign(
        name=names.where((nodes.vocabulary != UNNAMED) | (names != nodes.code), "Concept " + nodes.code).astype("str"),
        concept_id=np.where(ids != 0, ids, found.concept_id.to_numpy(np.int64, na_value=0)),
        block=known.block.fillna("ancestors").astype("str"),
    )


def _with_ancestors(cdm: Cdm, nodes: pd.DataFrame, starts: set[int]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The nodes, with one for each further concept at or above `starts`; and the pairs of ancestor and descendant."""
    in_use = nodes.vocabulary[nodes.concept_id.isin(starts)].tolist()
    pairs = _closure(cdm, starts, in_use)
    present = set(nodes.concept_id.tolist())
    named = vocabulary.concepts(cdm, starts.union(pairs.ancestor.tolist()) - present)
    unnamed = pd.DataFrame({"concept_id": sorted(starts - present - set(named.concept_id.tolist()))}, dtype="int64")
    codes = unnamed.concept_id.astype("str")
    added = pd.concat([named, unnamed.assign(vocabulary=UNNAMED, code=codes, name="Concept " + codes)])
    added = added.sort_values(KEY).assign(block="ancestors")
    return pd.concat([nodes, added]).drop_duplicates(KEY, ignore_index=True), pairs


def _closure(cdm: Cdm, ids: set[int], in_use: list[str]) -> pd.DataFrame:
    """Every pair of ancestor and descendant at or above these concepts."""
    found = [vocabulary.ancestors(cdm, ids, also=in_use)]
    seen = set(ids)
    while new := set(found[-1].ancestor.tolist()) - seen:
        found.append(vocabulary.ancestors(cdm, new, also=in_use))
        seen |= new
    return pd.concat(found)


def _concept_parents(nodes: pd.DataFrame, pairs: pd.DataFrame, standards: pd.DataFrame) -> sparse.csr_array:
    """Nodes by nodes: a 1 for each parent that concept_ancestor or a row's standard concept gives."""
    shape = (len(nodes), len(nodes))
    lower = _node_of(nodes, pairs.descendant)
    upper = _node_of(nodes, pairs.ancestor)
    vocabularies = pd.factorize(nodes.vocabulary)[0]
    is_clinical = nodes.vocabulary.isin(vocabulary.CLINICAL).to_numpy()
    kept = (lower >= 0) & (upper >= 0) & (is_clinical[upper] | (vocabularies[upper] == vocabularies[lower]))
    above = _acyclic(from_pairs(lower[kept], upper[kept], shape))
    targets = _node_of(nodes, standards.concept_id)
    mapped = from_pairs(standards.node[targets >= 0], targets[targets >= 0], shape)
    mapped = presence(mapped - mapped * above.T)  # a code cannot hang under its own descendant
    return _direct(presence(above + mapped + mapped @ above))


def _node_of(nodes: pd.DataFrame, concepts: pd.Series) -> np.ndarray:
    """The position of the first node with each concept id, or -1."""
    holders = nodes.concept_id[nodes.concept_id != 0].drop_duplicates()
    return np.append(holders.index, -1)[pd.Index(holders).get_indexer(concepts)]


def _direct(above: sparse.csr_array) -> sparse.csr_array:
    """Only the parents among each node's ancestors."""
    return presence(above - above * presence(above @ above))


def _acyclic(edges: sparse.csr_array) -> sparse.csr_array:
    """Without the edges of any loop, which a site's vocabulary can hold."""
    loop = connected_components(edges, connection="strong")[1]
    lower, upper = edges.nonzero()
    apart = loop[lower] != loop[upper]
    return from_pairs(lower[apart], upper[apart], edges.shape)
