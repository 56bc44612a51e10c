"""The vocabulary's structure over the columns of a code matrix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.codes import Key, code_tree, compact, omop_name
from ohdsi_rarefeat.core.codes.links import Links
from ohdsi_rarefeat.core.crosswalk import Crosswalk
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.matrices import MatrixLike, Picks, binary_product, from_pairs, presence

_BLANKS = {"concept_id": 0, "block": "", "level": 0, "window": ""}


def with_blanks(nodes: pd.DataFrame) -> pd.DataFrame:
    """A hierarchy's nodes with the columns that only a database gives. Those that were missing are blank."""
    return nodes.assign(**{name: blank for name, blank in _BLANKS.items() if name not in nodes})


def _no_mappings() -> pd.DataFrame:
    return pd.DataFrame({"node": [], "concept_id": [], "name": []}).astype(
        {"node": "int64", "concept_id": "int64", "name": "str"}
    )


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy:
    """A directed acyclic graph whose first `n_columns` nodes are a matrix's columns, in order.

    The other nodes are ancestors that have no column of their own.

    Attributes
    ----------
    nodes : DataFrame of n_nodes rows
        The vocabulary, code and name of each node. From a database, also its concept_id, block, level and window.
    parents : csr_array of shape (n_nodes, n_nodes)
        A 1 at (child, parent).
    n_columns : int
        How many of the nodes are columns.
    mappings : DataFrame
        The standard concepts that source codes map to: node, concept_id and name. They add no depth.
    crosswalk : Crosswalk
        What the database's vocabulary says about those concepts, for groups in other vocabularies.
    is_expanded : bool
        Whether a column is also set by the codes under it, as after `expand`.
    membership : csr_array of shape (n_columns, n_nodes)
        A 1 where the column is that node or lies under it.
    depth : ndarray of shape (n_nodes,)
        Each node's shortest distance from a root.

    Examples
    --------
    >>> hierarchy = Hierarchy.from_codes(["I25.1"], vocabulary="ICD10")
    >>> dict(zip(hierarchy.nodes.code, hierarchy.depth.tolist()))
    {'I25.1': 3, 'I25': 2, 'I20-I25': 1, 'IX': 0}
    """

    nodes: pd.DataFrame
    parents: sparse.csr_array
    n_columns: int
    mappings: pd.DataFrame = field(default_factory=_no_mappings)
    crosswalk: Crosswalk = field(default_factory=Crosswalk)
    is_expanded: bool = False

    @classmethod
    def from_codes(
        cls, codes: Iterable[str], vocabulary: str | Iterable[str], *, parents: pd.DataFrame | None = None
    ) -> Hierarchy:
        """The hierarchy over columns that hold these codes.

        Parameters
        ----------
        codes : iterable of str, of length n_columns
            One code for each column, with or without its dot and marks. A dagger-asterisk pair lies under both of its
            codes, and a column such as I10X beside I10 lies under I10. Text that is no code stands alone.
        vocabulary : str or iterable of str
            One name, or one for each code. The ICD vocabularies and ATC have bundled trees. The codes of any other
            stand alone, unless `parents` links them.
        parents : DataFrame, optional
            Your own links, with the columns vocabulary, code, parent and, optionally, name. A code with several
            parents has a row for each. A parent is of its child's vocabulary, and is empty for a root. The links add
            to the bundled trees. Those that lie above none of the `codes` are left out.

        Returns
        -------
        Hierarchy
            Its first nodes are the `codes`, in their order. Their ancestors follow.

        Raises
        ------
        InputError
            If two columns hold one code, or `parents` lacks a column, has a cycle or has none of the codes.

        Examples
        --------
        >>> links = pd.DataFrame({"vocabulary": "Local", "code": ["a1", "a2"], "parent": "a"})
        >>> Hierarchy.from_codes(["a1", "a2"], "Local", parents=links).nodes.code.tolist()
        ['a1', 'a2', 'a']
        """
        columns = _column_keys(codes, vocabulary)
        links = Links.from_frame(parents)
        graph = links.with_ancestors(columns)
        links.require_overlap(columns, graph)
        rows = [(*key, links.name(key)) for key in graph]
        nodes = pd.DataFrame(rows, columns=["vocabulary", "code", "name"], dtype="str")
        position = {key: number for number, key in enumerate(graph)}
        edges = [(position[child], position[parent]) for child, above in graph.items() for parent in above]
        lower, upper = np.array(edges, dtype=np.int64).reshape(-1, 2).T
        return cls(nodes, from_pairs(lower, upper, (len(nodes), len(nodes))), len(columns))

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
            Crosswalk.joined([part.crosswalk for part in parts]),
            any(part.is_expanded for part in parts),
        )
        return joined.take(np.concatenate([at + np.arange(part.n_columns) for part, at in placed]))

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Columns by nodes: a 1 where the column is that node or lies under it."""
        frontier = reached = sparse.eye_array(self.n_columns, len(self.nodes), dtype=np.float32, format="csr")
        while frontier.nnz:
            wider = presence(reached + frontier @ self.parents)
            frontier = presence(wider - reached)
            reached = wider
        return reached

    @cached_property
    def depth(self) -> np.ndarray:
        """Each node's shortest distance from a root. The first `n_columns` entries are the columns'."""
        depth = np.full(len(self.nodes), -1)
        level = 0
        frontier = np.diff(self.parents.indptr) == 0
        while frontier.any():
            depth[frontier] = level
            level += 1
            frontier = (self.parents @ frontier > 0) & (depth < 0)
        return depth

    def expand(self, X: MatrixLike) -> tuple[sparse.csr_array, Hierarchy]:
        """Add a column for every ancestor, set where a row has any code under it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_columns)
            The matrix that this hierarchy describes.

        Returns
        -------
        X : csr_array of shape (n_rows, n_nodes)
            Binary. The original columns keep their places.
        hierarchy : Hierarchy
            That of the wider matrix.
        """
        X = presence(X)
        if X.shape[1] != self.n_columns:
            raise InputError(
                f"The matrix has {X.shape[1]} columns but the hierarchy describes {self.n_columns}. "
                "Build the hierarchy from one code per column."
            )
        return binary_product(X, self.membership), replace(self, n_columns=len(self.nodes), is_expanded=True)

    def take(self, columns: Picks) -> Hierarchy:
        """The hierarchy of `X[:, columns]`.

        Parameters
        ----------
        columns : array-like of int or bool
            Their positions, or a mask.

        Returns
        -------
        Hierarchy
            Its nodes are those columns, in that order, and then their ancestors.
        """
        columns = np.arange(self.n_columns)[columns]
        order = np.concatenate([columns, np.setdiff1d(self.membership[columns].indices, columns)])
        position = np.full(len(self.nodes), -1)
        position[order] = np.arange(len(order))
        mappings = self.mappings.assign(node=position[self.mappings.node])
        return replace(
            self,
            nodes=self.nodes.iloc[order].reset_index(drop=True),
            parents=self.parents[order][:, order],
            n_columns=len(columns),
            mappings=mappings[mappings.node >= 0].reset_index(drop=True),
        )

    def __repr__(self) -> str:
        return f"Hierarchy({self.n_columns:,} columns, {len(self.nodes) - self.n_columns:,} further ancestors)"


def _column_keys(codes: Iterable[str], vocabulary: str | Iterable[str]) -> list[Key]:
    """Each column's vocabulary and code, as the trees spell them."""
    texts = [str(code) for code in codes]
    vocabularies = [vocabulary] * len(texts) if isinstance(vocabulary, str) else list(vocabulary)
    if len(vocabularies) != len(texts):
        raise InputError(f"Got {len(texts)} codes but {len(vocabularies)} vocabularies. Give one, or one each.")
    keys = [(omop_name(name), code_tree(name).spell(text)) for name, text in zip(vocabularies, texts, strict=True)]
    n_columns = Counter(keys)
    for column, (text, (name, code)) in enumerate(zip(texts, keys, strict=True)):
        # A hierarchy cannot merge the columns I10 and I10X, but it can put the second under the first.
        if n_columns[name, code] > 1 and compact(text) != compact(code):
            keys[column] = (name, text.strip())
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise InputError(f"Two columns hold {' '.join(repeated[0])}. Merge them into one column first.")
    return keys
