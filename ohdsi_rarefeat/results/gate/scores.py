"""Screens the validation rows' scores, before any evaluation sees them.

A measure of many distinct scores gives no count away. A model of a code or two has only a few scores, and then its
AUROC is a count of persons in disguise. Two such models may differ by one person.
"""

from dataclasses import replace

import numpy as np

from ohdsi_rarefeat.core.outcomes import Outcome
from ohdsi_rarefeat.plugin.fits import WITHHELD, AnalysisFit, FittedSplit

FEW_SCORES = 8


def screened(fitted: FittedSplit) -> FittedSplit:
    """The fits as evaluations may see them. Of an analysis that is withheld, only its status is left."""
    split = fitted.split
    k = split.min_cell_count
    outcome = split.outcome.take(split.validation)
    reason = f"Its measures would rest on fewer than {k} validation persons with or without the outcome."
    analyses = dict(fitted.analyses)
    for name, scores in fitted.scores.items():
        fit = analyses[name]
        if rests_on(outcome, scores) < k:
            analyses[name] = AnalysisFit(WITHHELD, [reason], fit.seconds, about=fit.about)
        elif has_few_values(scores):
            analyses[name] = replace(fit, scores=coarsened(outcome, scores, k))
    return replace(fitted, analyses=analyses)


def rests_on(outcome: Outcome, scores: np.ndarray) -> int:
    """The fewest persons that a measure of these scores describes. 0 without both outcomes."""
    if min(outcome.cells()) == 0:
        return 0
    values, counts = np.unique(scores, return_counts=True)
    if len(values) <= FEW_SCORES:
        return outcome.smallest_cell(*(scores == value for value in values))
    # Where nearly all rows have one score, the AUROC counts the rest.
    everyone = np.ones(len(scores), dtype=bool)
    return outcome.smallest_cell(everyone, scores != values[counts.argmax()])


def pair_rests_on(outcome: Outcome, first: np.ndarray, second: np.ndarray) -> int:
    """The same for a paired test, which also counts the persons on whom two analyses disagree."""
    if not (has_few_values(first) and has_few_values(second)):
        return outcome.smallest_cell()
    cell = np.unique(np.column_stack([first, second]), axis=0, return_inverse=True)[1].ravel()
    return outcome.smallest_cell(*(cell == each for each in range(cell.max() + 1)))


def coarsened(outcome: Outcome, scores: np.ndarray, min_cell_count: int) -> np.ndarray:
    """The scores, with a few rows moved to the next value so that each value's cases and non-cases are round numbers.

    >>> outcome = Outcome(np.ones(20), np.arange(20))
    >>> float(coarsened(outcome, np.repeat([1.0, 0.0], [7, 13]), 5).sum())
    5.0
    """
    moved = scores.copy()
    for side in (outcome.is_case, ~outcome.is_case):
        rows = np.flatnonzero(side)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        values, counts = np.unique(scores[rows], return_counts=True)
        moved[rows] = np.repeat(values[::-1], rounded_parts(counts[::-1], min_cell_count))
    return moved


def rounded_parts(counts: np.ndarray, min_cell_count: int) -> np.ndarray:
    """Counts with the same total, whose running sums are multiples of the threshold.

    If no count is small, none becomes small. Two lists that differ by a few persons then differ by 0 or by k.

    >>> rounded_parts(np.array([8, 6, 30]), 5).tolist()
    [10, 5, 29]
    """
    k = min_cell_count
    running = np.cumsum(counts)
    total = int(np.sum(counts))
    is_last = running == total
    rounded = (running + k // 2) // k * k
    if (total - rounded[~is_last] < k).any():
        rounded = running // k * k
    return np.diff(np.where(is_last, total, rounded), prepend=0)


def has_few_values(scores: np.ndarray) -> bool:
    return len(np.unique(scores)) <= FEW_SCORES
