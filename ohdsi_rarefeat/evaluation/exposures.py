"""Compares the exposed validation persons with the others, in tables that may be shared.

A ratio, its interval and its p value can be solved for the counts behind them. So the strata are first collapsed into
one table, that table is blurred, and everything that leaves is computed from the blurred table alone.
"""

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.plugin.blurring import CellNoise
from ohdsi_rarefeat.plugin.training import training_data
from ohdsi_rarefeat.stats.ratio_table import RatioTable, noise_variance

EFFICIENCY_STEP = 0.05


class BlurredComparisons:
    """Makes the table of any exposure among some persons.

    Parameters
    ----------
    is_case : ndarray of bool of shape (n_persons,)
    min_cell_count : int
        The threshold k. With 1, nothing is blurred.
    weights : ndarray of shape (n_persons,), optional
        Under censoring, how many persons each stands for.
    """

    def __init__(self, is_case: np.ndarray, min_cell_count: int, weights: np.ndarray | None = None) -> None:
        self.weights = np.ones(len(is_case)) if weights is None else weights
        self.is_case = is_case
        self.min_cell_count = min_cell_count
        persons = training_data(sparse.csr_array((len(is_case), 0)), is_case.astype(np.float64), None, None, None)
        self._noise = CellNoise(persons, min_cell_count)

    def table(self, exposed: np.ndarray, strata: np.ndarray) -> RatioTable | None:
        """A table with the strata's Mantel-Haenszel ratio and weight, blurred.

        None if fewer than k persons are on one side, or if the strata all but decide who is exposed. Who among the
        exposed had the outcome plays no part in that, so the tables that are shown are not the extreme ones.
        """
        if min(exposed.sum(), (~exposed).sum()) < self.min_cell_count:
            return None
        n_persons = self.weights.sum()
        n_exposed = self.weights[exposed].sum()
        n_unexposed = n_persons - n_exposed
        weight, exposed_risk, unexposed_risk = _standardised(self.is_case, exposed, strata, self.weights)
        crude_weight = n_exposed * n_unexposed / n_persons
        # The share of the information that strata and weights leave. Its exact value would tell of their sizes.
        efficiency = round(weight / crude_weight / self._design_effect(exposed) / EFFICIENCY_STEP) * EFFICIENCY_STEP
        mean_risk = (n_exposed * exposed_risk + n_unexposed * unexposed_risk) / n_persons
        if not (efficiency and 0 < mean_risk < 1):
            return None

        in_cases, in_size, in_risk = self._shifts(exposed)
        size = float(np.clip(n_exposed + in_size, self.min_cell_count, n_persons - self.min_cell_count))
        smaller_side = min(size, n_persons - size)
        return RatioTable(
            n_exposed=efficiency * size,
            n_unexposed=efficiency * (n_persons - size),
            mean_risk=mean_risk + min(mean_risk, 1 - mean_risk) * in_risk / smaller_side,
            excess_cases=efficiency * crude_weight * (exposed_risk - unexposed_risk) + in_cases,
            noise_variance=noise_variance(self.min_cell_count),
        )

    def _design_effect(self, exposed: np.ndarray) -> float:
        """How much the weights raise the variance of the excess of cases. 1 without censoring."""
        pull = (exposed - np.average(exposed, weights=self.weights)) ** 2
        pull *= (self.is_case - np.average(self.is_case, weights=self.weights)) ** 2
        return float(np.average(self.weights, weights=self.weights * pull)) if pull.any() else 1.0

    def _shifts(self, exposed: np.ndarray) -> list[float]:
        """Three amounts of up to k / 2 persons. The same exposed persons get the same ones in every selection."""
        if self.min_cell_count == 1:
            return [0.0, 0.0, 0.0]
        # With k in the key, runs under two thresholds do not give two equations in one draw.
        key = self._noise.person_keys[exposed].sum() + 3 * self.min_cell_count
        return self._noise.added_cases(key + np.arange(3)).tolist()


def _standardised(
    is_case: np.ndarray, exposed: np.ndarray, strata: np.ndarray, row_weights: np.ndarray
) -> tuple[float, float, float]:
    """The sum of the strata's Mantel-Haenszel weights, and the exposed and the unexposed risk under those weights."""
    cells = np.bincount(4 * strata + 2 * exposed + is_case, row_weights, minlength=4 * (strata.max() + 1)).reshape(
        -1, 2, 2
    )
    cells = cells[cells.sum(axis=2).all(axis=1)]
    if not len(cells):
        return 0.0, 0.0, 0.0
    sizes = cells.sum(axis=2)
    weights = sizes.prod(axis=1) / sizes.sum(axis=1)
    unexposed_risk, exposed_risk = np.average(cells[:, :, 1] / sizes, axis=0, weights=weights)
    return float(weights.sum()), float(exposed_risk), float(unexposed_risk)
