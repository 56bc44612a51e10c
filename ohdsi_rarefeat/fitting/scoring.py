"""The steps that fitting a selector and fitting a model share."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from ohdsi_rarefeat.core.errors import NotEstimableError
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.fitting.attempts import as_measurement, attempt
from ohdsi_rarefeat.plugin.evaluation import Evaluation, TrainedAnalysis
from ohdsi_rarefeat.plugin.fits import AnalysisFit, Measurement


def training_rows(split: Split, *, supervised: bool) -> np.ndarray:
    """The rows to learn from. What is learned from fewer persons than the threshold would describe those persons."""
    k = split.min_cell_count
    rows = split.training if supervised else ~split.held_out
    if supervised and min(split.outcome.cells(rows)) < k:
        raise NotEstimableError(
            f"Training needs at least {k} persons with the outcome and {k} without it. Widen the cohort or the outcome."
        )
    if split.outcome.n_persons(rows) < k:
        raise NotEstimableError(f"Training needs at least {k} persons with codes. Widen the cohort.")
    return rows


def scored(trained: TrainedAnalysis, evaluations: Mapping[str, Evaluation]) -> AnalysisFit:
    """Score the validation rows, and let each evaluation measure the estimator while it is at hand."""
    fit = AnalysisFit(scores=trained.log_odds(trained.split.validation))
    for name, evaluation in evaluations.items():
        fit.measurements[name] = attempt(
            partial(_measure, evaluation, trained), Measurement, f"the evaluation {name!r}"
        )
    return fit


def _measure(evaluation: Evaluation, trained: TrainedAnalysis) -> Measurement:
    return as_measurement(evaluation.measure(trained))
