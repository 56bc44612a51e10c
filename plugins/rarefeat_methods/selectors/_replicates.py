"""Stability selection: what `tgl` and `tgl_hybrid` do with their subsamples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval

from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.core.parallel import run_tasks
from ohdsi_rarefeat.core.splits import Persons
from ohdsi_rarefeat.numerics.logistic import LinearFit
from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods._linear import CROSS_VALIDATION_CONSTRAINTS, seeds

NAMED_MEMBERS = 3
REPLICATE_CONSTRAINTS: dict[str, Any] = CROSS_VALIDATION_CONSTRAINTS | {
    "n_replicates": [Interval(Integral, 1, None, closed="left")],
    "subsample": [Interval(Real, 0, 1, closed="right")],
    "min_selection": [Interval(Real, 0, 1, closed="right")],
    "max_leaves": [Interval(Integral, 1, None, closed="left")],
    "weight_exponent": [Interval(Real, -2, 2, closed="both")],
    "n_jobs": [Interval(Integral, 1, None, closed="left"), Interval(Integral, None, -1, closed="right"), None],
}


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
    """One subsample's fit, and the nodes to which it gave an effect (columns of `X` by nodes)."""

    fit: LinearFit
    nodes: sparse.csc_array


def run_replicates(
    fit_one: Callable[[Any, Subsample], Replicate], shared: Any, data: TrainingData, method: Any
) -> list[Replicate]:
    """`fit_one(shared, subsample)` for each subsample that the parameters of `method` describe."""
    data.require_cases(int(np.ceil(method.n_folds / method.subsample)), "Cross-validation within subsamples")
    draw = partial(Subsample.draw, data, method.subsample, method.n_folds)
    tasks = seeds(method.random_state, method.n_replicates)
    return run_tasks(_draw_and_fit, (fit_one, shared, draw), tasks, n_jobs=method.n_jobs, label="Replicates")


def _draw_and_fit(job: tuple[Callable, Any, Callable], seed: np.random.SeedSequence) -> Replicate:
    fit_one, shared, draw = job
    return fit_one(shared, draw(seed))


def average_fit(replicates: Sequence[Replicate]) -> LinearFit:
    """The model whose log-odds are the mean of the replicates'."""
    fits = [replicate.fit for replicate in replicates]
    return LinearFit(
        np.mean([fit.coef for fit in fits], axis=0),
        np.mean([fit.covariate_coef for fit in fits], axis=0),
        float(np.mean([fit.intercept for fit in fits])),
        all(fit.converged for fit in fits),
    )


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
    names = [f"Column {j}" if hierarchy is None else node_name(hierarchy, j) for j in members[:NAMED_MEMBERS]]
    more = len(members) - NAMED_MEMBERS
    return "; ".join(names) + (f" and {more} more" if more > 0 else "")


def node_name(hierarchy: Hierarchy, node: int) -> str:
    """A node's name, or its code where the vocabulary gave none."""
    name, code = hierarchy.nodes["name"].iloc[node], hierarchy.nodes["code"].iloc[node]
    return name if isinstance(name, str) and name else str(code)
