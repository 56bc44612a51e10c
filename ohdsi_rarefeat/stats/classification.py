"""Measures and tests for yes-or-no predictions. A row is flagged when its score is at or above the threshold."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, chdtrc

from ohdsi_rarefeat.core.errors import InputError, suggest
from ohdsi_rarefeat.stats.estimates import Comparison
from ohdsi_rarefeat.stats.inputs import flags, labelled_scores, person_of_row, row_weights

MCNEMAR_METHODS = ("asymptotic", "corrected", "exact")


def accuracy(y: ArrayLike, scores: ArrayLike, threshold: float, *, weights: ArrayLike | None = None) -> float:
    """The share of rows classified rightly.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        1 for a case and 0 for a control.
    scores : array-like of shape (n_rows,)
        Higher for a likelier case.
    threshold : float
        A row is flagged if its score is at least this.
    weights : array-like of shape (n_rows,), optional
        How many rows each stands for, as `censoring_weights` gives them. They are taken as known.

    Returns
    -------
    float
        NaN without rows, or if the threshold is NaN.

    Examples
    --------
    >>> accuracy([0, 0, 1, 1], [1, 3, 2, 4], threshold=2)
    0.75
    """
    is_case, scores = labelled_scores(y, scores)
    if not len(scores) or math.isnan(threshold):
        return math.nan
    return float(np.average((scores >= threshold) == is_case, weights=row_weights(weights, len(scores))))


def f1(y: ArrayLike, scores: ArrayLike, threshold: float, *, weights: ArrayLike | None = None) -> float:
    """The harmonic mean of precision and recall.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        1 for a case and 0 for a control.
    scores : array-like of shape (n_rows,)
        Higher for a likelier case.
    threshold : float
        A row is flagged if its score is at least this.
    weights : array-like of shape (n_rows,), optional
        How many rows each stands for, as `censoring_weights` gives them. They are taken as known.

    Returns
    -------
    float
        NaN if no row is a case or flagged, or if the threshold is NaN.

    Examples
    --------
    >>> f1([0, 0, 1, 1], [1, 3, 2, 4], threshold=2)
    0.8
    """
    is_case, scores = labelled_scores(y, scores)
    flagged = scores >= threshold
    weights = row_weights(weights, len(scores))
    total = weights[is_case].sum() + weights[flagged].sum()
    if not total or math.isnan(threshold):
        return math.nan
    return float(2 * weights[flagged & is_case].sum() / total)


def best_f1_threshold(y: ArrayLike, scores: ArrayLike, *, weights: ArrayLike | None = None) -> float:
    """The threshold with the highest F1: midway between two scores, so that rounding moves no row across it.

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
    float
        The highest such threshold. NaN without a case.

    Examples
    --------
    >>> best_f1_threshold([0, 0, 1, 1], [1, 3, 2, 4])
    1.5
    """
    is_case, scores = labelled_scores(y, scores)
    if not is_case.any():
        return math.nan
    negated, level = np.unique(-scores, return_inverse=True)
    weights = row_weights(weights, len(scores))
    hits = np.cumsum(np.bincount(level, weights * is_case))
    flagged = np.cumsum(np.bincount(level, weights))
    best = int(np.argmax(hits / (flagged + hits[-1])))
    last_in = -float(negated[best])
    first_out = -float(negated[min(best + 1, len(negated) - 1)])
    middle = last_in / 2 + first_out / 2
    return middle if middle > first_out else last_in


def net_benefit(
    true_positives: ArrayLike, false_positives: ArrayLike, n: ArrayLike, threshold: ArrayLike
) -> np.ndarray | float:
    """True positives per row, less false ones weighted by the odds of the risk `threshold`. Arrays broadcast.

    Parameters
    ----------
    true_positives, false_positives : float or array-like
        The flagged cases and the flagged controls. NaN stands for a masked count.
    n : float or array-like
        All rows, flagged or not.
    threshold : float or array-like
        The risk, from 0 to 1, at which a row is flagged.

    Returns
    -------
    float or ndarray
        Of the broadcast shape. NaN where the threshold is 1 or `n` is 0.

    Examples
    --------
    >>> net_benefit(30, 20, 100, threshold=0.2)
    0.25
    """
    hits, alarms, n, risk = (np.asarray(x, dtype=np.float64) for x in (true_positives, false_positives, n, threshold))
    if ((risk < 0) | (risk > 1)).any():
        raise InputError("Net benefit takes the threshold as a risk. Give values from 0 to 1.")
    if ((hits < 0) | (alarms < 0) | (n < 0)).any():
        raise InputError("Net benefit got a negative count. Give NaN for a masked one.")
    with np.errstate(divide="ignore", invalid="ignore"):
        benefit = np.where((risk < 1) & (n > 0), (hits - alarms * risk / (1 - risk)) / n, np.nan)
    return benefit if benefit.ndim else float(benefit)


def mcnemar(
    correct_a: ArrayLike,
    correct_b: ArrayLike,
    person_ids: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    method: Literal["asymptotic", "corrected", "exact"] = "asymptotic",
) -> Comparison:
    """McNemar's test of two accuracies on the same rows, or Obuchowski's (1998) where persons repeat.

    The statistic is chi-squared on one degree of freedom, and the standard error is that under no difference.

    Parameters
    ----------
    correct_a, correct_b : array-like of shape (n_rows,)
        1 where each classifier is right and 0 where it is wrong.
    person_ids : array-like of shape (n_rows,), optional
        The person of each row. By default every row is another person.
    method : {"asymptotic", "corrected", "exact"}
        Chi-squared, the same with a continuity correction, or binomial. The last two need one row per person.
    weights : array-like of shape (n_rows,), optional
        How many rows each stands for, as `censoring_weights` gives them. They are taken as known.

    Returns
    -------
    Comparison
        The first accuracy less the second. The test is NaN if every person's rows favour neither.

    Examples
    --------
    >>> mcnemar([1, 1, 1, 1, 0], [0, 0, 0, 0, 0]).statistic
    4.0
    """
    a = flags(correct_a, "correct_a")
    b = flags(correct_b, "correct_b", len(a))
    lead = row_weights(weights, len(a)) * (a.astype(np.float64) - b)
    total = float(row_weights(weights, len(a)).sum())
    lead_of_person = np.bincount(person_of_row(person_ids, len(a)), lead)
    clustered = len(lead_of_person) < len(a)
    if method not in MCNEMAR_METHODS:
        raise InputError(f"McNemar's test has no method {method!r}. {suggest(str(method), MCNEMAR_METHODS)}")
    if (clustered or weights is not None) and method != "asymptotic":
        raise InputError(f"The {method} McNemar test needs one row per person, unweighted. Use method='asymptotic'.")
    net = float(lead_of_person.sum())
    spread = float((lead_of_person**2).sum())
    if spread == 0 or (clustered and len(lead_of_person) == 1):
        return Comparison(net / total if len(a) else math.nan)
    if clustered:
        spread *= len(lead_of_person) / (len(lead_of_person) - 1)
    statistic = max(abs(net) - (method == "corrected"), 0) ** 2 / spread
    p_value = 2 * bdtr((spread - abs(net)) / 2, int(spread), 0.5) if method == "exact" else chdtrc(1, statistic)
    return Comparison(net / total, math.sqrt(spread) / total, statistic, min(1.0, float(p_value)))
