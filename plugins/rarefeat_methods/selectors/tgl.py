"""The tree-guided lasso of Zhang, Coury and Tang (2024), doi:10.1186/s13195-024-01421-y."""

from numbers import Real
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone

from ohdsi_rarefeat.core.matrices import column_counts, presence
from ohdsi_rarefeat.numerics.lasso import LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import cross_validate
from ohdsi_rarefeat.numerics.linkage import cooccurrence_forest
from ohdsi_rarefeat.plugin import TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints, Interval
from rarefeat_methods._constraints import RandomState
from rarefeat_methods._linear import LinearSelector, report_convergence
from rarefeat_methods.selectors._replicates import (
    REPLICATE_CONSTRAINTS,
    Replicate,
    Subsample,
    average_fit,
    coselection_frequency,
    name_by_members,
    require_cases,
    run_replicates,
)


class TreeGuidedLasso(LinearSelector):
    """Disjoint groups of co-occurring codes that a tree-guided lasso chooses again and again in subsamples.

    Each replicate clusters the codes by co-occurrence and fits a lasso to the sums under the tree's nodes.
    Any value other than 0 counts as a code's presence. `decision_function` averages the replicates' log-odds.

    Parameters
    ----------
    n_replicates : the number of subsamples.
    min_selection : the share of replicates that must select a code.
    min_coselection : the share of replicates in which two codes must share a selected node to be linked.
    subsample : the share of persons in each replicate.
    rarity_exponent : a replicate of n rows leaves out the codes seen in fewer than n to this power.
    max_leaves : the most codes under one node.
    weight_exponent : a node's penalty is its number of codes to this power.
    n_folds, criterion : how each replicate chooses its penalty; "auprc" or "deviance".
    random_state, n_jobs : one seed gives one result for any number of workers.
    """

    plain_name = "groups chosen by tree-guided lasso"
    _parameter_constraints: ClassVar[Constraints] = REPLICATE_CONSTRAINTS | {
        "min_coselection": [Interval(Real, 0, 1, closed="right")],
    }

    def __init__(
        self,
        n_replicates: int = 100,
        min_selection: float = 0.5,
        min_coselection: float = 0.5,
        subsample: float = 0.8,
        rarity_exponent: float = 0.2,
        max_leaves: int = 50,
        weight_exponent: float = 0.25,
        n_folds: int = 5,
        criterion: str = "auprc",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_replicates = n_replicates
        self.min_selection = min_selection
        self.min_coselection = min_coselection
        self.subsample = subsample
        self.rarity_exponent = rarity_exponent
        self.max_leaves = max_leaves
        self.weight_exponent = weight_exponent
        self.n_folds = n_folds
        self.criterion = criterion
        self.random_state = random_state
        self.n_jobs = n_jobs

    def select(self, data: TrainingData) -> list[np.ndarray]:
        require_cases(data, self)
        replicates = run_replicates(_fit_replicate, (clone(self), data), data, self)
        self.model_ = average_fit(replicates)
        report_convergence(self, self.model_.converged)
        self.coselection_frequency_ = coselection_frequency([replicate.nodes for replicate in replicates])
        self.selection_frequency_ = frequency = self.coselection_frequency_.diagonal()
        effects = self.model_.coef * data.binary.sum(axis=0)
        groups = [group[np.argsort(-np.abs(effects[group]), kind="stable")] for group in self._components()]
        groups.sort(key=lambda group: (-frequency[group].mean(), -abs(effects[group].sum())))
        self.group_names_ = [name_by_members(group, data.hierarchy) for group in groups]
        self.group_directions_ = np.array([1 if effects[group].sum() >= 0 else -1 for group in groups], dtype=int)
        self.group_stability_ = np.array([frequency[group].mean() for group in groups])
        return groups

    def _components(self) -> list[np.ndarray]:
        stable = np.flatnonzero(self.selection_frequency_ >= self.min_selection)
        links = self.coselection_frequency_[stable][:, stable] >= self.min_coselection
        n_groups, labels = connected_components(links, directed=False)
        return [stable[labels == label] for label in range(n_groups)]

    def _model_columns(self, X: sparse.csr_array) -> sparse.csr_array:
        return presence(X)

    def replicate_problem(self, data: TrainingData, rows: np.ndarray) -> tuple[LassoProblem, sparse.csc_array]:
        """The lasso problem of one subsample, and the columns of `X` under each of its nodes."""
        X = data.binary[rows]
        frequent = np.flatnonzero(column_counts(X) >= len(rows) ** self.rarity_exponent)
        X = X[:, frequent]
        forest = cooccurrence_forest(X, self.max_leaves)
        under = forest.members()
        weights = np.diff(under.indptr) ** float(self.weight_exponent)
        shape = (data.X.shape[1], under.shape[1])
        nodes = sparse.csc_array((under.data, frequent[under.indices], under.indptr), shape=shape)
        return LassoProblem(X, data.y[rows], data.covariates[rows], weights, forest), nodes


def _fit_replicate(shared: tuple[TreeGuidedLasso, TrainingData], subsample: Subsample) -> Replicate:
    method, data = shared
    problem, nodes = method.replicate_problem(data, subsample.rows)
    return Replicate.of(cross_validate(problem, subsample.folds, method.criterion).refit(problem), nodes)
