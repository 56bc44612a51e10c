"""From a cohort to a `Dataset`."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import RarefeatWarning
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import from_pairs, presence
from ohdsi_rarefeat.features.ancestry import KEY, hierarchy_of
from ohdsi_rarefeat.features.atc import ATC
from ohdsi_rarefeat.features.coding import Codebook, codebook
from ohdsi_rarefeat.features.covariates import covariates
from ohdsi_rarefeat.features.events import Events, fetch_events
from ohdsi_rarefeat.features.records import FollowUp, cut_records
from ohdsi_rarefeat.features.settings import Coding, DatasetSettings


class DatasetBuilder:
    """Builds one cohort's data sets."""

    def __init__(self, cohort: Cohort, inventory: Inventory, coding: Coding) -> None:
        self.cohort, self.inventory, self.coding = cohort, inventory, coding

    def build(self, name: str, settings: DatasetSettings) -> Dataset:
        book = codebook(self.inventory, settings, self.coding)
        events = fetch_events(self.cohort, settings, book)
        to_columns, hierarchy = self._columns(book, events)
        _warn_of_empty_blocks(name, settings, book, events)
        members = self.cohort.members
        if settings.record_days:
            row, member, day = cut_records(events, len(members), settings.record_days)
            X = presence(from_pairs(row, events.spelling, (len(member), len(book.spellings))) @ to_columns)
            hierarchy = _in_window(hierarchy, "", rename=False)
            outcome: Any = self._follow_up.labels(member, day)
        else:
            member, day = np.arange(len(members)), np.zeros(len(members), dtype=np.int64)
            X, hierarchy = _by_window(events, len(members), to_columns, hierarchy, settings)
            outcome = pd.array(members.outcome_day.notna(), dtype="Int8")
        rows = _rows(members, member, day).assign(outcome=outcome)[["person_id", "index_date", "outcome", "age"]]
        known = (
            covariates(settings.covariates, members.iloc[member], rows.age.to_numpy(), day)
            if settings.covariates
            else rows[[]]
        )
        return _finished(Dataset(X, rows, known, hierarchy, book.counts), settings)

    @cached_property
    def _follow_up(self) -> FollowUp:
        return FollowUp.fetch(self.cohort)

    def _columns(self, book: Codebook, events: Events) -> tuple[sparse.csr_array, Hierarchy]:
        """A matrix of spellings by columns, and the columns' hierarchy. Columns are in order of vocabulary and code."""
        links = book.links[_seen(book, events)]
        links = links.sort_values([*KEY, "concept_id", "block"], ascending=[True, True, False, True], ignore_index=True)
        is_first = ~links.duplicated(KEY)
        column = is_first.cumsum().to_numpy() - 1
        hierarchy = hierarchy_of(self.inventory.cdm, links[is_first].reset_index(drop=True), self.coding)
        standard = book.spellings.iloc[links.spelling].reset_index(drop=True).assign(node=column)
        standard = standard[
            (standard.concept_id != 0) & (links.block != "atc") & (standard.concept_id != links.concept_id)
        ]
        mappings = standard[["node", "concept_id", "name"]].drop_duplicates(["node", "concept_id"])
        hierarchy = replace(hierarchy, mappings=mappings.sort_values(["node", "concept_id"], ignore_index=True))
        return from_pairs(links.spelling, column, (len(book.spellings), hierarchy.n_columns)), hierarchy


def _seen(book: Codebook, events: Events) -> np.ndarray:
    """Which links the members' events use."""
    return np.bincount(events.spelling, minlength=len(book.spellings))[book.links.spelling] > 0


def _warn_of_empty_blocks(name: str, settings: DatasetSettings, book: Codebook, events: Events) -> None:
    for block in sorted(set(settings.blocks) - set(book.links.block[_seen(book, events)])):
        warnings.warn(
            f"The data set {name!r} has no {block}: no member has a usable code in its windows and visits. "
            "`rarefeat check` shows how the database's rows are read.",
            RarefeatWarning,
            stacklevel=2,
        )


def _by_window(
    events: Events, n_members: int, to_columns: sparse.csr_array, hierarchy: Hierarchy, settings: DatasetSettings
) -> tuple[sparse.csr_array, Hierarchy]:
    matrices, hierarchies = [], []
    for n, (first, last) in enumerate(settings.windows):
        inside = (events.place[0] >> n) & 1 == 1
        X = from_pairs(events.member[inside], events.spelling[inside], (n_members, to_columns.shape[0])) @ to_columns
        used = np.flatnonzero(np.bincount(X.indices))
        matrices.append(X[:, used])
        hierarchies.append(
            _in_window(hierarchy.take(used), f"days {first} to {last}", rename=len(settings.windows) > 1)
        )
    return presence(sparse.hstack(matrices, format="csr")), Hierarchy.side_by_side(hierarchies)


def _in_window(hierarchy: Hierarchy, window: str, *, rename: bool) -> Hierarchy:
    suffix = f" ({window})" if rename else ""
    nodes, mappings = hierarchy.nodes, hierarchy.mappings
    return replace(
        hierarchy,
        nodes=nodes.assign(name=nodes.name + suffix, window=window),
        mappings=mappings.assign(name=mappings.name + suffix),
    )


def _rows(members: pd.DataFrame, member: np.ndarray, day: np.ndarray) -> pd.DataFrame:
    index_date = members.index_day.to_numpy()[member].astype("datetime64[D]")
    date = index_date + day
    years_since = (date.astype("datetime64[Y]") - index_date.astype("datetime64[Y]")).astype(np.int64)
    return pd.DataFrame(
        {
            "person_id": members.person_id.to_numpy()[member],
            "index_date": date.astype("datetime64[s]"),
            "age": members.age.to_numpy()[member] + years_since,
        }
    )


def _finished(data: Dataset, settings: DatasetSettings) -> Dataset:
    if settings.with_ancestors:
        data = data.with_ancestors()
        if settings.atc_levels:
            features = data.features
            data = data.take_columns(
                ((features.vocabulary != ATC) | features.level.isin(settings.atc_levels)).to_numpy()
            )
    return data
