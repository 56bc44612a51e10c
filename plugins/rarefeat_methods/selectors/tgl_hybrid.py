"""A lasso over the vocabulary's nodes and clusters of co-occurring codes together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.numerics.lasso import LassoPath
from ohdsi_rarefeat.numerics.lasso_cv import ROUGH_TOLERANCE
from ohdsi_rarefeat.numerics.logistic import LinearFit
from ohdsi_rarefeat.plugin import TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints
from rarefeat_methods._constraints import COUNT, RandomState
from rarefeat_methods._linear import LinearSelector, report_convergence, seeds
from rarefeat_methods.selectors._blend import Blend, TunedLasso, set_problems, tune
from rarefeat_methods.selectors._candidates import find_candidates
from rarefeat_methods.selectors._cluster_names import name_cluster
from rarefeat_methods.selectors._replicates import (
    REPLICATE_CONSTRAINTS,
    Replicate,
    Subsample,
    average_fit,
    coselection_frequency,
    require_cases,
    run_replicates,
)
from rarefeat_methods.selectors._stable_sets import StableSet, leading_columns, stable_sets
from rarefeat_methods.selectors._thinning import Thinning

MIN_GAIN = 10  # in held-out deviance; pure noise seldom gains as much


class HybridLasso(LinearSelector):
    """Named groups of codes, from the vocabulary and from co-occurrence, that a lasso chooses again and again.

    The candidates are single codes, standard concepts, the vocabulary's nodes and clusters of co-occurring codes.
    Groups may overlap, and the strongest comes first. Any value other than 0 counts as a code's presence.
    `decision_function` blends the replicates' average with a ridge, whose share `ridge_share_` is cross-validated.

    Parameters
    ----------
    n_replicates : the number of subsamples.
    min_selection : the share of replicates that must select a group, or a near-copy of it.
    max_groups : the most groups to report. It does not change `decision_function`.
    subsample : the share of persons in each replicate.
    rarity_exponent : among n rows, a candidate must be seen in n to this power. Rarer codes count through their nodes.
    max_leaves : the most codes in one cluster.
    weight_exponent : a candidate's penalty is its prevalence to this power.
    n_folds : the folds that choose the penalties.
    random_state, n_jobs : one seed gives one result for any number of workers.
    """

    plain_name = "groups chosen by hybrid lasso"
    keeps_duplicates = True
    _parameter_constraints: ClassVar[Constraints] = REPLICATE_CONSTRAINTS | {"max_groups": [COUNT]}

    def __init__(
        self,
        n_replicates: int = 100,
        min_selection: float = 0.4,
        max_groups: int = 30,
        subsample: float = 0.8,
        rarity_exponent: float = 0.2,
        max_leaves: int = 50,
        weight_exponent: float = 0.25,
        n_folds: int = 5,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_replicates = n_replicates
        self.min_selection = min_selection
        self.max_groups = max_groups
        self.subsample = subsample
        self.rarity_exponent = rarity_exponent
        self.max_leaves = max_leaves
        self.weight_exponent = weight_exponent
        self.n_folds = n_folds
        self.random_state = random_state
        self.n_jobs = n_jobs

    def select(self, data: TrainingData) -> list[np.ndarray]:
        require_cases(data, self)
        min_rows = len(data.y) ** self.rarity_exponent
        self.candidates_ = find_candidates(data.binary, data.hierarchy, self.max_leaves, min_rows)
        exposure = self.candidates_.exposure(data.binary)
        blend, kept = self._tune(data, exposure)
        replicates = run_replicates(_Start.fit_replicate, _Start.of(blend.lasso, kept, exposure.shape[1]), data, self)
        self.ridge_share_ = blend.ridge_share
        shares = [1 - blend.ridge_share, blend.ridge_share]
        self.model_ = LinearFit.average([average_fit(replicates), blend.ridge], shares)
        report_convergence(self, self.model_.converged)
        self._count_selections(replicates)
        if blend.lasso.gain < MIN_GAIN:
            self.notes_.append("No group is reported: in cross-validation the codes added nothing beyond chance.")
            return self._describe([], data)
        return self._describe(self._shortlist(data, exposure, replicates), data)

    def _tune(self, data: TrainingData, exposure: sparse.csr_array) -> tuple[Blend, Thinning]:
        seed = seeds(self.random_state, 1)[0]
        folds = data.persons.folds(self.n_folds, seed)
        kept = Thinning.draw(data, np.random.default_rng(seed.spawn(1)[0]))
        sets, singles = set_problems(data, exposure, self.candidates_.n_single, self.weight_exponent, kept)
        return tune(sets, singles, folds[kept.rows], self.n_jobs), kept

    def _count_selections(self, replicates: Sequence[Replicate]) -> None:
        """Pairs are counted only within narrow sets, since a chapter alone can hold millions of pairs."""
        chosen = [self.candidates_.members @ replicate.nodes for replicate in replicates]
        self.selection_frequency_ = np.mean([sets.sum(axis=1) > 0 for sets in chosen], axis=0)
        pairs = coselection_frequency([sets[:, np.diff(sets.indptr) <= self.max_leaves] for sets in chosen])
        self.coselection_frequency_ = pairs.maximum(sparse.diags_array(self.selection_frequency_))

    def _shortlist(
        self, data: TrainingData, exposure: sparse.csr_array, replicates: Sequence[Replicate]
    ) -> list[StableSet]:
        """The stable sets that best stand for the model. A broad one says less, so it must add more."""
        members = self.candidates_.members
        counts = data.binary.sum(axis=0, dtype=np.float64)
        coefs = sparse.hstack([each.nodes @ sparse.csc_array(each.fit.coef[:, None]) for each in replicates], "csr")
        found = stable_sets(members, counts, coefs, self.min_selection)
        leaders = np.array([each.leader for each in found], dtype=int)
        costs = np.maximum((counts > 0) @ members[:, leaders] / self.max_leaves, 1)
        log_odds = self.model_.log_odds(exposure, data.covariates)
        picked = leading_columns(presence(exposure[:, leaders]), data.covariates, log_odds, costs, self.max_groups + 1)
        if len(picked) > self.max_groups:
            self.notes_.append("Only the strongest stable groups are reported. Raise `max_groups` to see more.")
        return [found[at] for at in picked[: self.max_groups]]

    def _describe(self, found: list[StableSet], data: TrainingData) -> list[np.ndarray]:
        counts = data.binary.sum(axis=0)
        groups = [np.sort(self.candidates_.members[:, [each.leader]].indices) for each in found]
        groups = [group[np.argsort(-counts[group], kind="stable")] for group in groups]
        self.group_names_ = [
            self.candidates_.names[each.leader] or name_cluster(group, counts, data.hierarchy)
            for each, group in zip(found, groups, strict=True)
        ]
        self.group_directions_ = np.array([each.direction for each in found], dtype=int)
        self.group_stability_ = np.array([each.stability for each in found])
        return groups

    def _model_columns(self, X: sparse.csr_array) -> sparse.csr_array:
        return self.candidates_.exposure(presence(X))


@dataclass(frozen=True, eq=False)
class _Start:
    """The chosen lasso's fit to all persons. A replicate's fit lies near it, and so sets out from it."""

    path: LassoPath
    strength: float
    kept: Thinning
    n_sets: int

    @staticmethod
    def of(lasso: TunedLasso, kept: Thinning, n_sets: int) -> "_Start":
        path = LassoPath(lasso.problem, tolerance=ROUGH_TOLERANCE).descend_to(lasso.strength)
        return _Start(path, lasso.strength, kept, n_sets)

    def fit_replicate(self, subsample: Subsample) -> Replicate:
        rows = np.isin(self.kept.rows, subsample.rows, kind="table")
        fit = self.path.on_rows(rows, self.strength).fit()
        return Replicate.of(fit, sparse.eye_array(self.n_sets, len(fit.coef), format="csc"))
