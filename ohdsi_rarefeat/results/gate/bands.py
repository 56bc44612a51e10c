"""Bands of predicted risk, each with enough persons to be shared. Every curve is drawn from them."""

import numpy as np
import pandas as pd
from scipy.special import expit

from ohdsi_rarefeat.core.outcomes import Outcome
from ohdsi_rarefeat.core.tables import SMALLEST_CELL
from ohdsi_rarefeat.results.gate.counts import significant
from ohdsi_rarefeat.results.gate.scores import rounded_parts
from ohdsi_rarefeat.stats import net_benefit

LEAST_STEP = 0.025
"""How far a band moves along the ROC curve: its share of the cases plus its share of the non-cases."""
RISK_DIGITS = 2
"""More would show in what proportion a band mixes two known scores."""


def risk_bands(outcome: Outcome, scores: np.ndarray, min_cell_count: int) -> pd.DataFrame:
    """The rows of the table `risk_strata`, from the highest risks down.

    Each band holds at least k persons with a case and k with a non-case, or else none of that kind. Its counts are
    rounded, so that the bands of two similar analyses do not give away the few persons by whom they differ.
    """
    order = np.argsort(-scores, kind="stable")
    outcome = outcome.take(order)
    risk = expit(scores[order])
    ends = _band_ends(outcome, scores[order], min_cell_count)
    starts = np.append(0, ends[:-1])
    weights = np.ones(len(outcome)) if outcome.weights is None else outcome.weights
    cases = _shared_counts(outcome, np.add.reduceat(weights * outcome.is_case, starts), min_cell_count)
    non_cases = _shared_counts(outcome, np.add.reduceat(weights * ~outcome.is_case, starts), min_cell_count)
    mean_risk = np.add.reduceat(weights * risk, starts) / np.add.reduceat(weights, starts)
    between_bands = (risk[ends[:-1] - 1] + risk[ends[:-1]]) / 2
    # Rounding must not bring a threshold to 1, where the net benefit has no value.
    threshold = np.append(np.minimum(significant(between_bands, RISK_DIGITS), 0.99), 0)
    return pd.DataFrame(
        {
            "stratum": np.arange(len(ends)) + 1,
            "threshold": threshold,
            "mean_risk": significant(mean_risk, RISK_DIGITS),
            "cases": cases,
            "non_cases": non_cases,
            "net_benefit": net_benefit(cases.cumsum(), non_cases.cumsum(), cases.sum() + non_cases.sum(), threshold),
            # One value for all bands, since the total would give a single withheld band away.
            SMALLEST_CELL: outcome.smallest_cell(*map(np.arange, starts, ends)),
        }
    )


def _shared_counts(outcome: Outcome, weights: np.ndarray, k: int) -> np.ndarray:
    """Under censoring these are the estimated numbers had everyone been followed, and their total is rounded too."""
    running = np.round(np.cumsum(weights)).astype(np.int64)
    if outcome.weights is None:
        return rounded_parts(np.diff(running, prepend=0), k)
    return np.diff((running + k // 2) // k * k, prepend=0)


def _band_ends(outcome: Outcome, falling_scores: np.ndarray, k: int) -> np.ndarray:
    """The position after each band's last row. A remainder that is too small joins the band before it."""
    n_rows = len(outcome)
    is_case = outcome.is_case
    sides = (np.flatnonzero(is_case), np.flatnonzero(~is_case))
    progress = np.append(0, np.cumsum(np.where(is_case, 1 / len(sides[0]), 1 / len(sides[1]))))
    rising = -falling_scores
    ends = [0]
    while True:
        start = ends[-1]
        far_enough = min(int(np.searchsorted(progress, progress[start] + LEAST_STEP)), n_rows) - 1
        last = max(far_enough, *(_kth_person(outcome, side[np.searchsorted(side, start) :], k) for side in sides))
        if last >= n_rows:
            return np.array([*ends[1:-1], n_rows])
        # Rows of one score stay together.
        ends.append(int(np.searchsorted(rising, rising[last], "right")))


def _kth_person(outcome: Outcome, rows: np.ndarray, k: int) -> int:
    """The row at which `rows` reaches k persons. Past the last row if it never does."""
    seen = set()
    for row in rows:
        seen.add(outcome.persons[row])
        if len(seen) == k:
            return int(row)
    return len(outcome)
