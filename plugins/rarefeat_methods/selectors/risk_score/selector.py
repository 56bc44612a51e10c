"""A score of whole points for a few groups of codes."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from ohdsi_rarefeat.core.codes.cells import NO_VOCABULARY
from ohdsi_rarefeat.core.expressions import Expression, Resolver
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import binary_product, group_matrix, presence
from ohdsi_rarefeat.numerics.group_search import GroupSearch, Prices
from ohdsi_rarefeat.numerics.points import imitate, whole_points
from ohdsi_rarefeat.plugin import Selector, TrainingData
from ohdsi_rarefeat.plugin.blurring import blurred_fit
from ohdsi_rarefeat.plugin.lines import Lines, count_persons
from ohdsi_rarefeat.plugin.training import check_matrix
from rarefeat_methods._constraints import COUNT, N_JOBS, at_least
from rarefeat_methods._linear import report_convergence, seeds
from rarefeat_methods.selectors.risk_score.confirmation import confirm_groups
from rarefeat_methods.selectors.risk_score.lesson import prepare_lesson
from rarefeat_methods.selectors.risk_score.parts import Parts
from rarefeat_methods.selectors.risk_score.rows import unlabelled_rows
from rarefeat_methods.selectors.risk_score.teacher import Teacher, train_teacher

MIN_GAIN = 6  # in held-out deviance; pure noise seldom gains as much
# Where a few groups hold all the signal:
SPARSE_PRICES = Prices(line=10, group=1)  # dearer groups would be merged whenever their effects are alike
MOST_OUTCOME_SHARE = 0.5  # the points follow the outcomes this far, since the teacher has shrunk them too much


class RiskScore(Selector):
    """A few named groups of codes, each worth whole points, that predict by themselves beside the covariates.

    A large model is fitted first. The groups and their points are then chosen to imitate its predictions, which are
    far less noisy than the outcomes. A row gets a group's points once if it has any of its codes, and

        log-odds = intercept_ + log_odds_per_point_ * total_points(X) + covariates @ covariate_coef_

    `fit` takes `background` rows, from which the large model learns which codes go together.

    Parameters
    ----------
    max_groups : int, default 30
        The most groups in the score.
    min_persons : int, default 5
        The fewest training persons in a group, and under any node or code that it names. Rarer codes count through
        the nodes above them.
    min_cell_count : int, default 1
        Above 1, each term's number of cases is blurred by up to half this many persons before the points are set,
        so that a shared score cannot be solved for a small count.
    n_folds : int, default 5
        The folds of persons that tune the large model. With over 10,000 rows there are three at most.
    random_state : int, RandomState or None, default 0
        One seed gives one result for any number of workers.
    n_jobs : int, optional
        The workers that tune the large model.

    Attributes
    ----------
    groups_ : list of ndarray of int
        Each group's columns, the commonest first. Groups may overlap. The one with most points comes first.
    group_expressions_ : list of Expression
        Each group as nodes, codes and exclusions, all from one chapter of the vocabulary or one cluster.
    group_names_ : list of str
        The expressions' names.
    group_points_ : ndarray of int of shape (n_groups,)
        From -20 to 20, and never 0.
    group_directions_ : ndarray of int of shape (n_groups,)
        The signs of the points.
    group_confirmed_ : ndarray of bool of shape (n_groups,)
        Whether a group is more than chance. The chance that any group is wrongly confirmed is 5% at most.
    log_odds_per_point_ : float
    covariate_coef_ : ndarray of shape (n_covariates,)
    intercept_ : float
    coef_ : ndarray of shape (n_groups + n_covariates,)
        The log-odds of each group's presence, then `covariate_coef_`.
    is_sparse_ : bool
        Whether cross-validation showed that a few groups hold all the signal.
    converged_ : bool
    notes_ : list of str

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((2000, 4)) < 0.1
    >>> y = rng.random(2000) < np.where(X[:, 0] | X[:, 1], 0.5, 0.05)
    >>> hierarchy = Hierarchy.from_codes(["I50.1", "I50.9", "E11.9", "J45.9"], "ICD10CM")
    >>> score = RiskScore(max_groups=1).fit(X, y, hierarchy=hierarchy)
    >>> [str(item) for item in score.group_expressions_[0].items], score.group_points_.tolist()
    (['ICD10CM:I50 and below'], [1])
    """

    plain_name = "points score"
    keeps_duplicates = True
    uses_background = True
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_groups": [COUNT],
        "min_persons": [COUNT],
        "min_cell_count": [COUNT],
        "n_folds": [at_least(2)],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        max_groups: int = 30,
        min_persons: int = 5,
        min_cell_count: int = 1,
        n_folds: int = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.max_groups = max_groups
        self.min_persons = min_persons
        self.min_cell_count = min_cell_count
        self.n_folds = n_folds
        self.random_state = random_state
        self.n_jobs = n_jobs

    def select(self, data: TrainingData) -> list[np.ndarray]:
        data.require_cases(self.n_folds, f"A risk score with {self.n_folds}-fold cross-validation")
        rng = np.random.default_rng(seeds(self.random_state, 1)[0])
        resolver = Resolver(data.hierarchy or self._flat_hierarchy())
        with threadpool_limits(1):  # sums then come out the same on any number of cores
            unlabelled = unlabelled_rows(data, rng)
            teacher = train_teacher(data, unlabelled, resolver.hierarchy, self.n_folds, rng, self.n_jobs)
            has_signal = teacher.gain >= MIN_GAIN
            expressions = self._find_groups(data, unlabelled, teacher, resolver, rng) if has_signal else []
            self._give_points(data, teacher, expressions, resolver)
            members = resolver.matrix(self.group_expressions_)
            candidates = teacher.candidates.members
            self.group_confirmed_ = confirm_groups(data, candidates, members, self.group_directions_, rng)
        self.is_sparse_ = teacher.sparsity >= 0.5
        report_convergence(self, teacher.fit.converged)
        if not has_signal:
            self.notes_.append("The score has no groups: in cross-validation the codes added nothing beyond chance.")
        counts = data.binary.sum(axis=0)
        groups = map(resolver.columns, self.group_expressions_)
        return [group[np.argsort(-counts[group], kind="stable")] for group in groups]

    def total_points(self, X: Any) -> np.ndarray:
        """Add up each row's points.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The columns that `fit` saw. Any value other than 0 is a code's presence.

        Returns
        -------
        ndarray of int of shape (n_rows,)
        """
        check_is_fitted(self, "groups_")
        members = group_matrix(self.groups_, self.n_features_in_)
        return (presence(check_matrix(self, X, reset=False)) @ members > 0) @ self.group_points_

    def decision_function(self, X: Any, covariates: Any = None) -> np.ndarray:
        """Give each row's risk, from its points and its covariates alone.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The columns that `fit` saw.
        covariates : array-like of shape (n_rows, n_covariates), optional
            Those that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows,)
            Log-odds.
        """
        _, covariates = self.check_new_rows(X, covariates)
        return self.intercept_ + self.log_odds_per_point_ * self.total_points(X) + covariates @ self.covariate_coef_

    def _flat_hierarchy(self) -> Hierarchy:
        """Every column as a node of its own, whose code is its number."""
        numbers = [str(column) for column in range(self.n_features_in_)]
        names = getattr(self, "feature_names_in_", [f"Column {number}" for number in numbers])
        nodes = pd.DataFrame({"vocabulary": NO_VOCABULARY, "code": numbers, "name": names})
        return Hierarchy(nodes, sparse.csr_array((len(nodes), len(nodes)), dtype=np.float32), len(nodes))

    def _find_groups(
        self,
        data: TrainingData,
        unlabelled: sparse.csr_array,
        teacher: Teacher,
        resolver: Resolver,
        rng: np.random.Generator,
    ) -> list[Expression]:
        min_persons = max(self.min_persons, self.min_cell_count)
        lines = Lines.of(data, resolver.hierarchy, min_persons)
        parts = Parts.of(lines, teacher.candidates, resolver.hierarchy, unlabelled)
        lesson = prepare_lesson(data, teacher, rng)
        prices = Prices().towards(SPARSE_PRICES, teacher.sparsity)
        search = GroupSearch(lesson, parts.members, parts.lengths, parts.families(unlabelled, rng), prices)
        expressions = [parts.expression(resolver, *group) for group in search.run(self.max_groups)]
        n_persons = count_persons(data, resolver.matrix(expressions))
        return [each for each, count in zip(expressions, n_persons, strict=True) if count >= min_persons]

    def _give_points(
        self, data: TrainingData, teacher: Teacher, expressions: list[Expression], resolver: Resolver
    ) -> None:
        """Set the model's attributes. Groups that round to no points are left out."""
        ticks = binary_product(data.binary, resolver.matrix(expressions))
        risks = expit(teacher.log_odds(data.binary, data.covariates)) if expressions else data.y
        fit = imitate(ticks, data.covariates, risks + MOST_OUTCOME_SHARE * teacher.sparsity * (data.y - risks))
        fit = blurred_fit(fit, replace(data, X=ticks), self.min_cell_count, keep_signs=True)
        points = whole_points(fit, ticks, data.covariates)
        order = [at for at in np.argsort(-points.of_group, kind="stable") if points.of_group[at]]
        self.group_expressions_ = [expressions[at] for at in order]
        self.group_names_ = [expression.name for expression in self.group_expressions_]
        self.group_points_ = points.of_group[order]
        self.group_directions_ = np.sign(self.group_points_)
        self.log_odds_per_point_ = float(points.on_total.coef[0])
        self.covariate_coef_ = points.on_total.covariate_coef
        self.intercept_ = points.on_total.intercept
        self.coef_ = np.concatenate([self.log_odds_per_point_ * self.group_points_, self.covariate_coef_])
