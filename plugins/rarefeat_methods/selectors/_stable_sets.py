"""From the sets that the replicates of `tgl_hybrid` chose to a short list that stands for its model."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.numerics.logistic import Basis

TWIN_OVERLAP = 0.5  # the Jaccard index, over occurrences of codes, from which two sets count as one
MIN_CONTRIBUTION = 0.5  # in deviance. The model's effects are already shrunk, so noise adds less than the usual 1
MIN_CURVATURE = 0.25  # as a share of the outcome's variance


@dataclass(frozen=True)
class StableSet:
    """The most often chosen of some twins, with the stability and the direction of them all."""

    leader: int
    stability: float
    direction: int


def stable_sets(
    members: sparse.csc_array, code_counts: np.ndarray, coefs: sparse.csr_array, min_selection: float
) -> list[StableSet]:
    """The sets that enough replicates chose. `coefs` is sets by replicates.

    A node and a slightly wider one split the votes between them, so a vote for a twin counts too.
    """
    n_votes, effect = np.diff(coefs.indptr), coefs.sum(axis=1) * (code_counts @ members)
    chosen = np.lexsort((-np.abs(effect), -n_votes))[: np.count_nonzero(n_votes)]
    twins, voted = _twins(members[:, chosen], code_counts), coefs[chosen].toarray() != 0
    is_free, found = np.ones(len(chosen), dtype=bool), []
    for at, leader in enumerate(chosen):
        family = twins.indices[twins.indptr[at] : twins.indptr[at + 1]]
        family = family[is_free[family]]
        if is_free[at] and (stability := voted[family].any(axis=0).mean()) >= min_selection:
            is_free[family] = False
            found.append(StableSet(int(leader), float(stability), 1 if effect[chosen[family]].sum() >= 0 else -1))
    return found


def _twins(members: sparse.csc_array, code_counts: np.ndarray) -> sparse.csr_array:
    weighted = members.copy()
    weighted.data = code_counts[members.indices]
    shared = (members.T @ weighted).tocoo()
    sizes = shared.diagonal()
    shared.data = shared.data >= TWIN_OVERLAP * (sizes[shared.row] + sizes[shared.col] - shared.data)
    shared.eliminate_zeros()
    return shared.tocsr()


def leading_columns(
    unions: sparse.csr_array, covariates: np.ndarray, log_odds: np.ndarray, costs: np.ndarray, limit: int
) -> list[int]:
    """Columns that reproduce a model's `log_odds`, each adding the most for its cost to those before it.

    Rows are weighted as in logistic regression, so that a gain in squares is one in deviance. The covariates are
    always in. The list ends at `limit`, or when no column adds `MIN_CONTRIBUTION` times its cost.
    """
    risk, curvature = expit(log_odds).mean(), expit(log_odds) * expit(-log_odds) + 1e-12
    # A model that separates the classes has no curvature left, which would make every column look worthless.
    root = np.sqrt(curvature * max(1, MIN_CURVATURE * risk * (1 - risk) / curvature.mean()))
    columns, target = sparse.csc_array(sparse.diags_array(root) @ unions), root * log_odds
    fixed = np.linalg.qr((Basis(covariates).directions * root).T)[0]
    explained = columns.T @ fixed  # a column for each orthonormal direction that is already in
    slope = columns.T @ target - explained @ (target @ fixed)
    squares = columns.power(2).sum(axis=0)
    picked: list[int] = []
    while len(picked) < min(limit, len(costs)):
        left = squares - (explained**2).sum(axis=1)
        gains = np.divide(slope**2, left * costs, out=np.zeros_like(left), where=left > 1e-9 * squares)
        if gains[best := int(gains.argmax())] < MIN_CONTRIBUTION:
            break
        new = (columns.T @ columns[:, best].toarray() - explained @ explained[best]) / np.sqrt(left[best])
        explained, slope = np.column_stack([explained, new]), slope - new * slope[best] / np.sqrt(left[best])
        picked.append(best)
    return picked
