"""The codes of persons outside the cohort, from which a selector can learn which codes go together.

The database draws the sample without judging the cohort's rules again, and the cohort's members are dropped from it
here. No outcome is read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from math import ceil
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.cdm.database import layout
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.cohorts.rules import Rules
from ohdsi_rarefeat.cohorts.settings import Criterion
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import binary_product, from_pairs
from ohdsi_rarefeat.features.ancestry import KEY
from ohdsi_rarefeat.features.coding import Codebook
from ohdsi_rarefeat.features.events import fetch_events
from ohdsi_rarefeat.features.settings import DatasetSettings

N_PERSONS = 50_000
MOST_DRAWN = 2 * N_PERSONS
"""Members included. A cohort that is most of a large database has enough rows of its own."""
CANDIDATES_PER_PERSON = 4
"""Many persons have no diagnosis on a day that could be an index date."""
_PRIME = 2**31 - 1
_FIRST_DAY = date(1800, 1, 1)
_LAST_DAY = date(2899, 12, 31)


@dataclass(frozen=True)
class _SampleRules(Rules):
    """Stands in for a cohort's rules, so that the sample's codes are fetched by the very query of the members'."""

    sample: str = ""

    def sql(self, also_find: Mapping[str, Criterion] | None = None) -> str:
        return self.sample


@dataclass(frozen=True, eq=False)
class Background:
    """A sample of the persons outside a cohort."""

    persons: Cohort
    """Its `members` have only person_id and index_day."""

    @classmethod
    def draw(cls, cohort: Cohort, seed: int, before: date | None = None) -> Self | None:
        """Up to `N_PERSONS` persons, the same on every engine. None if there is nobody.

        One of each person's days with a diagnosis is picked at random, within the cohort's period and after its
        washout. The next day is their index date, so that a look-back window is seldom empty. It lies `before` any day
        from which persons are held out.
        """
        rules = cohort.rules
        cdm = rules.sources.cdm
        n_everyone = cdm.count("person")
        n_outside = n_everyone - cohort.members.person_id.nunique()
        if n_outside <= 0:
            return None
        n_drawn = min(ceil(N_PERSONS * n_everyone / n_outside), MOST_DRAWN)
        sample = _sample_sql(rules, seed, n_drawn, n_everyone, before)
        columns = layout(person_id=int, index_day=int, place=int)
        drawn = cdm.frame(cdm.catalog.sql("background", sample=sample), columns).astype("int64")
        outside = drawn[~drawn.person_id.isin(cohort.members.person_id)].nsmallest(N_PERSONS, "place")
        if outside.empty:
            return None
        members = outside.drop(columns="place").sort_values("person_id", ignore_index=True)
        sample_rules = _SampleRules(
            rules.cohort, rules.outcome, rules.sources, rules.outcome_follows_index, sample=sample
        )
        return cls(Cohort(sample_rules, members, attrition=pd.DataFrame()))

    def matrix(
        self, settings: DatasetSettings, book: Codebook, hierarchy: Hierarchy, windows: Sequence[str]
    ) -> sparse.csr_array:
        """A row for each person who has any of a data set's columns. `windows` are the names of its windows."""
        if days := settings.record_days:  # one record a person, which ends on the day that was picked
            settings = settings.model_copy(update={"record_days": None, "windows": ((-days, -1),)})
        events = fetch_events(self.persons, settings, book)
        shape = (len(self.persons.members), len(book.spellings) * len(windows))
        inside = [events.in_window(n) for n in range(len(windows))]
        rows = np.concatenate([events.member[each] for each in inside])
        spellings = np.concatenate([events.spelling[each] * len(windows) + n for n, each in enumerate(inside)])
        X = binary_product(from_pairs(rows, spellings, shape), _to_columns(book, hierarchy, windows))
        if settings.with_ancestors:
            X = binary_product(X, hierarchy.membership[:, : hierarchy.n_columns])
        return X[np.diff(X.indptr) > 0]


def _sample_sql(rules: Rules, seed: int, n_drawn: int, n_everyone: int, before: date | None) -> str:
    share = min(CANDIDATES_PER_PERSON * n_drawn / n_everyone, 1)
    first_key, second_key = np.random.SeedSequence(seed).generate_state(2) % _PRIME
    cohort = rules.cohort
    return rules.sources.cdm.catalog.sql(
        "background_sample",
        first_key=int(first_key),
        second_key=int(second_key),
        highest_draw=ceil(share * _PRIME),
        washout=cohort.washout_period,
        first_day=_day_number(cohort.index_start or _FIRST_DAY),
        last_day=min(_day_number(cohort.index_end or _LAST_DAY), _day_number(before or _LAST_DAY) - 2),
        days_to_1970=_day_number(date(1970, 1, 1)),
        most_persons=n_drawn,
    )


def _day_number(day: date) -> int:
    return (min(max(day, _FIRST_DAY), _LAST_DAY) - _FIRST_DAY).days


def _to_columns(book: Codebook, hierarchy: Hierarchy, windows: Sequence[str]) -> sparse.csr_array:
    """A matrix with a row for each spelling in each window, by the hierarchy's columns."""
    columns = hierarchy.nodes.iloc[: hierarchy.n_columns][[*KEY, "window"]].assign(column=range(hierarchy.n_columns))
    linked = book.links[["spelling", *KEY]].merge(columns, on=list(KEY))
    rows = linked.spelling.to_numpy() * len(windows) + pd.Index(windows).get_indexer(linked.window)
    return from_pairs(rows, linked.column.to_numpy(), (len(book.spellings) * len(windows), hierarchy.n_columns))
