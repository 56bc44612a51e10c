"""What the sites' selections have in common: agreement, and groups from the pooled frequencies.

The sites' replicates are treated as one large stability selection, in which a site counts by its training cases.
However large a site is, it cannot put a code in the consensus by itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.matrices import from_pairs, presence
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.network.carried_groups import given_groups
from ohdsi_rarefeat.network.pooling import Pieces, stacked
from ohdsi_rarefeat.network.sites import Site
from ohdsi_rarefeat.results.schema import WITHHELD_CODE

MAX_PAIRS = 25_000_000
_CODE = ["feature_id", "vocabulary", "code", "code_name"]
_SLACK = 1e-9  # weights that sum to 1 can fall just short of it


@dataclass(frozen=True)
class Thresholds:
    min_selection: float = 0.5
    min_coselection: float = 0.5

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (isinstance(value, int | float) and 0 < value <= 1):
                raise InputError(f"{name} must be above 0 and at most 1.")


@dataclass(frozen=True, eq=False)
class Vote:
    """One site's fit of one selection. A selector that gives no frequencies votes 1 for whatever it chose."""

    site: Site
    dataset: str
    selection: str

    def rows(self, table: str) -> pd.DataFrame:
        rows = self.site[table]
        return rows[(rows.dataset == self.dataset) & (rows.selection == self.selection)]

    @cached_property
    def cases(self) -> int:
        """A site that withholds the number has few."""
        splits = self.site["splits"]
        return max([1, *splits.cases[(splits.dataset == self.dataset) & (splits.part == "training")].dropna()])

    @cached_property
    def members(self) -> pd.DataFrame:
        rows = self.rows("selected_groups")
        return rows[rows.feature_id != WITHHELD_CODE]

    @cached_property
    def chosen(self) -> set[str]:
        return set(self.members.feature_id)

    def codes(self) -> pd.DataFrame:
        """Each code once, with its frequency, whether it was chosen, and its direction."""
        given, members = self.rows("selection_frequency"), self.members
        # A duplicate has no frequency of its own, since the selector saw another code in its place.
        stand_in = members.duplicate_of.where(members.duplicate_of != "", members.feature_id)
        frequency = stand_in.map(given.set_index("feature_id").frequency).fillna(0) if len(given) else 1.0
        chosen = members[_CODE].assign(frequency=frequency, n_sites=1, direction=members.direction.fillna(0))
        others = given[[*_CODE, "frequency"]].assign(n_sites=0, direction=0)
        return pd.concat([chosen, others]).drop_duplicates("feature_id")

    def links(self, codes: pd.Index) -> sparse.csr_array:
        """The co-selection frequencies among some codes, each pair on both sides of the diagonal."""
        pairs, n = self.rows("coselection"), len(codes)
        if len(pairs):
            a, b = codes.get_indexer(pairs.feature_a), codes.get_indexer(pairs.feature_b)
            among = (a >= 0) & (b >= 0)
            half = sparse.csr_array((pairs.frequency.to_numpy()[among], (a[among], b[among])), shape=(n, n))
            return half.maximum(half.T)
        members = self.members[self.members.feature_id.isin(codes)]
        group = pd.factorize(members.group_id)[0]
        if (np.bincount(group) ** 2).sum() > MAX_PAIRS:
            raise InputError(f"The groups of {self.site.path} hold over {MAX_PAIRS:,} pairs of codes. Leave it out.")
        marks = from_pairs(codes.get_indexer(members.feature_id), group, (n, len(members)))
        return presence(marks @ marks.T).astype(np.float64)


def selection_pieces(sites: Sequence[Site], study: Study, thresholds: Thresholds) -> Pieces:
    """For each selection that the sites made themselves. One that ran and chose nothing votes too."""
    fits, by_id = stacked(sites, "selections"), {site.id: site for site in sites}
    fits = fits[(fits.status == "ok") & (fits.keeps_every_code.fillna(0) == 0)]
    for (dataset, selection), rows in fits.groupby(["dataset", "selection"], sort=False):
        if given_groups(study, selection):
            continue
        votes = sorted((Vote(by_id[each], dataset, selection) for each in rows.database_id), key=lambda v: -v.cases)
        key, codes = {"dataset": dataset, "selection": selection}, _pooled_codes(votes)
        yield "agreement", pd.DataFrame(_agreement(votes)).assign(**key)
        yield "code_frequency", codes.drop(columns="direction").assign(**key)
        for group in _groups(votes, codes, thresholds):
            yield "consensus_groups", group.assign(with_ancestors=rows.with_ancestors.iloc[0], **key)


def _agreement(votes: Sequence[Vote]) -> list[dict[str, Any]]:
    return [
        {
            "site_a": a.site.id,
            "site_b": b.site.id,
            "n_codes_a": len(a.chosen),
            "n_codes_b": len(b.chosen),
            "n_shared": len(a.chosen & b.chosen),
            "jaccard": len(a.chosen & b.chosen) / len(either) if (either := a.chosen | b.chosen) else None,
        }
        for a, b in combinations(sorted(votes, key=lambda vote: vote.site.id), 2)
    ]


def _weights(votes: Sequence[Vote]) -> list[tuple[Vote, float]]:
    total = sum(float(vote.cases) for vote in votes)
    return [(vote, vote.cases / total) for vote in votes]


def _pooled_codes(votes: Sequence[Vote]) -> pd.DataFrame:
    """The most frequent first."""
    codes = pd.concat([vote.codes().assign(weight=weight) for vote, weight in _weights(votes)])
    codes = codes.assign(frequency=codes.frequency * codes.weight, direction=codes.direction * codes.weight)
    codes["n_voting"] = codes.frequency > 0
    how = dict.fromkeys(_CODE[1:], "first") | dict.fromkeys(["frequency", "n_sites", "n_voting", "direction"], "sum")
    pooled = codes.groupby("feature_id", as_index=False).agg(how)
    return pooled.sort_values("frequency", ascending=False, kind="stable", ignore_index=True)


def _groups(votes: Sequence[Vote], codes: pd.DataFrame, thresholds: Thresholds) -> list[pd.DataFrame]:
    stable = codes[(codes.frequency >= thresholds.min_selection - _SLACK) & (codes.n_voting >= min(2, len(votes)))]
    if stable.empty:
        return []
    links = sum(weight * vote.links(pd.Index(stable.feature_id)) for vote, weight in _weights(votes))
    labels = connected_components(links >= max(thresholds.min_coselection - _SLACK, _SLACK), directed=False)[1]
    groups = sorted((rows for _, rows in stable.groupby(labels)), key=lambda rows: -rows.frequency.mean())
    return [
        rows.assign(
            group_id=number,
            group_name=first_few(rows.code_name.tolist()),
            direction=int(np.sign(rows.direction.sum())) or None,
            stability=rows.frequency.mean(),
        )
        for number, rows in enumerate(groups, 1)
    ]
