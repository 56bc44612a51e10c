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


def hierarchy_of(cdm: Cdm, columns: pd.DataFrame, coding: Coding) -> Hierarchy:
    """`columns` has a row per column: vocabulary, code, name and concept_id ("" and 0 if unknown), and block."""
    trees = Hierarchy.from_codes(columns.code, columns.vocabulary)
    in_tree = _follows_tree(trees.nodes.vocabulary, coding)
    trees = replace(trees, parents=presence(trees.parents * in_tree[:, None])).take(slice(None))
    nodes = _named(cdm, trees.nodes, columns)
    pairs = _closure(cdm, set(columns.concept_id[~in_tree[: len(columns)]].tolist()) - {0})
    nodes, edges = _with_concepts(cdm, nodes, pairs)
    parents = trees.parents.copy()
    parents.resize(edges.shape)
    hierarchy = Hierarchy(nodes, _acyclic(parents + _direct(_acyclic(edges))), len(columns))
    return replace(hierarchy, nodes=nodes.assign(level=hierarchy.depth + 1))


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


def _closure(cdm: Cdm, ids: set[int]) -> pd.DataFrame:
    """Every pair of ancestor and descendant at or above these concepts."""
    found, seen = [vocabulary.ancestors(cdm, ids)], set(ids)
    while new := set(found[-1].ancestor.tolist()) - seen:
        found.append(vocabulary.ancestors(cdm, new))
        seen |= new
    return pd.concat(found)


def _with_concepts(cdm: Cdm, nodes: pd.DataFrame, pairs: pd.DataFrame) -> tuple[pd.DataFrame, sparse.csr_array]:
    """The nodes with the ancestors that `concept` names, and the pairs as a matrix of descendants by ancestors."""
    added = vocabulary.concepts(cdm, set(pairs.ancestor.tolist()) - set(nodes.concept_id.tolist()))
    nodes = pd.concat([nodes, added.sort_values(KEY).assign(block="ancestors")]).drop_duplicates(KEY, ignore_index=True)
    holders = nodes.concept_id[nodes.concept_id != 0].drop_duplicates()
    lower, upper = (pd.Index(holders).get_indexer(pairs[side]) for side in ("descendant", "ancestor"))
    known = (lower >= 0) & (upper >= 0)
    return nodes, from_pairs(holders.index[lower[known]], holders.index[upper[known]], (len(nodes), len(nodes)))


def _direct(above: sparse.csr_array) -> sparse.csr_array:
    """Only the parents among each node's ancestors."""
    return presence(above - above * presence(above @ above))


def _acyclic(edges: sparse.csr_array) -> sparse.csr_array:
    """Without the edges of any loop, which a site's vocabulary can hold."""
    loop = connected_components(edges, connection="strong")[1]
    lower, upper = edges.nonzero()
    apart = loop[lower] != loop[upper]
    return from_pairs(lower[apart], upper[apart], edges.shape)
