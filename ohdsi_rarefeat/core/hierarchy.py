"""The vocabulary's structure over the columns of a code matrix."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.codes import code_tree
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.matrices import binary_product, from_pairs, presence


def _no_mappings() -> pd.DataFrame:
    return pd.DataFrame({"node": [], "concept_id": [], "name": []}).astype(
        {"node": "int64", "concept_id": "int64", "name": "str"}
    )


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy:
    """A directed acyclic graph whose first `n_columns` nodes are a matrix's columns, in order.

    The other nodes are ancestors that have no column of their own.

    >>> hierarchy = Hierarchy.from_codes(["I25.1"], vocabulary="ICD10")
    >>> dict(zip(hierarchy.nodes.code, hierarchy.depth.tolist()))
    {'I25.1': 3, 'I25': 2, 'I20-I25': 1, 'IX': 0}
    """

    nodes: pd.DataFrame
    """A row per node: vocabulary, code, name, and perhaps concept_id and window."""
    parents: sparse.csr_array
    """Nodes by nodes: a 1 at (child, parent)."""
    n_columns: int
    mappings: pd.DataFrame = field(default_factory=_no_mappings)
    """The standard concepts that source codes map to: node, concept_id, name. They add no depth."""

    @classmethod
    def from_codes(cls, codes: Iterable[str], vocabulary: str | Iterable[str]) -> Hierarchy:
        """The tree over columns that hold these codes, with or without their dots.

        `vocabulary` is one name, or one per code. ICD9CM, ICD10, ICD10CM and ATC have trees; the codes of any
        other vocabulary stand alone.
        """
        texts = [str(code) for code in codes]
        vocabularies = [vocabulary] * len(texts) if isinstance(vocabulary, str) else list(vocabulary)
        if len(vocabularies) != len(texts):
            raise InputError(f"Got {len(texts)} codes but {len(vocabularies)} vocabularies. Give one, or one each.")
        keys = [(v, code_tree(v).spell(code)) for v, code in zip(vocabularies, texts, strict=True)]
        index = {key: j for j, key in enumerate(keys)}
        if len(index) < len(keys):
            twice = next(key for j, key in enumerate(keys) if index[key] != j)
            raise InputError(f"Two columns hold {' '.join(twice)}. Merge them into one column first.")
        edges = []
        for child, (name, code) in enumerate(keys):  # the list grows as ancestors are found
            if (parent := code_tree(name).parent(code)) is not None:
                if (name, parent) not in index:
                    index[name, parent] = len(keys)
                    keys.append((name, parent))
                edges.append((child, index[name, parent]))
        nodes = pd.DataFrame(
            [(v, code, code_tree(v).name(code)) for v, code in keys],
            columns=["vocabulary", "code", "name"],
            dtype="str",
        )
        children, parents = np.array(edges, dtype=np.int64).reshape(-1, 2).T
        return cls(nodes, from_pairs(children, parents, (len(keys), len(keys))), len(texts))

    @classmethod
    def side_by_side(cls, parts: Sequence[Hierarchy]) -> Hierarchy:
        """The hierarchy of matrices that were joined left to right."""
        starts = np.cumsum([0] + [len(part.nodes) for part in parts])[:-1]
        placed = list(zip(parts, starts, strict=True))
        joined = cls(
            pd.concat([part.nodes for part in parts], ignore_index=True),
            sparse.csr_array(sparse.block_diag([part.parents for part in parts])),
            sum(len(part.nodes) for part in parts),
            pd.concat([p.mappings.assign(node=p.mappings.node + at) for p, at in placed], ignore_index=True),
        )
        return joined.take(np.concatenate([at + np.arange(part.n_columns) for part, at in placed]))

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Columns by nodes: a 1 where the column is that node or lies under it."""
        frontier = reached = sparse.eye_array(self.n_columns, len(self.nodes), dtype=np.float32, format="csr")
        while frontier.nnz:
            wider = presence(reached + frontier @ self.parents)
            frontier, reached = presence(wider - reached), wider
        return reached

    @cached_property
    def depth(self) -> np.ndarray:
        """Each node's shortest distance from a root. The first `n_columns` entries are the columns'."""
        depth = np.full(len(self.nodes), -1)
        level, frontier = 0, np.diff(self.parents.indptr) == 0
        while frontier.any():
            depth[frontier] = level
            level, frontier = level + 1, (self.parents @ frontier > 0) & (depth < 0)
        return depth

    def expand(self, X: Any) -> tuple[sparse.csr_array, Hierarchy]:
        """Add a column for every ancestor, set where a row has any code under it.

        Returns the wider binary matrix and its hierarchy. The original columns keep their places.
        """
        X = presence(X)
        if X.shape[1] != self.n_columns:
            raise InputError(
                f"The matrix has {X.shape[1]} columns but the hierarchy describes {self.n_columns}. "
                "Build the hierarchy from one code per column."
            )
        return binary_product(X, self.membership), Hierarchy(self.nodes, self.parents, len(self.nodes), self.mappings)

    def take(self, columns: Any) -> Hierarchy:
        """The hierarchy of `X[:, columns]`."""
        columns = np.arange(self.n_columns)[columns]
        order = np.concatenate([columns, np.setdiff1d(self.membership[columns].indices, columns)])
        position = np.full(len(self.nodes), -1)
        position[order] = np.arange(len(order))
        mappings = self.mappings.assign(node=position[self.mappings.node])
        return Hierarchy(
            self.nodes.iloc[order].reset_index(drop=True),
            self.parents[order][:, order],
            len(columns),
            mappings[mappings.node >= 0].reset_index(drop=True),
        )

    def __repr__(self) -> str:
        return f"Hierarchy({self.n_columns:,} columns, {len(self.nodes) - self.n_columns:,} further ancestors)"
