"""Puts a group of columns into words that may be shared.

A selector picks the codes that its site happens to have, and most of them are rare. Listing them would show that the
site has a patient with each. So a group leaves as an expression that names only common nodes: those with at least
*k* persons under them. A rare code stays in the group if the group holds most of a common node above it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.codes import code_tree
from ohdsi_rarefeat.core.expressions import Expression, Item, Resolver
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.split import Split

MOST_EXCLUSIONS = 8
"""Under one node."""
ITEM_COST = 0.5
"""What a shorter expression is worth, for each item saved: one person's code wrongly in or out costs 1."""


class Describer:
    """Knows which nodes are common, and writes groups in terms of them.

    Parameters
    ----------
    hierarchy : Hierarchy
    by_person : sparse array of shape (n_persons, n_columns)
        Which columns each person has.
    min_cell_count : int
    """

    def __init__(self, hierarchy: Hierarchy, by_person: sparse.csr_array, min_cell_count: int) -> None:
        self.hierarchy = hierarchy
        self.resolver = Resolver(hierarchy)
        self.min_cell_count = min_cell_count
        self._by_column = sparse.csc_array(by_person)
        # Of each node's own column, without its descendants. 0 for a node that has no column.
        self.own_persons = np.zeros(len(hierarchy.nodes), dtype=np.int64)
        self.own_persons[: hierarchy.n_columns] = np.diff(self._by_column.indptr)

    @classmethod
    def of_training(cls, split: Split, with_ancestors: bool) -> Describer:
        view = split.view(with_ancestors)
        return cls(view.hierarchy, split.by_person(view.X, ~split.held_out), split.min_cell_count)

    @classmethod
    def of_everyone(cls, split: Split) -> Describer:
        everyone = np.ones(len(split.outcome), dtype=bool)
        return cls(split.dataset.hierarchy, split.by_person(split.dataset.X, everyone), split.min_cell_count)

    def n_persons(self, columns: np.ndarray) -> int:
        """The persons with any of these columns."""
        if len(columns) == 1:
            return int(self.own_persons[columns[0]])
        return len(np.unique(self._by_column[:, columns].indices))

    @cached_property
    def is_common(self) -> np.ndarray:
        """For each node, whether enough persons have it or a code under it."""
        k = self.min_cell_count
        persons = self.own_persons[: self.hierarchy.n_columns]
        nodes_by_columns = self.hierarchy.membership.T
        is_common = nodes_by_columns @ (persons >= k) > 0
        # Only rare codes lie under these, and one person may have several of them.
        doubtful = np.flatnonzero(~is_common & (nodes_by_columns @ persons >= k))
        rare = np.flatnonzero(persons < k)
        by_node = sparse.csc_array(self._by_column[:, rare] @ self.hierarchy.membership[rare][:, doubtful])
        is_common[doubtful] = np.diff(by_node.indptr) >= k
        return is_common

    def may_name(self, item: Item) -> bool:
        """Whether enough persons have what an item stands for."""
        nodes = self.resolver.nodes(item)
        if item.with_descendants:
            return bool(self.is_common[nodes].any())
        return bool((self.own_persons[nodes] >= self.min_cell_count).any())

    def checked(self, expression: Expression) -> Expression | None:
        """A selector's own expression, if it names only what is common and holds enough persons."""
        if all(map(self.may_name, expression.items)):
            return self.given(expression)
        return None

    def given(self, expression: Expression) -> Expression | None:
        """An expression that the reader has anyway, if it holds enough persons.

        A rare item is described as one that the site lacks would be, so that the two cannot be told apart.
        """
        if self.n_persons(self.resolver.columns(expression)) < self.min_cell_count:
            return None
        return replace(expression, items=tuple(map(self._described, expression.items)))

    def express(self, columns: Sequence[int]) -> Expression | None:
        """A short expression of common nodes that is close to these columns. None if none of them can be kept.

        Every common column is in it, and no other common column is.
        """
        if len(columns) == 1:
            is_common = self.own_persons[columns[0]] >= self.min_cell_count
            return Expression((self._item(columns[0]),)) if is_common else None
        search = _Search(self, columns)
        for node in search.candidates():
            search.consider(node)
        items = [self._item(node, with_descendants=below) for node, below in search.inclusions()]
        items += [self._item(node, with_descendants=below, excluded=True) for node, below in search.exclusions()]
        return Expression(tuple(items)) if items else None

    def without_rare_mappings(self, node: int, item: Item) -> Item:
        """A node's mappings come from the rows that have the very code, so they would show that someone does."""
        return item if self.own_persons[node] >= self.min_cell_count else replace(item, standard_concepts=())

    def ancestor_codes(self, node: int) -> str:
        """As the results list them."""
        above = self.nodes_above(node)
        return " ".join(sorted(self.resolver.item(each).code for each in above[above != node]))

    def nodes_above(self, node: int) -> np.ndarray:
        """The node and its ancestors."""
        return self._closure.indices[self._closure.indptr[node] : self._closure.indptr[node + 1]]

    @cached_property
    def nodes_under(self) -> sparse.csc_array:
        """Nodes by nodes. A column marks its node and every node under it."""
        return sparse.csc_array(self._closure)

    @cached_property
    def _closure(self) -> sparse.csr_array:
        hierarchy = self.hierarchy
        return Hierarchy(hierarchy.nodes, hierarchy.parents, len(hierarchy.nodes)).membership

    def _item(self, node: int, *, with_descendants: bool = False, excluded: bool = False) -> Item:
        item = self.resolver.item(node, with_descendants=with_descendants, excluded=excluded)
        return self.without_rare_mappings(node, item)

    def _described(self, item: Item) -> Item:
        if not self.may_name(item):
            name = code_tree(item.vocabulary).name(item.code)
            return Item(item.vocabulary, item.code, item.window, item.with_descendants, item.excluded, name)
        node = self.resolver.nodes(item)[0]
        known = self._item(node, with_descendants=item.with_descendants, excluded=item.excluded)
        if item.window or not self._has_several_windows:
            return known
        # The item stands for every window, while each node's name ends in its own.
        return replace(known, window="", name=known.name.removesuffix(f" ({known.window})"))

    @cached_property
    def _has_several_windows(self) -> bool:
        return len(set(self.hierarchy.nodes.get("window", ()))) > 1


@dataclass
class _Search:
    """Starts from the group's common columns, and climbs: a node replaces the items under it wherever that pays.

    Every array has an entry for each node.
    """

    describer: Describer
    columns: Sequence[int]

    def __post_init__(self) -> None:
        describer = self.describer
        hierarchy = describer.hierarchy
        self.weight = describer.own_persons
        is_common_column = self.weight >= describer.min_cell_count
        self.is_wanted = self._mask(np.asarray(self.columns))
        self.is_above_wanted = self._mask(hierarchy.membership[np.asarray(self.columns)].indices)
        # What may be excluded: a whole common branch without a wanted code, or an unwanted common code above one.
        hangs_on_the_group = hierarchy.parents @ self.is_above_wanted > 0
        self.excludes_branch = describer.is_common & hangs_on_the_group & ~self.is_above_wanted
        self.excludes_code = is_common_column & self.is_above_wanted & ~self.is_wanted
        self.is_excluded = self.excludes_code | (describer.nodes_under @ self.excludes_branch > 0)
        # The expression so far.
        self.includes_code = self.is_wanted & is_common_column
        self.includes_branch = self._mask([])
        self.is_spanned = self._mask([])

    def candidates(self) -> np.ndarray:
        """The common nodes above the group's columns, from the narrowest."""
        nodes = np.flatnonzero(self.is_above_wanted & self.describer.is_common & ~self.excludes_code)
        sizes = np.diff(self.describer.nodes_under.indptr)[nodes]
        return nodes[np.argsort(sizes, kind="stable")][np.sort(sizes) > 1]

    def consider(self, node: int) -> None:
        under = self._under(node)
        is_exclusion = self.excludes_branch[under] | self.excludes_code[under]
        if is_exclusion.sum() > MOST_EXCLUSIONS:
            return
        kept = under[~self.is_excluded[under]]
        added = kept[~self.is_spanned[kept] & ~self.includes_code[kept]]
        gain = np.where(self.is_wanted[added], self.weight[added], -self.weight[added]).sum()
        n_replaced = (self.includes_code[under] | self.includes_branch[under]).sum()
        n_new_items = 1 + (is_exclusion & ~self.is_spanned[under]).sum()
        if gain + ITEM_COST * (n_replaced - n_new_items) <= 0:
            return
        # "This node except those" must not come down to a few persons' codes either.
        kept_columns = kept[kept < self.describer.hierarchy.n_columns]
        if is_exclusion.any() and self.describer.n_persons(kept_columns) < self.describer.min_cell_count:
            return
        self.includes_code[under] = False
        self.includes_branch[under] = False
        self.includes_branch[node] = True
        self.is_spanned[under] = True

    def inclusions(self) -> list[tuple[int, bool]]:
        """Each node, and whether its descendants count. Those with the most of the group's rows come first."""
        nodes = np.flatnonzero(self.includes_code | self.includes_branch)
        of_branches = self.describer.nodes_under[:, nodes].T @ (self.weight * self.is_wanted)
        sizes = np.where(self.includes_branch[nodes], of_branches, self.weight[nodes])
        return [(int(node), bool(self.includes_branch[node])) for node in nodes[np.argsort(-sizes, kind="stable")]]

    def exclusions(self) -> list[tuple[int, bool]]:
        nodes = np.flatnonzero((self.excludes_branch | self.excludes_code) & self.is_spanned).tolist()
        return [(node, bool(self.excludes_branch[node]) and len(self._under(node)) > 1) for node in nodes]

    def _under(self, node: int) -> np.ndarray:
        matrix = self.describer.nodes_under
        return matrix.indices[matrix.indptr[node] : matrix.indptr[node + 1]]

    def _mask(self, nodes: Sequence[int] | np.ndarray) -> np.ndarray:
        mask = np.zeros(len(self.describer.own_persons), dtype=bool)
        mask[nodes] = True
        return mask
