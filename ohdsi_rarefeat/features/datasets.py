"""From a cohort to a `Dataset`."""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cdm.vocabulary import shareable_names
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import RarefeatWarning
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import binary_product, from_pairs
from ohdsi_rarefeat.features.ancestry import KEY, hierarchy_of
from ohdsi_rarefeat.features.atc import ATC
from ohdsi_rarefeat.features.background import Background
from ohdsi_rarefeat.features.coding import Codebook, codebook, is_told_by_concept
from ohdsi_rarefeat.features.covariates import covariate_values
from ohdsi_rarefeat.features.crosswalk import read_crosswalk
from ohdsi_rarefeat.features.events import fetch_events
from ohdsi_rarefeat.features.records import FollowUp, cut_records
from ohdsi_rarefeat.features.settings import Block, Coding, DatasetSettings


class DatasetBuilder:
    """Builds one cohort's data sets."""

    def __init__(self, cohort: Cohort, inventory: Inventory, coding: Coding) -> None:
        self.cohort = cohort
        self.inventory = inventory
        self.coding = coding
        self._codebooks: dict[tuple[object, ...], Codebook] = {}

    def build(self, name: str, settings: DatasetSettings, *, is_only_counted: bool = False) -> Dataset:
        """One data set. `name` is for warnings.

        One that `is_only_counted` has the same matrix and rows, but may lack its codes' ancestors and names.
        """
        book = self._codebook(settings)
        members = self.cohort.members
        spelled, member, day = self._spelled(settings, book)
        in_use = np.concatenate([_used(each) for each in spelled])
        links = book.links[np.isin(book.links.spelling, in_use)]
        _warn_of_empty_blocks(name, set(settings.blocks) - set(links.block))
        to_columns, hierarchy = self._columns(book, links, is_flat=is_only_counted and not settings.with_ancestors)
        to_columns, hierarchy = _widened(to_columns, hierarchy, settings)
        X, hierarchy = _in_columns(spelled, to_columns, hierarchy, settings)
        del spelled  # as large as X
        rows = _rows(members, member, day)
        labels = self._follow_up.labels(member, day) if settings.record_days else self.cohort.outcomes()
        rows.insert(2, "outcome", labels.pop("outcome"))
        rows = rows.join(labels)
        covariates, measured = covariate_values(settings, self.cohort, member, day, rows.age.to_numpy())
        return Dataset(X, rows, covariates, hierarchy, book.counts, measured=measured)

    def with_background(self, data: Dataset, settings: DatasetSettings, others: Background) -> Dataset:
        """A data set that `build` made, with the same columns for other persons."""
        book = self._codebook(settings)
        return replace(data, background=others.matrix(settings, book, data.hierarchy, _window_names(settings)))

    def _codebook(self, settings: DatasetSettings) -> Codebook:
        """Data sets that differ only in their windows, visits or covariates share one, as does the background."""
        key = (settings.blocks, settings.atc_levels, settings.exclude)
        if key not in self._codebooks:
            excluded = [self.cohort.rules.sources.resolved[name] for name in settings.exclude]
            self._codebooks[key] = codebook(self.inventory, settings, self.coding, excluded)
        return self._codebooks[key]

    def _spelled(
        self, settings: DatasetSettings, book: Codebook
    ) -> tuple[list[sparse.csr_array], np.ndarray, np.ndarray]:
        """For each window, a matrix of rows by spellings; and each row's member and day."""
        events = fetch_events(self.cohort, settings, book)
        n_members = len(self.cohort.members)
        if settings.record_days:
            row, member, day = cut_records(events, n_members, settings.record_days)
            return [from_pairs(row, events.spelling, (len(member), len(book.spellings)))], member, day
        insides = map(events.in_window, range(len(settings.windows)))
        shape = (n_members, len(book.spellings))
        spelled = [from_pairs(events.member[inside], events.spelling[inside], shape) for inside in insides]
        return spelled, np.arange(n_members), np.zeros(n_members, dtype=np.int64)

    @cached_property
    def _follow_up(self) -> FollowUp:
        return FollowUp.fetch(self.cohort)

    def _columns(self, book: Codebook, links: pd.DataFrame, *, is_flat: bool) -> tuple[sparse.csr_array, Hierarchy]:
        """A matrix of spellings by columns, and the columns' hierarchy. Columns are in order of vocabulary and code."""
        links = links.sort_values([*KEY, "concept_id", "block"], ascending=[True, True, False, True], ignore_index=True)
        is_first = ~links.duplicated(KEY)
        column = is_first.cumsum().to_numpy() - 1
        columns = links[is_first].reset_index(drop=True)
        n_columns = len(columns)
        to_columns = from_pairs(links.spelling, column, (len(book.spellings), n_columns))
        if is_flat:
            nodes = columns[[*KEY, "name", "concept_id", "block"]]
            return to_columns, Hierarchy(nodes, sparse.csr_array((n_columns, n_columns), dtype=np.float32), n_columns)
        standards = book.spellings.iloc[links.spelling].reset_index(drop=True).assign(node=column)
        is_other = (standards.concept_id != 0) & (standards.concept_id != links.concept_id)
        standards = standards[is_other & (links.block != "atc")]
        hierarchy = hierarchy_of(self.inventory.cdm, columns, standards, self.coding)
        crosswalk = read_crosswalk(self.inventory.cdm, book, links)
        return to_columns, replace(hierarchy, mappings=_mappings(standards), crosswalk=crosswalk)


def _mappings(standards: pd.DataFrame) -> pd.DataFrame:
    """Codes that map to one concept pass for equivalent, so a concept that needs its value to make sense stays out."""
    whole = standards[is_told_by_concept(standards)]
    mappings = whole[["node", "concept_id"]].assign(name=shareable_names(whole)).drop_duplicates(["node", "concept_id"])
    return mappings.sort_values(["node", "concept_id"], ignore_index=True)


def _used(X: sparse.csr_array) -> np.ndarray:
    """The columns that are not empty."""
    is_used = np.zeros(X.shape[1], dtype=bool)
    is_used[X.indices] = True
    return np.flatnonzero(is_used)


def _warn_of_empty_blocks(name: str, blocks: set[Block]) -> None:
    for block in sorted(blocks):
        warnings.warn(
            f"The data set {name!r} has no {block}: no member has a usable code in its windows and visits. "
            "`rarefeat check` shows how the database's rows are read.",
            RarefeatWarning,
            stacklevel=2,
        )


def _widened(
    to_columns: sparse.csr_array, hierarchy: Hierarchy, settings: DatasetSettings
) -> tuple[sparse.csr_array, Hierarchy]:
    """With any ancestors that are asked for. Adding them to the spellings spares a copy of the whole matrix."""
    if not settings.with_ancestors:
        return to_columns, hierarchy
    to_columns, hierarchy = hierarchy.expand(to_columns)
    if not settings.atc_levels:
        return to_columns, hierarchy
    kept = np.flatnonzero((hierarchy.nodes.vocabulary != ATC) | hierarchy.nodes.level.isin(settings.atc_levels))
    return to_columns[:, kept], hierarchy.take(kept)


def _in_columns(
    spelled: list[sparse.csr_array], to_columns: sparse.csr_array, hierarchy: Hierarchy, settings: DatasetSettings
) -> tuple[sparse.csr_array, Hierarchy]:
    """The windows side by side, each with the columns that it uses."""
    windows = _window_names(settings)
    matrices = []
    hierarchies = []
    for X, window in zip(spelled, windows, strict=True):
        used = _used(to_columns[_used(X)])
        matrices.append(binary_product(X, to_columns[:, used]))
        hierarchies.append(_in_window(hierarchy.take(used), window, rename=len(windows) > 1))
    if len(windows) == 1:
        return matrices[0], hierarchies[0]
    return sparse.hstack(matrices, format="csr"), Hierarchy.side_by_side(hierarchies)


def _window_names(settings: DatasetSettings) -> list[str]:
    return [""] if settings.record_days else [f"days {span}" for span in settings.spans]


def _in_window(hierarchy: Hierarchy, window: str, *, rename: bool) -> Hierarchy:
    suffix = f" ({window})" if rename else ""
    nodes = hierarchy.nodes
    mappings = hierarchy.mappings
    return replace(
        hierarchy,
        nodes=nodes.assign(name=nodes.name + suffix, window=window),
        mappings=mappings.assign(name=mappings.name + suffix),
    )


def _rows(members: pd.DataFrame, member: np.ndarray, day: np.ndarray) -> pd.DataFrame:
    """Each row's person, date and age."""
    index_date = members.index_day.to_numpy()[member].astype("datetime64[D]")
    date = index_date + day
    years_since = (date.astype("datetime64[Y]") - index_date.astype("datetime64[Y]")).astype(np.int64)
    return pd.DataFrame(
        {
            "person_id": members.person_id.to_numpy()[member],
            "index_date": date.astype("datetime64[s]"),
            "age": members.age.to_numpy()[member] + years_since,
        },
        copy=False,
    )
