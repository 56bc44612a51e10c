"""The tables about how well the analyses predict."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.tables import SMALLEST_CELL
from ohdsi_rarefeat.evaluation import Rows
from ohdsi_rarefeat.evaluation.strata import risk_strata
from ohdsi_rarefeat.fitting.fits import WITHHELD, ModelFit
from ohdsi_rarefeat.results.gate import Gate, smallest_cell

FEW_SCORES = 8


@dataclass(frozen=True, eq=False)
class Scored:
    """The labelled rows that were held out."""

    y: np.ndarray
    persons: np.ndarray
    gate: Gate

    def least(self, *sets: np.ndarray) -> int:
        """The fewest persons, other than 0, among the cases or the others of any of these masks."""
        masks = (rows & (self.y == outcome) for rows in sets for outcome in (0, 1))
        return int(smallest_cell(*(len(pd.unique(self.persons[mask])) for mask in masks)))

    def rests_on(self, scores: np.ndarray) -> int:
        """The fewest persons that a measure of these scores describes. 0 without both outcomes.

        Where nearly all rows have one score, as under a model of one rare code, the AUROC is a count of the rest.
        """
        if len(np.unique(self.y)) < 2:
            return 0
        values, counts = np.unique(scores, return_counts=True)
        if len(values) <= FEW_SCORES:
            return self.least(*(scores == value for value in values))
        return self.least(np.ones(len(scores), dtype=bool), scores != values[counts.argmax()])


def prediction_rows(
    scored: Scored, fits: Mapping[str, ModelFit], about: Mapping[str, Mapping[str, Any]], evaluations: Collection[str]
) -> Rows:
    """`fits` and `about` are by analysis. `about` holds its selection, aggregator and model."""
    k, shared, correct = scored.gate.min_cell_count, {}, {}
    for name, fit in fits.items():
        row = {"analysis": name, **about[name], "status": fit.status, "notes": " ".join(fit.notes), SMALLEST_CELL: 0}
        if fit.scores is None:
            yield "performance", [row]
            continue
        row |= {"n_features": len(fit.sources), SMALLEST_CELL: scored.rests_on(fit.scores)}
        if row[SMALLEST_CELL] < k:
            reason = f"Its measures would rest on fewer than {k} validation persons with or without the outcome."
            yield "performance", [row | {"status": WITHHELD, "notes": reason}]
            continue
        shared[name] = fit.scores
        yield "performance", [row | _measures(scored, fit.scores, evaluations)]
        cut = None
        if "classification" in evaluations and fit.threshold is not None and np.isfinite(fit.threshold):
            classified = _classification(scored, fit.scores, fit.threshold)
            yield "classification", [classified | {"analysis": name}]
            if classified[SMALLEST_CELL] >= k:
                cut, correct[name] = fit.threshold, (fit.scores >= fit.threshold) == (scored.y == 1)
        yield "risk_strata", risk_strata(scored.y, fit.scores, scored.persons, k, cut).assign(analysis=name)
    yield "comparisons", _comparisons(scored, shared if "discrimination" in evaluations else {}, correct)


def _spread(name: str, estimate: stats.Estimate) -> dict[str, float]:
    parts = {
        "": estimate.value,
        "_lower": estimate.lower,
        "_upper": estimate.upper,
        "_standard_error": estimate.standard_error,
    }
    return {name + suffix: value for suffix, value in parts.items()}


def _measures(scored: Scored, scores: np.ndarray, evaluations: Collection[str]) -> dict[str, float]:
    found: dict[str, float] = {}
    if "discrimination" in evaluations:
        found |= _spread("auroc", stats.auroc(scored.y, scores, scored.persons))
        found |= _spread("auprc", stats.auprc(scored.y, scores))
    if "calibration" in evaluations:
        fit = stats.calibration(scored.y, scores, scored.persons)
        found |= _spread("calibration_intercept", fit.intercept) | _spread("calibration_slope", fit.slope)
        found["brier"] = fit.brier
    return found


def _classification(scored: Scored, scores: np.ndarray, threshold: float) -> dict[str, Any]:
    return {
        "threshold": expit(threshold),
        "accuracy": stats.accuracy(scored.y, scores, threshold),
        "f1": stats.f1(scored.y, scores, threshold),
        SMALLEST_CELL: scored.least(scores >= threshold, scores < threshold),  # the two give all four counts
    }


def _comparisons(
    scored: Scored, scores: Mapping[str, np.ndarray], correct: Mapping[str, np.ndarray]
) -> list[dict[str, Any]]:
    rows, least = [], scored.least(np.ones(len(scored.y), dtype=bool))
    for a, b in combinations(scores, 2):
        rows.append(
            _test_row("auroc", a, b, stats.compare_auroc(scored.y, scores[a], scores[b], scored.persons), least)
        )
    for a, b in combinations(correct, 2):
        discordant = (len(pd.unique(scored.persons[correct[x] & ~correct[y]])) for x, y in ((a, b), (b, a)))
        test = stats.mcnemar(correct[a], correct[b], scored.persons)
        rows.append(_test_row("accuracy", a, b, test, smallest_cell(least, *discordant)))
    return rows


def _test_row(measure: str, a: str, b: str, test: stats.Comparison, least: int) -> dict[str, Any]:
    found = {"difference": test.difference, "standard_error": test.standard_error, "p_value": test.p_value}
    return {"measure": measure, "analysis_a": a, "analysis_b": b, SMALLEST_CELL: least} | found


def cross_validation_rows(folds: Sequence[tuple[np.ndarray, Mapping[str, ModelFit]]], n_folds: int, least: int) -> Rows:
    """`folds` has each fold's outcomes and fits. No single fold's value is shared."""
    for measure, function in (("auroc", stats.auroc), ("auprc", stats.auprc)):
        values = {
            name: np.array(
                [np.nan if fits[name].scores is None else function(y, fits[name].scores).value for y, fits in folds]
            )
            for name in folds[0][1]
        }
        for name, each in values.items():
            used = int(np.isfinite(each).sum())
            row = {"analysis": name, "measure": measure, "n_folds": used, SMALLEST_CELL: least if used > 1 else 0}
            mean = stats.cross_validated_mean(each, n_folds)
            lower, upper = np.clip([mean.lower, mean.upper], 0, 1)
            yield "cross_validation", [row | _spread("mean", replace(mean, lower=lower, upper=upper))]
        tests = {
            pair: stats.compare_cross_validated(values[pair[0]], values[pair[1]], n_folds)
            for pair in combinations(values, 2)
        }
        yield "comparisons", [_test_row(f"cv_{measure}", *pair, test, least) for pair, test in tests.items()]
