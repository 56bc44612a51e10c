"""How well scores rank cases above controls."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from ohdsi_rarefeat.numerics.ranking import area_of_levels
from ohdsi_rarefeat.stats.estimates import Z_95, Comparison, Estimate, compare_with_zero, symmetric_estimate
from ohdsi_rarefeat.stats.inputs import labelled_scores, numbers, person_of_row, row_weights


def auroc(
    y: ArrayLike, scores: ArrayLike, person_ids: ArrayLike | None = None, *, weights: ArrayLike | None = None
) -> Estimate:
    """The area under the ROC curve with DeLong's interval, or Obuchowski's where persons repeat, cut to [0, 1].

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        1 for a case and 0 for a control.
    scores : array-like of shape (n_rows,)
        Higher for a likelier case.
    person_ids : array-like of shape (n_rows,), optional
        The person of each row. By default every row is another person.
    weights : array-like of shape (n_rows,), optional
        How many rows each stands for, as `censoring_weights` gives them. They are taken as known.

    Returns
    -------
    Estimate
        The value needs a case and a control, and the interval two persons of each kind.

    Examples
    --------
    >>> auroc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).value
    0.75
    """
    is_case, scores = labelled_scores(y, scores)
    persons = person_of_row(person_ids, len(is_case))
    if is_case.all() or not is_case.any():
        return Estimate()
    area, deviations = _placements(is_case, scores, row_weights(weights, len(scores)))
    estimate = symmetric_estimate(area, _variance(is_case, deviations, persons))
    lower, upper = np.clip([estimate.lower, estimate.upper], 0, 1).tolist()
    return replace(estimate, lower=lower, upper=upper)


def compare_auroc(
    y: ArrayLike, a: ArrayLike, b: ArrayLike, person_ids: ArrayLike | None = None, *, weights: ArrayLike | None = None
) -> Comparison:
    """DeLong's paired z test of two scores for the same rows, or Obuchowski's where persons repeat.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        1 for a case and 0 for a control.
    a, b : array-like of shape (n_rows,)
        The two scores, each higher for a likelier case.
    person_ids : array-like of shape (n_rows,), optional
        The person of each row. By default every row is another person.
    weights : array-like of shape (n_rows,), optional
        How many rows each stands for, as `censoring_weights` gives them. They are taken as known.

    Returns
    -------
    Comparison
        The AUROC of `a` less that of `b`.

    Examples
    --------
    >>> compare_auroc([0, 0, 1, 1], [1, 2, 3, 4], [1, 3, 2, 4]).difference
    0.25
    """
    is_case, a = labelled_scores(y, a, "a")
    b = numbers(b, "b", len(a))
    persons = person_of_row(person_ids, len(a))
    if is_case.all() or not is_case.any():
        return Comparison()
    weights = row_weights(weights, len(a))
    area_a, deviations_a = _placements(is_case, a, weights)
    area_b, deviations_b = _placements(is_case, b, weights)
    return compare_with_zero(area_a - area_b, _variance(is_case, deviations_a - deviations_b, persons))


def auprc(y: ArrayLike, scores: ArrayLike, *, weights: ArrayLike | None = None) -> Estimate:
    """The area under the precision-recall curve (the PRROC integral) with Boyd's logit interval.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        1 for a case and 0 for a control.
    scores : array-like of shape (n_rows,)
        Higher for a likelier case.
    weights : array-like of shape (n_rows,), optional
        How many rows each stands for, as `censoring_weights` gives them. They are taken as known.

    Returns
    -------
    Estimate
        The value needs a case and a control. An area of 1 has no interval.

    Examples
    --------
    >>> auprc([0, 0, 0, 1], [5, 5, 5, 5]).value
    0.25
    """
    is_case, scores = labelled_scores(y, scores)
    if is_case.all() or not is_case.any():
        return Estimate()
    weights = row_weights(weights, len(scores))
    _, cases, controls = _by_level(is_case, scores, weights)
    area = float(area_of_levels(cases, controls))
    n_effective = weights[is_case].sum() ** 2 / (weights[is_case] ** 2).sum()
    if area >= 1:
        return Estimate(1.0)
    error = math.sqrt(area * (1 - area) / n_effective)
    margin = Z_95 * error / (area * (1 - area))
    return Estimate(area, float(expit(logit(area) - margin)), float(expit(logit(area) + margin)), error)


def _by_level(is_case: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's place among the distinct scores, from the lowest, and the weight of cases and controls at each."""
    level = np.unique(scores, return_inverse=True)[1]
    return level, np.bincount(level, weights * is_case), np.bincount(level, weights * ~is_case)


def _placements(is_case: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The AUROC, and each row's pull on it: how far its share of rightly ordered pairs is from the AUROC."""
    level, cases, controls = _by_level(is_case, scores, weights)
    controls_below = (np.cumsum(controls) - controls / 2) / controls.sum()
    cases_above = 1 - (np.cumsum(cases) - cases / 2) / cases.sum()
    area = float((cases * controls_below).sum() / cases.sum())
    placements = np.where(is_case, controls_below[level], cases_above[level])
    share_of_its_side = weights / np.where(is_case, cases.sum(), controls.sum())
    return area, share_of_its_side * (placements - area)


def _variance(is_case: np.ndarray, deviations: np.ndarray, persons: np.ndarray) -> float:
    """Obuchowski's (1997) variance, which is DeLong's when each person has one row."""
    variance = 0.0
    totals = []
    n_persons = persons.max() + 1
    for side in (is_case, ~is_case):
        n = np.count_nonzero(np.bincount(persons[side]))
        if n < 2:
            return math.nan
        totals.append(np.bincount(persons[side], deviations[side], n_persons))
        variance += n / (n - 1) * (totals[-1] ** 2).sum()
    return max(0.0, variance + 2 * n_persons / (n_persons - 1) * (totals[0] * totals[1]).sum())
