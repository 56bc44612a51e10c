"""A lasso over the vocabulary's nodes and clusters of co-occurring codes together."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.numerics.lasso import LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import cross_validate
from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods._linear import LinearSelector, report_convergence
from rarefeat_methods.selectors._candidates import find_candidates
from rarefeat_methods.selectors._replicates import (
    REPLICATE_CONSTRAINTS,
    Replicate,
    Subsample,
    average_fit,
    coselection_frequency,
    name_by_members,
    run_replicates,
)


class HybridLasso(LinearSelector):
    """Named groups of codes, from the vocabulary and from co-occurrence, that a lasso chooses again and again."""

    keeps_duplicates = True
    _parameter_constraints: ClassVar[dict[str, Any]] = REPLICATE_CONSTRAINTS

    def __init__(
        self,
        n_replicates: int = 50,
        min_selection: float = 0.5,
        subsample: float = 0.8,
        max_leaves: int = 50,
        weight_exponent: float = 0.25,
        n_folds: int = 5,
        criterion: str = "deviance",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_replicates = n_replicates
        self.min_selection = min_selection
        self.subsample = subsample
        self.max_leaves = max_leaves
        self.weight_exponent = weight_exponent
        self.n_folds = n_folds
        self.criterion = criterion
        self.random_state = random_state
        self.n_jobs = n_jobs

    def select(self, data: TrainingData) -> list[np.ndarray]:
        self.candidates_ = found = find_candidates(data, self.max_leaves, len(data.y) ** 0.2)
        unions = found.unions(data.binary)
        weights = unions.mean(axis=0) ** self.weight_exponent
        replicates = run_replicates(_fit_replicate, (unions, weights, data, self.criterion), data, self)
        self.model_ = average_fit(replicates)
        report_convergence(self, self.model_.converged)
        self.coselection_frequency_ = coselection_frequency([found.members @ r.nodes for r in replicates])
        self.selection_frequency_ = self.coselection_frequency_.diagonal()
        stability = np.sum([r.nodes.sum(axis=1) for r in replicates], axis=0, dtype=float) / len(replicates)
        stable = np.argsort(-stability, kind="stable")[: min(30, np.sum(stability >= self.min_selection))]
        groups = [found.members[:, [node]].indices for node in stable]
        self.group_names_ = [
            name_by_members(group, data.hierarchy) if pd.isna(name) else name
            for group, name in zip(groups, found.names[stable], strict=True)
        ]
        self.group_directions_ = np.where(self.model_.coef[stable] >= 0, 1, -1)
        self.group_stability_ = stability[stable]
        return groups

    def _model_columns(self, X: Any) -> Any:
        return self.candidates_.unions(X)


def _fit_replicate(shared: tuple[sparse.csr_array, np.ndarray, TrainingData, str], subsample: Subsample) -> Replicate:
    (unions, weights, data, criterion), rows = shared, subsample.rows
    problem = LassoProblem(unions[rows], data.y[rows], data.covariates[rows], weights)
    fit = cross_validate(problem, subsample.folds, criterion).fit
    return Replicate.of(fit, sparse.eye_array(len(weights), format="csc"))
