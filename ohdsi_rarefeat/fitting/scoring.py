"""The steps that fitting a selector and fitting a model share."""

import json
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from ohdsi_rarefeat.core.errors import NotEstimableError
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.fitting.attempts import as_measurement, attempt
from ohdsi_rarefeat.fitting.inputs import ModelInputs
from ohdsi_rarefeat.plugin.censoring import repeated_rows
from ohdsi_rarefeat.plugin.evaluation import Evaluation, TrainedAnalysis
from ohdsi_rarefeat.plugin.fits import AnalysisFit, Group, Measurement
from ohdsi_rarefeat.plugin.offers import Linear, Saveable
from ohdsi_rarefeat.results.gate.models import covariate_support, feature_support


def training_rows(split: Split, *, supervised: bool) -> np.ndarray:
    """The numbers of the rows to learn from. Under censoring a row is repeated by its weight.

    What is learned from fewer persons than the threshold would describe those persons, and is refused.
    """
    k = split.min_cell_count
    outcome = split.outcome
    if not supervised:
        if outcome.n_persons(~split.held_out) < k:
            raise NotEstimableError(f"Training needs at least {k} persons. Widen the cohort.")
        return np.flatnonzero(~split.held_out)
    if split.obstacle:
        raise NotEstimableError(split.obstacle)
    if min(outcome.cells(split.training)) < k:
        raise NotEstimableError(
            f"Training needs at least {k} persons with the outcome and {k} without it. Widen the cohort or the outcome."
        )
    if outcome.weights is None:
        return np.flatnonzero(split.training)
    return repeated_rows(outcome.weights * split.training, outcome.is_case)


def at_most(rows: np.ndarray, size: int | None, seed: int) -> np.ndarray:
    """The rows in their order: all of them, or a random `size` if there are more.

    >>> len(at_most(np.arange(9), 4, seed=0)), len(at_most(np.arange(9), None, seed=0))
    (4, 9)
    """
    if size is None or len(rows) <= size:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), size, replace=False))]


def scored(trained: TrainedAnalysis, evaluations: Mapping[str, Evaluation]) -> AnalysisFit:
    """Score the validation rows, and let each evaluation measure the estimator while it is at hand."""
    fit = AnalysisFit(scores=trained.log_odds(trained.split.validation), n_features=trained.features.shape[1])
    for name, evaluation in evaluations.items():
        fit.measurements[name] = attempt(
            partial(_measure, evaluation, trained), Measurement, f"the evaluation {name!r}"
        )
    return fit


def _measure(evaluation: Evaluation, trained: TrainedAnalysis) -> Measurement:
    return as_measurement(evaluation.measure(trained))


def describe(fit: AnalysisFit, trained: TrainedAnalysis, inputs: ModelInputs, groups: Sequence[Group]) -> None:
    """Add what the estimator offers about itself. A feature that is one of `groups` takes that group's name."""
    split = trained.split
    if split.is_fold:
        return
    names = {frozenset(group.expression.items): group.name for group in groups}
    expressions = map(inputs.expression_of, inputs.sources)
    fit.terms = [Group(each, names.get(frozenset(each.items), each.name)) for each in expressions]
    fit.parts = inputs.parts
    fit.groups = inputs.groups
    estimator = trained.estimator
    if isinstance(estimator, Saveable):
        fit.saved = json.loads(json.dumps(estimator.to_json()))
    if isinstance(estimator, Linear):
        fit.coefficients = np.append(estimator.intercept_, estimator.coef_).astype(np.float64)
        everyone = [split.outcome.n_persons(split.training)]
        of_covariates = covariate_support(split, trained.covariates)
        fit.support = np.concatenate([everyone, feature_support(split, trained.features), of_covariates])
