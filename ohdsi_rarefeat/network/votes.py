"""Puts the sites' groups on one list of items, so that a branch at one site can agree with a code at another."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.codes import code_tree, has_tree
from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.network.sites import Site
from ohdsi_rarefeat.report.run import grouped, rows_of
from ohdsi_rarefeat.results.items import item_of
from ohdsi_rarefeat.results.schema import WITHHELD_CODE


@dataclass(frozen=True)
class SiteGroup:
    """One group of one site. `direction` is 0 and `stability` 1 if its selector gives none."""

    expression: Expression
    direction: int
    stability: float
    is_confirmed: bool


@dataclass(frozen=True, eq=False)
class Vote:
    """One site's fit of one selection."""

    site: Site
    dataset: str
    selection: str

    def rows(self, table: str) -> pd.DataFrame:
        rows = self.site[table]
        return rows[(rows.dataset == self.dataset) & (rows.selection == self.selection)]

    @cached_property
    def cases(self) -> int:
        """Among the training rows. A site that withholds the number has few."""
        splits = self.site["splits"]
        return max([1, *splits.cases[(splits.dataset == self.dataset) & (splits.part == "training")].dropna()])

    @cached_property
    def groups(self) -> list[SiteGroup]:
        confirmed = {row.group_id for row in rows_of(self.rows("relative_risk")) if row.confirmed}
        members = [row for row in rows_of(self.rows("selected_groups")) if row.feature_id != WITHHELD_CODE]
        return [
            SiteGroup(
                expression=Expression(tuple(map(item_of, rows))),
                direction=int(np.sign(rows[0].direction or 0)),
                stability=1.0 if rows[0].stability is None else rows[0].stability,
                is_confirmed=number in confirmed,
            )
            for (number,), rows in grouped(members, "group_id").items()
        ]

    @cached_property
    def frequencies(self) -> dict[Item, float]:
        """The share of the replicates that chose each single code, if the selector tells."""
        rows = rows_of(self.rows("selection_frequency").assign(with_descendants=0, is_excluded=0))
        return {item_of(row): row.frequency for row in rows}


class Ballot:
    """Every code and branch that some votes name, and which of them lie within which.

    Parameters
    ----------
    votes : sequence of Vote
        An item takes its name from the first that has it.
    with_ancestors : bool
        Whether the selection's single codes stand for all those under them, too.

    Attributes
    ----------
    items : list of Item
        None of them is marked as excluded. The other methods refer to them by position.
    """

    def __init__(self, votes: Sequence[Vote], *, with_ancestors: bool) -> None:
        named = [item for vote in votes for group in vote.groups for item in group.expression.items]
        frequent = [item for vote in votes for item in vote.frequencies]
        self.items = list(dict.fromkeys(replace(item, excluded=False) for item in named + frequent))
        self._positions = {item: at for at, item in enumerate(self.items)}
        self._with_ancestors = with_ancestors
        self._stated_ancestors = _stated_ancestors(votes)
        self._within = self._find_within()

    def position(self, item: Item) -> int:
        return self._positions[replace(item, excluded=False)]

    def within(self, items: Iterable[Item]) -> set[int]:
        """The items that are one of these or lie within one."""
        return {inner for item in items for inner in self._within[self.position(item)]}

    def family(self, item: Item) -> tuple[object, ...]:
        """Equal for the codes that have one parent."""
        return item.vocabulary, item.window, self._ancestors(item) or item.code

    def homes(self, groups: Sequence[SiteGroup]) -> np.ndarray:
        """For each item, the position of the group that holds it most narrowly, or -1 if none holds it."""
        homes = np.full(len(self.items), -1)
        breadth = np.full(len(self.items), np.inf)
        for at, group in enumerate(groups):
            excluded = self.within(group.expression.excluded)
            for item in group.expression.included:
                inner = self.within([item])
                held = np.array(list(inner - excluded), dtype=np.int64)
                narrower = held[len(inner) < breadth[held]]
                homes[narrower] = at
                breadth[narrower] = len(inner)
        return homes

    def _find_within(self) -> list[list[int]]:
        branches = defaultdict(list)
        for at, item in enumerate(self.items):
            if item.with_descendants or self._with_ancestors:
                branches[item.code].append(at)
        within = [[at] for at in range(len(self.items))]
        for inner, item in enumerate(self.items):
            for outer in (at for code in (item.code, *self._ancestors(item)) for at in branches.get(code, ())):
                if outer != inner and _can_contain(self.items[outer], item):
                    within[outer].append(inner)
        return within

    def _ancestors(self, item: Item) -> frozenset[str]:
        if stated := self._stated_ancestors.get((item.vocabulary, item.code)):
            return stated
        tree = code_tree(item.vocabulary)
        found = [item.code]
        while (parent := tree.parent(found[-1])) and parent not in found:
            found.append(parent)
        return frozenset(found[1:])


def _stated_ancestors(votes: Sequence[Vote]) -> dict[tuple[str, str], frozenset[str]]:
    rows = pd.concat([vote.rows("selected_groups") for vote in votes])
    return {(row.vocabulary, row.code): frozenset(row.ancestors.split()) for row in rows_of(rows) if row.ancestors}


def _can_contain(outer: Item, inner: Item) -> bool:
    """Given that the code of `outer` is that of `inner` or of one of its ancestors."""
    if outer.window not in ("", inner.window):
        return False
    # ICD-9 and ICD-10 share some codes. Only a standard concept has ancestors in other vocabularies.
    return outer.vocabulary == inner.vocabulary or not (has_tree(inner.vocabulary) or outer.code == inner.code)
