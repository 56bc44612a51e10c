"""What the sites' selections have in common: how far they agree, and the groups that they agree on.

An item is in the consensus if two sites chose it and its frequency, averaged over the sites by their training cases,
is high enough. So however large a site is, it cannot put a code there by itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.core.matrices import from_pairs
from ohdsi_rarefeat.core.naming import feature_id
from ohdsi_rarefeat.core.tables import Row
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.network.carried_groups import given_groups
from ohdsi_rarefeat.network.sites import Pieces, Site, stacked
from ohdsi_rarefeat.network.votes import Ballot, SiteGroup, Vote
from ohdsi_rarefeat.results.network import Thresholds
from ohdsi_rarefeat.results.schema import NETWORK_SCORE

MAX_PAIRS = 25_000_000
GROUPS_PER_SITE_GROUP = 2
"""The consensus has at most this many times the groups of the site with the most."""
_SLACK = 1e-9  # weights that sum to 1 can fall just short of it


def selection_pieces(sites: Sequence[Site], study: Study, thresholds: Thresholds) -> Pieces:
    """For each selection that the sites made themselves. One that ran and chose nothing votes too."""
    by_id = {site.id: site for site in sites}
    fits = stacked(sites, "selections")
    fits = fits[(fits.status == "ok") & (fits.keeps_every_code.fillna(0) == 0)]
    for (dataset, selection), rows in fits.groupby(["dataset", "selection"], sort=False):
        if selection == NETWORK_SCORE or given_groups(study, selection):
            continue
        votes = sorted((Vote(by_id[each], dataset, selection) for each in rows.database_id), key=lambda v: -v.cases)
        with_ancestors = bool(rows.with_ancestors.fillna(0).iloc[0])
        ballot = Ballot(votes, with_ancestors=with_ancestors)
        overall = _Tally(ballot, votes, direction=0)
        key = {"dataset": dataset, "selection": selection}
        yield "agreement", pd.DataFrame(_agreement(overall)).assign(**key)
        yield "code_frequency", pd.DataFrame(_frequencies(overall)).assign(**key)
        groups = pd.DataFrame(_consensus(ballot, votes, thresholds))
        yield "consensus_groups", groups.assign(with_ancestors=with_ancestors, **key)


class _Tally:
    """The sites' support for each item, from their groups that do not point against `direction`.

    Each array has a row for each vote and a column for each item.
    """

    def __init__(self, ballot: Ballot, votes: Sequence[Vote], direction: int) -> None:
        self.ballot = ballot
        self.votes = votes
        self.direction = direction
        self.groups = [[each for each in vote.groups if each.direction * direction >= 0] for vote in votes]
        self.weights = np.array([vote.cases for vote in votes], dtype=np.float64)
        self.weights /= self.weights.sum()
        self.homes = np.array([ballot.homes(groups) for groups in self.groups])
        self.chosen = self.homes >= 0
        near_misses = np.array([self._near_misses(*pair) for pair in zip(votes, self.groups, strict=True)])
        self.n_agreeing = ((near_misses > 0) | self.chosen).sum(axis=0)
        self.support = np.maximum(near_misses, [self._own_support(at) for at in range(len(votes))])
        self.frequency = self.weights @ self.support

    def _own_support(self, at: int) -> np.ndarray:
        """The stability of the group that holds an item, or the item's own selection frequency if that is higher."""
        stability = np.array([*(group.stability for group in self.groups[at]), 0.0])  # the last is for no group
        frequencies = self.votes[at].frequencies
        return np.maximum(stability[self.homes[at]], [frequencies.get(item, 0.0) for item in self.ballot.items])

    def _near_misses(self, vote: Vote, groups: Sequence[SiteGroup]) -> list[float]:
        """A selector of lone codes takes one of several rare siblings much by chance. So it speaks for them all."""
        if vote.frequencies or any(len(group.expression.items) > 1 for group in vote.groups):
            return [0.0] * len(self.ballot.items)
        lone = [item for group in groups for item in group.expression.included if not item.with_descendants]
        families = set(map(self.ballot.family, lone))
        return [float(not item.with_descendants and self.ballot.family(item) in families) for item in self.ballot.items]

    def is_agreed(self, thresholds: Thresholds) -> np.ndarray:
        return (self.frequency >= thresholds.min_selection - _SLACK) & (self.n_agreeing >= min(2, len(self.votes)))

    def named(self, *, excluded: bool) -> list[int]:
        """The items that some site's group includes by name, or excludes."""
        items = (item for groups in self.groups for group in groups for item in group.expression.items)
        return sorted({self.ballot.position(item) for item in items if item.excluded == excluded})

    def links(self, members: np.ndarray) -> sparse.csr_array:
        """For each two of some items, how often they were chosen together."""
        return sum(weight * self._links_at(at, members) for at, weight in enumerate(self.weights))

    def _links_at(self, at: int, members: np.ndarray) -> sparse.csr_array:
        vote = self.votes[at]
        homes = self.homes[at, members]
        held = np.flatnonzero(homes >= 0)
        if (np.bincount(homes[held]) ** 2).sum() > MAX_PAIRS:
            raise InputError(f"The groups of {vote.site.path} hold over {MAX_PAIRS:,} pairs of codes. Leave it out.")
        marks = from_pairs(held, homes[held], (len(members), len(vote.groups))).astype(np.float64)
        ids = pd.Index([str(self.ballot.items[each]) for each in members])
        pairs = vote.rows("coselection")
        a = ids.get_indexer(pairs.feature_a)
        b = ids.get_indexer(pairs.feature_b)
        among = (a >= 0) & (b >= 0)
        half = sparse.csr_array((pairs.frequency.to_numpy()[among], (a[among], b[among])), shape=(len(ids), len(ids)))
        return (marks @ marks.T).maximum(half).maximum(half.T)

    def columns(self, item: Item) -> Row:
        """What the tables say of one item."""
        at = self.ballot.position(item)
        return {
            "feature_id": feature_id(item, several_windows=True),
            "vocabulary": item.vocabulary,
            "code": item.code,
            "code_name": item.name,
            "with_descendants": item.with_descendants,
            "frequency": self.frequency[at],
            "n_sites": self.chosen[:, at].sum(),
            "n_voting": np.count_nonzero(self.support[:, at]),
        }

    def n_confirmed(self, item: Item) -> int:
        homes = self.homes[:, self.ballot.position(item)]
        return sum(home >= 0 and groups[home].is_confirmed for groups, home in zip(self.groups, homes, strict=True))


def _agreement(tally: _Tally) -> Iterator[Row]:
    chosen = tally.chosen[:, tally.named(excluded=False)]
    by_site = sorted(zip((vote.site.id for vote in tally.votes), chosen, strict=True), key=lambda pair: pair[0])
    for (site_a, of_a), (site_b, of_b) in combinations(by_site, 2):
        n_shared = (of_a & of_b).sum()
        n_either = (of_a | of_b).sum()
        yield {
            "site_a": site_a,
            "site_b": site_b,
            "n_codes_a": of_a.sum(),
            "n_codes_b": of_b.sum(),
            "n_shared": n_shared,
            "jaccard": n_shared / n_either if n_either else None,
        }


def _frequencies(tally: _Tally) -> list[Row]:
    return [tally.columns(tally.ballot.items[at]) for at in np.argsort(-tally.frequency, kind="stable")]


@dataclass(frozen=True)
class _Agreed:
    expression: Expression
    tally: _Tally

    @property
    def stability(self) -> float:
        return float(self.tally.frequency[list(map(self.tally.ballot.position, self.expression.included))].mean())


def _consensus(ballot: Ballot, votes: Sequence[Vote], thresholds: Thresholds) -> Iterator[Row]:
    """A row for each item of each group, from the most stable group. Sites agree only in one direction."""
    directions = {group.direction for vote in votes for group in vote.groups}
    tallies = [_Tally(ballot, votes, direction) for direction in sorted(directions - {0} or {0}, reverse=True)]
    found = [_Agreed(expression, tally) for tally in tallies for expression in _expressions(tally, thresholds)]
    distinct: dict[Expression, _Agreed] = {}
    for group in sorted(found, key=lambda group: -group.stability):
        distinct.setdefault(group.expression, group)
    most = GROUPS_PER_SITE_GROUP * max(len(vote.groups) for vote in votes)
    for number, group in enumerate(list(distinct.values())[:most], 1):
        about = {
            "group_id": number,
            "group_name": group.expression.name,
            "direction": group.tally.direction or None,
            "stability": group.stability,
        }
        for item in group.expression.items:
            own = {"is_excluded": item.excluded, "n_confirmed": group.tally.n_confirmed(item)}
            yield about | group.tally.columns(item) | own


def _expressions(tally: _Tally, thresholds: Thresholds) -> Iterator[Expression]:
    """The agreed items, in the sets that are connected by having been chosen together."""
    items = tally.ballot.items
    is_agreed = tally.is_agreed(thresholds)
    members = np.array([at for at in tally.named(excluded=False) if is_agreed[at]], dtype=np.int64)
    if not len(members):
        return
    members = members[np.argsort(-tally.frequency[members], kind="stable")]
    rejected = [at for at in tally.named(excluded=True) if not is_agreed[at]]
    is_linked = tally.links(members) >= max(thresholds.min_coselection - _SLACK, _SLACK)
    labels = connected_components(is_linked, directed=False)[1]
    for label in pd.unique(labels):
        included = _outermost(tally.ballot, [items[at] for at in members[labels == label]])
        inside = tally.ballot.within(included)
        # A table has one row for a code in a group, so a branch cannot stand there without its own top.
        tops = {replace(item, with_descendants=False) for item in included}
        excluded = _outermost(tally.ballot, [items[at] for at in rejected if at in inside and items[at] not in tops])
        yield Expression((*included, *(replace(item, excluded=True) for item in excluded)))


def _outermost(ballot: Ballot, items: Sequence[Item]) -> list[Item]:
    """Without those that lie within another of them."""
    kept: list[Item] = []
    covered: set[int] = set()
    for item in sorted(items, key=lambda item: -len(ballot.within([item]))):
        if ballot.position(item) not in covered:
            kept.append(item)
            covered |= ballot.within([item])
    return sorted(kept, key={item: at for at, item in enumerate(items)}.__getitem__)
