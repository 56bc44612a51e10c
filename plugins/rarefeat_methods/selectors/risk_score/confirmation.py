"""Which groups of a score are more than chance, judged on the rows that the score was fitted to.

A group was shaped with the outcome, so its own test would flatter it. The candidates were not. A group is confirmed
through a witness: a candidate within it whose statistic, in the group's direction, beats the largest that chance
gives among all candidates. Each witness joins the model before the next is sought, so one signal confirms one group.
Last, each group must show its effect as a whole, beside the other confirmed groups.
"""

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import binary_product
from ohdsi_rarefeat.core.persons import Persons
from ohdsi_rarefeat.numerics.logistic import Basis
from ohdsi_rarefeat.numerics.scan import NullModel, Scan
from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods.selectors.risk_score.rows import first_of_each_class, shuffled_rows

ERROR_RATE = 0.05
N_SIMULATIONS = 199
MIN_ROWS = 10  # rarer candidates could hardly pass, and would only raise the bar for the others
MIN_INSIDE = 0.5  # the share of a witness's recorded codes that must belong to the group
MIN_Z = 1.96  # of a confirmed group as a whole, beside the other confirmed groups
MAX_PERSONS = 50_000  # of each class


def confirm_groups(
    data: TrainingData,
    candidates: sparse.csc_array,
    groups: sparse.csr_array,
    directions: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A flag for each group. `candidates` and `groups` are columns by sets; the former must ignore the outcome."""
    rows = _independent_rows(data.persons, data.y, rng)
    X, y = data.binary[rows], data.y[rows]
    if not len(directions) or y.min() == y.max():
        return np.zeros(len(directions), dtype=bool)
    basis = Basis(data.covariates[rows]).directions
    in_candidate = (X @ candidates).tocsc().sign()
    tested = np.flatnonzero(np.diff(in_candidate.indptr) >= MIN_ROWS)
    pairs = _witnesses(X, candidates[:, tested], groups)
    found = _scan_forward(NullModel(y, basis), in_candidate[:, tested], pairs, directions, rng)
    in_group = binary_product(X, groups).tocsc()
    while found:
        z = NullModel(y, basis).add(in_group[:, found]).z_values() * directions[found]
        if z.min() >= MIN_Z:
            break
        del found[z.argmin()]
    return np.isin(np.arange(len(directions)), found)


def _independent_rows(persons: Persons, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One row of each person, drawn blind to the outcome. Several rows of one person are no independent evidence."""
    shuffled = shuffled_rows(persons, rng)
    rows = rng.permutation(shuffled[np.unique(persons.of_row[shuffled], return_index=True)[1]])
    return first_of_each_class(rows, y, MAX_PERSONS)


def _witnesses(X: sparse.csr_array, candidates: sparse.csc_array, groups: sparse.csr_array) -> np.ndarray:
    """A row for each candidate that may confirm a group: the candidate, then the group.

    The groups that hold most of their candidate come first, so that a witness speaks for those.
    """
    recorded = sparse.diags_array(X.sum(axis=0, dtype=np.float64)) @ candidates
    inside = (recorded.T @ groups).tocoo()
    share = inside.data / recorded.sum(axis=0)[inside.row]
    order = np.lexsort((inside.col, inside.row, -share))
    return np.column_stack(inside.coords)[order[share[order] >= MIN_INSIDE]]


def _scan_forward(
    model: NullModel,
    in_candidate: sparse.csc_array,
    pairs: np.ndarray,
    directions: np.ndarray,
    rng: np.random.Generator,
) -> list[int]:
    """The groups whose witnesses pass, strongest first."""
    threshold = Scan(model, in_candidate).threshold(ERROR_RATE, N_SIMULATIONS, rng)
    found: list[int] = []
    while len(pairs):
        witnesses, groups = pairs.T
        statistics = Scan(model, in_candidate[:, witnesses]).observed() * directions[groups]
        if statistics.max() <= threshold:
            break
        witness, group = pairs[statistics.argmax()]
        found.append(int(group))
        model.add(in_candidate[:, [witness]])
        pairs = pairs[groups != group]
    return found
