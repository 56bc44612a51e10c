"""What every analysis gets, whichever evaluations the study names: a status, bands of risk and cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece
from ohdsi_rarefeat.evaluation.columns import estimate_columns, paired_row
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.results.gate.bands import risk_bands
from ohdsi_rarefeat.results.schema import built_in

_CROSS_VALIDATED: dict[str, Callable[..., stats.Estimate]] = {"auroc": stats.auroc, "auprc": stats.auprc}


def performance_pieces(fitted: FittedSplit) -> Iterator[Piece]:
    k = fitted.split.min_cell_count
    outcome = fitted.split.outcome.take(fitted.split.validation)
    for name, fit in fitted.analyses.items():
        row = {"analysis": name, **fit.about, "status": fit.status, "notes": " ".join(fit.notes), SMALLEST_CELL: 0}
        if fit.scores is not None:
            row |= {"n_features": fit.n_features, SMALLEST_CELL: outcome.smallest_cell()}
            yield built_in("risk_strata"), risk_bands(outcome, fit.scores, k).assign(analysis=name)
        yield built_in("performance"), [row]


def cross_validation_pieces(fitted: FittedSplit) -> Iterator[Piece]:
    """Only means over the folds are shared, never one fold's value."""
    if not fitted.folds:
        return
    smallest_cell = fitted.split.outcome.smallest_cell()
    for measure in _CROSS_VALIDATED:
        values = {name: _by_fold(fitted, name, measure) for name in fitted.analyses}
        for name, each in values.items():
            n_folds = int(np.isfinite(each).sum())
            row = {"analysis": name, "measure": measure, "n_folds": n_folds}
            mean = stats.cross_validated_mean(each, fitted.n_folds)
            lower, upper = np.clip([mean.lower, mean.upper], 0, 1)
            row |= estimate_columns("mean", replace(mean, lower=lower, upper=upper))
            yield built_in("cross_validation"), [row | {SMALLEST_CELL: smallest_cell if n_folds > 1 else 0}]
        for first, second in combinations(values, 2):
            test = stats.compare_cross_validated(values[first], values[second], fitted.n_folds)
            yield built_in("comparisons"), [paired_row(f"cv_{measure}", first, second, test, smallest_cell)]


def _by_fold(fitted: FittedSplit, analysis: str, measure: str) -> np.ndarray:
    values = np.full(len(fitted.folds), np.nan)
    for at, fold in enumerate(fitted.folds):
        scores = fold.analyses[analysis].scores
        if scores is not None:
            outcome = fold.split.outcome.take(fold.split.validation)
            values[at] = _CROSS_VALIDATED[measure](outcome.y, scores, weights=outcome.weights).value
    return values
