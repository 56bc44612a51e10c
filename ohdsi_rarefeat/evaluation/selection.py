"""The tables about what the selectors chose."""

from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.matrices import group_matrix
from ohdsi_rarefeat.core.naming import by_members, feature_columns
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Column, Table, total_of
from ohdsi_rarefeat.design.plan import Recipe
from ohdsi_rarefeat.evaluation import Rows
from ohdsi_rarefeat.fitting.fits import SelectionFit
from ohdsi_rarefeat.fitting.selecting import LEAST_FREQUENCY
from ohdsi_rarefeat.fitting.splitting import Split
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.schema import WITHHELD_CODE
from ohdsi_rarefeat.stats import welch_t_test

HIDDEN_GROUP = "(a group that too few persons have)"


class Chosen:
    """One selection's groups, with their names and counts."""

    def __init__(self, split: Split, recipe: Recipe, fit: SelectionFit, gate: Gate) -> None:
        self.split, self.recipe, self.fit, self.gate = split, recipe, fit, gate
        self.view = split.data.view(recipe.with_ancestors)
        self.is_listed = bool(fit.groups) and not fit.keeps_every_code
        self._rows = split.training(labelled=False)

    @cached_property
    def features(self) -> pd.DataFrame:
        return feature_columns(self.view)

    @cached_property
    def depths(self) -> np.ndarray:
        return self.view.features.level.to_numpy()[self.fit.columns] - 1

    @cached_property
    def code_persons(self) -> np.ndarray:
        return self.split.data.persons_by_column(self.view.X[self._rows], self._rows)

    @cached_property
    def group_persons(self) -> np.ndarray:
        sums = self.view.X[self._rows] @ group_matrix(self.fit.groups, self.view.X.shape[1])
        return self.split.data.persons_by_column(sums, self._rows)

    def is_hidden(self, at: int) -> bool:
        """Several codes that only a few persons have would be a piece of those persons' records."""
        return len(self.fit.groups[at]) > 1 and self.group_persons[at] < self.gate.min_cell_count

    @cached_property
    def withheld(self) -> np.ndarray:
        """A mask of the columns that lie in hidden groups alone. Naming them in any table would list those groups."""
        mask = np.zeros(self.view.X.shape[1], dtype=bool)
        mask[self.fit.columns] = True
        mask[[column for at, group in enumerate(self.fit.groups) if not self.is_hidden(at) for column in group]] = False
        return mask

    @cached_property
    def names(self) -> list[str]:
        code_names = self.features.code_name.tolist()
        names = self.fit.names or [by_members(group, code_names) for group in self.fit.groups]
        return [HIDDEN_GROUP if self.is_hidden(at) else name for at, name in enumerate(names)]


def selection_rows(chosen: Chosen) -> Rows:
    fit, entry = chosen.fit, chosen.recipe.entry
    row = {
        "selector": entry and entry.name,
        "origin": entry and entry.origin,
        "with_ancestors": chosen.recipe.with_ancestors,
        "status": fit.status,
        "notes": " ".join(fit.notes),
    }
    sizes = {"n_groups": len(fit.groups), "n_codes": len(fit.columns), "keeps_every_code": fit.keeps_every_code}
    depth = chosen.depths.mean() if len(chosen.depths) else None
    yield "selections", [row | sizes | {"mean_depth": depth} if fit.ok else row]
    if chosen.is_listed:
        yield "selected_groups", _groups(chosen)
    yield from _frequencies(chosen)
    for stored in fit.tables:
        yield _plugin_table(stored["table"]), pd.DataFrame(stored["rows"])


def _groups(chosen: Chosen) -> pd.DataFrame:
    fit, features = chosen.fit, chosen.features
    duplicates = _duplicates(chosen)
    listed = [
        (at, column, member)
        for at, group in enumerate(fit.groups)
        for member in (group[:1] if chosen.is_hidden(at) else group)
        for column in (member, *duplicates.get(member, ()))
    ]
    at, column, member = np.array(listed).T
    codes = features.iloc[column].reset_index(drop=True).astype({"concept_id": "Int64", "code_level": "Int64"})
    codes["code_persons"] = pd.array(chosen.code_persons[column], "Int64")
    codes["duplicate_of"] = np.where(column == member, "", features.feature_id.to_numpy()[member])
    hidden = np.array([chosen.is_hidden(each) for each in at])
    codes.loc[hidden] = None
    codes.loc[hidden, "feature_id"] = WITHHELD_CODE
    return codes.assign(
        group_id=at + 1,
        group_name=np.array(chosen.names, dtype=object)[at],
        direction=None if fit.directions is None else fit.directions[at],
        stability=None if fit.stability is None else fit.stability[at],
        group_persons=chosen.group_persons[at],
        **dict.fromkeys(
            map(total_of, ("group_persons", "code_persons")), chosen.split.data.n_persons(~chosen.split.held_out)
        ),
    )


def _duplicates(chosen: Chosen) -> dict[int, list[int]]:
    """Not those of rare codes: the codes that equal a one-person code are the rest of that person's record."""
    stand_in = chosen.fit.stand_in
    assert stand_in is not None
    is_duplicate = (stand_in >= 0) & (stand_in != np.arange(len(stand_in)))
    found: dict[int, list[int]] = {}
    for column in np.flatnonzero(is_duplicate & (chosen.code_persons >= chosen.gate.min_cell_count)):
        found.setdefault(int(stand_in[column]), []).append(int(column))
    return found


def _frequencies(chosen: Chosen) -> Rows:
    fit = chosen.fit
    if fit.frequency is not None:
        columns = np.flatnonzero(fit.frequency >= LEAST_FREQUENCY)
        columns = columns[~chosen.withheld[columns]]
        yield "selection_frequency", chosen.features.iloc[columns].assign(frequency=fit.frequency[columns])
    if fit.coselection is not None:
        a, b = fit.coselection[:, :2].astype(np.int64).T
        ids = chosen.features.feature_id.to_numpy()
        pairs = pd.DataFrame({"feature_a": ids[a], "feature_b": ids[b], "frequency": fit.coselection[:, 2]})
        one_is_common = np.maximum(chosen.code_persons[a], chosen.code_persons[b]) >= chosen.gate.min_cell_count
        yield "coselection", pairs[one_is_common & ~chosen.withheld[a] & ~chosen.withheld[b]]


def _plugin_table(described: dict) -> Table:
    keys = (
        Column("dataset", "text", "The data set.", key=True),
        Column("selection", "text", "The selection.", key=True),
    )
    columns = (*keys, *(Column(**column) for column in described["columns"]))
    return Table(f"plugin_{described['name']}"[:55], columns, described["description"], described["rule"])


def welch_rows(measure: str, samples: dict[str, np.ndarray], n_persons: int) -> Rows:
    """Compares every two samples of features."""
    rows = []
    for a, b in combinations(samples, 2):
        test = welch_t_test(samples[a], samples[b])
        found = {"difference": test.difference, "standard_error": test.standard_error, "p_value": test.p_value}
        rows.append({"measure": measure, "name_a": a, "name_b": b, SMALLEST_CELL: n_persons} | found)
    yield "selection_comparisons", rows
