"""Stability selection: what `tgl` and `tgl_hybrid` do with their subsamples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.core.parallel import run_tasks
from ohdsi_rarefeat.core.persons import Persons
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.numerics.logistic import LinearFit
from ohdsi_rarefeat.plugin import TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints, Interval
from rarefeat_methods._constraints import COUNT, N_JOBS, RandomState
from rarefeat_methods._linear import CROSS_VALIDATION_CONSTRAINTS, seeds

NAMED_MEMBERS = 3
REPLICATE_CONSTRAINTS: Constraints = CROSS_VALIDATION_CONSTRAINTS | {
    "n_replicates": [COUNT],
    "subsample": [Interval(Real, 0, 1, closed="right")],
    "min_selection": [Interval(Real, 0, 1, closed="right")],
    "rarity_exponent": [Interval(Real, 0, 1, closed="left")],
    "max_leaves": [COUNT],
    "weight_exponent": [Interval(Real, -2, 2, closed="both")],
    "n_jobs": N_JOBS,
}
Shared = TypeVar("Shared")


class Replicating(Protocol):
    """The parameters of a method that describe its replicates."""

    n_replicates: int
    subsample: float
    n_folds: int
    random_state: RandomState
    n_jobs: int | None


@dataclass(frozen=True, eq=False)
class Subsample:
    """A stratified draw of persons, and its folds."""

    rows: np.ndarray
    folds: np.ndarray

    @staticmethod
    def draw(data: TrainingData, fraction: float, n_folds: int, seed: np.random.SeedSequence) -> "Subsample":
        rng = np.random.default_rng(seed)
        rows = np.flatnonzero(data.persons.sample(fraction, rng))
        rows = rows[np.argsort(data.persons.of_row[rows], kind="stable")]  # sums then ignore the order of persons
        return Subsample(rows, Persons(len(rows), data.y[rows], data.persons.of_row[rows]).folds(n_folds, rng))


@dataclass(frozen=True, eq=False)
class Replicate:
    """One subsample's fit, with a coefficient for each node that it chose."""

    fit: LinearFit
    nodes: sparse.csc_array
    """The model's columns by the chosen nodes. A node stands for the sum of the columns that it marks."""

    @staticmethod
    def of(fit: LinearFit, nodes: sparse.csc_array) -> "Replicate":
        """Keep only the nodes with an effect."""
        chosen = np.flatnonzero(np.abs(fit.coef) > 1e-9)  # a copy of a chosen column can pick up rounding error
        return Replicate(replace(fit, coef=fit.coef[chosen]), nodes[:, chosen])

    def to_arrays(self) -> dict[str, Any]:
        return vars(self.fit) | {"members": self.nodes.indices, "starts": self.nodes.indptr, "shape": self.nodes.shape}

    @staticmethod
    def from_arrays(arrays: dict[str, Any]) -> "Replicate":
        marks = np.ones(len(arrays["members"]), np.float32)
        nodes = sparse.csc_array((marks, arrays["members"], arrays["starts"]), tuple(arrays["shape"]))
        return Replicate(LinearFit.from_arrays(arrays), nodes)


def require_cases(data: TrainingData, method: Replicating) -> None:
    data.require_cases(int(np.ceil(method.n_folds / method.subsample)), "Cross-validation with subsamples")


def run_replicates(
    fit_one: Callable[[Shared, Subsample], Replicate], shared: Shared, data: TrainingData, method: Replicating
) -> list[Replicate]:
    """`fit_one(shared, subsample)` for each subsample that the parameters of `method` describe."""
    job = (fit_one, shared, partial(Subsample.draw, data, method.subsample, method.n_folds))
    tasks = seeds(method.random_state, method.n_replicates)
    results = run_tasks(_draw_and_fit, job, tasks, n_jobs=method.n_jobs, label="Replicates", resumable=True)
    return [Replicate.from_arrays(arrays) for arrays in results]


def _draw_and_fit(job: tuple[Callable, Any, Callable], seed: np.random.SeedSequence) -> dict[str, Any]:
    fit_one, shared, draw = job
    return fit_one(shared, draw(seed)).to_arrays()


def average_fit(replicates: Sequence[Replicate]) -> LinearFit:
    """The model whose log-odds are the mean of the replicates'."""
    return LinearFit.average([replace(each.fit, coef=each.nodes @ each.fit.coef) for each in replicates])


def coselection_frequency(node_sets: Sequence[sparse.csc_array]) -> sparse.csr_array:
    """The share of replicates in which two columns lie under one chosen node. The diagonal is a column's own."""
    counts = sum(presence(nodes @ nodes.T) for nodes in node_sets)
    frequency = sparse.csr_array(counts, dtype=np.float64)
    frequency.data /= len(node_sets)  # scipy's own division multiplies by a rounded reciprocal
    return frequency


def name_by_members(members: np.ndarray, hierarchy: Hierarchy | None) -> str:
    """A name from a group's leading members, which come first.

    >>> name_by_members(np.array([4, 0, 9, 2, 7]), None)
    'Column 4; Column 0; Column 9 and 2 more'
    """
    leading = members[:NAMED_MEMBERS]
    names = [f"Column {j}" for j in leading] if hierarchy is None else node_names(hierarchy.nodes.iloc[leading])
    return first_few(list(names), NAMED_MEMBERS, total=len(members))


def node_names(nodes: pd.DataFrame) -> np.ndarray:
    """Each node's name, or its code where the vocabulary gave none."""
    return nodes["name"].where(nodes["name"].fillna("") != "", nodes["code"].astype(str)).to_numpy(object)
