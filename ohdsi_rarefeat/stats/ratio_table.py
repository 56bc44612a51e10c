"""A stratified comparison of two risks as one two-by-two table, whose number of cases may be blurred."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln, ndtr, ndtri

from ohdsi_rarefeat.stats.risk import RiskRatio

_TAIL = 0.025
_NEGLIGIBLE = -746  # the exponential of anything lower is 0
_LOG_ODDS_BOUND = 30.0  # beyond any limit that counts of persons can give
_VARIANCE_OF_ROUNDING = 1 / 12


@dataclass(frozen=True)
class RatioTable:
    """A two-by-two table, given by its margins and by how far it is from no association.

    Attributes
    ----------
    n_exposed, n_unexposed : float
        The persons on each side.
    mean_risk : float
        The share of cases on both sides together.
    excess_cases : float
        The cases among the exposed, less `n_exposed * mean_risk`. It is 0 on average if there is no association.
    noise_variance : float
        The variance of any noise that was added to `excess_cases`.

    Examples
    --------
    >>> table = RatioTable(n_exposed=100, n_unexposed=900, mean_risk=0.11, excess_cases=9)
    >>> ratio = table.risk_ratio()
    >>> round(ratio.lower, 1), round(ratio.value, 1), round(ratio.upper, 1)
    (1.3, 2.0, 3.0)
    """

    n_exposed: float
    n_unexposed: float
    mean_risk: float
    excess_cases: float
    noise_variance: float = 0.0

    @classmethod
    def total(cls, tables: Sequence[RatioTable]) -> RatioTable:
        """Several tables as one, to test whether there is an association in any of them."""
        return cls(
            n_exposed=sum(table.n_exposed for table in tables),
            n_unexposed=sum(table.n_unexposed for table in tables),
            mean_risk=float(np.average([table.mean_risk for table in tables], weights=[t.weight for t in tables])),
            excess_cases=sum(table.excess_cases for table in tables),
            noise_variance=sum(table.noise_variance for table in tables),
        )

    @property
    def weight(self) -> float:
        """Mantel and Haenszel's."""
        return self.n_exposed * self.n_unexposed / (self.n_exposed + self.n_unexposed)

    @property
    def n_cases(self) -> float:
        return self.mean_risk * (self.n_exposed + self.n_unexposed)

    @property
    def expected_cases(self) -> float:
        """Among the exposed, if there is no association."""
        return self.mean_risk * self.n_exposed

    def risk_ratio(self) -> RiskRatio:
        """The ratio, with a conditional test and interval that allow for the noise and hold for few cases."""
        chance = _ExcessByChance(self)
        excess = float(np.clip(self.excess_cases, chance.values[0], chance.values[-1]))
        above = chance.tail(excess, side=1)
        below = chance.tail(excess, side=-1)
        value = self._ratio_at(self.excess_cases)
        is_finite = 0 < value < math.inf
        return RiskRatio(
            value=value,
            lower=min(value, self._ratio_at(chance.limit(excess, side=1))),
            upper=max(value, self._ratio_at(chance.limit(excess, side=-1))),
            standard_error=math.sqrt(self.linearised(math.log(value))[1]) if is_finite else math.nan,
            statistic=float(-ndtri(above) if above < below else ndtri(below)),
            p_value=min(1.0, 2 * min(above, below)),
        )

    def linearised(self, log_ratio: float) -> tuple[float, float]:
        """An estimate of the log ratio and its variance, by one step from a guess at the truth.

        The estimate is linear in the cases and the variance ignores them. So both exist for a table without exposed
        cases, and a table that has many by chance gets no more weight for it.
        """
        ratio = math.exp(log_ratio)
        unexposed_risk = self.n_cases / (self.n_exposed * ratio + self.n_unexposed)
        risks = np.array([ratio * unexposed_risk, unexposed_risk])
        cases = risks * [self.n_exposed, self.n_unexposed]
        slope = (1 / cases).sum()
        estimate = log_ratio + slope * (self.expected_cases + self.excess_cases - cases[0])
        variance = (np.maximum(1 - risks, 0) / cases).sum() + self.noise_variance * slope**2
        return float(estimate), float(variance)

    def _ratio_at(self, excess: float) -> float:
        exposed_risk = max(self.mean_risk + excess / self.n_exposed, 0.0)
        unexposed_risk = self.mean_risk - excess / self.n_unexposed
        return exposed_risk / unexposed_risk if unexposed_risk > 0 else math.inf


def noise_variance(min_cell_count: int) -> float:
    """Of the noise in a table that was blurred for this threshold: uniform, and k persons wide."""
    return min_cell_count**2 / 12 if min_cell_count > 1 else 0.0


class _ExcessByChance:
    """The distribution of a table's excess, given its margins and an odds ratio: Fisher's, plus normal noise."""

    def __init__(self, table: RatioTable) -> None:
        n_exposed = math.ceil(table.n_exposed)
        n_unexposed = math.ceil(table.n_unexposed)
        n_cases = min(math.ceil(round(table.n_cases, 6)), n_exposed + n_unexposed)
        cases = np.arange(max(0, n_cases - n_unexposed), min(n_exposed, n_cases) + 1)
        self.values = cases - n_cases * n_exposed / (n_exposed + n_unexposed)
        self._log_weights = _log_choose(n_exposed, cases) + _log_choose(n_unexposed, n_cases - cases)
        # Without noise, this much makes the test a mid-p test.
        self._noise = math.sqrt(max(table.noise_variance, _VARIANCE_OF_ROUNDING))

    def tail(self, excess: float, side: int) -> float:
        """The chance of this excess or one beyond it: above it for the side 1, below it for -1."""
        return float(self._chances(0.0) @ self._beyond(excess, side))

    def limit(self, excess: float, side: int) -> float:
        """The mean excess at the odds ratio for which that tail is 2.5%. Infinite if the tail is never so small."""
        beyond = self._beyond(excess, side)

        def gap(log_odds: float) -> float:
            return float(self._chances(log_odds) @ beyond) - _TAIL

        if gap(-side * _LOG_ODDS_BOUND) >= 0:
            return -side * math.inf
        return float(self._chances(brentq(gap, -_LOG_ODDS_BOUND, _LOG_ODDS_BOUND, xtol=1e-6)) @ self.values)

    def _chances(self, log_odds: float) -> np.ndarray:
        logs = self._log_weights + log_odds * self.values
        logs -= logs.max()
        # Most values are impossible in effect, and an exponential that underflows is very slow.
        weights = np.exp(logs, out=np.zeros_like(logs), where=logs > _NEGLIGIBLE)
        return weights / weights.sum()

    def _beyond(self, excess: float, side: int) -> np.ndarray:
        """For each value, the chance that the noise takes it beyond this excess."""
        return ndtr(side * (self.values - excess) / self._noise)


def _log_choose(n: int, chosen: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(chosen + 1) - gammaln(n - chosen + 1)
