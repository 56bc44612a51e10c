"""Bands of predicted risk, each with enough persons to be shared. Every curve is drawn from them."""

import numpy as np
import pandas as pd
from scipy.special import expit

from ohdsi_rarefeat.core.outcomes import smallest_cell
from ohdsi_rarefeat.core.tables import SMALLEST_CELL
from ohdsi_rarefeat.stats import net_benefit

LEAST_STEP = 0.025  # along the ROC curve, as the share of the cases plus the share of the others


def risk_strata(y: np.ndarray, scores: np.ndarray, persons: np.ndarray, k: int, cut: float | None) -> pd.DataFrame:
    """Each band holds `k` or more persons with a case and as many with another row, or else none of that kind.

    One band ends at `cut`, if given. A classifier's counts then tell nothing new about any band.
    """
    order = np.argsort(-scores, kind="stable")
    is_case, scores, persons = y[order] == 1, scores[order], persons[order]
    middle = 0 if cut is None else int((scores >= cut).sum())
    walk = np.cumsum(np.where(is_case, 1 / is_case.sum(), 1 / (~is_case).sum()))
    ladder = _Ladder(is_case, -scores, persons, walk, k)
    ends = np.array([*ladder.ends(0, middle), *ladder.ends(middle, len(scores))])
    starts, risk = np.append(0, ends[:-1]), expit(scores)
    cases = np.add.reduceat(is_case.astype(np.int64), starts)
    non_cases = ends - starts - cases
    threshold = np.append((risk[ends[:-1] - 1] + risk[ends[:-1]]) / 2, 0)
    cells = [
        smallest_cell(*(len(pd.unique(persons[a:b][is_case[a:b] == side])) for side in (True, False)))
        for a, b in zip(starts, ends, strict=True)
    ]
    return pd.DataFrame(
        {
            "stratum": np.arange(len(ends)) + 1,
            "threshold": threshold,
            "mean_risk": np.add.reduceat(risk, starts) / (ends - starts),
            "cases": cases,
            "non_cases": non_cases,
            "net_benefit": net_benefit(cases.cumsum(), non_cases.cumsum(), len(scores), threshold),
            SMALLEST_CELL: min(cells),  # the total would give one withheld band away
        }
    )


class _Ladder:
    """Over rows in order of falling score."""

    def __init__(self, is_case: np.ndarray, keys: np.ndarray, persons: np.ndarray, walk: np.ndarray, k: int) -> None:
        self.sides = (np.flatnonzero(is_case), np.flatnonzero(~is_case))
        self.keys, self.persons, self.walk, self.k = keys, persons, walk, k

    def ends(self, start: int, stop: int) -> list[int]:
        """Where the bands between two positions end. A remainder that is too small joins the band before it."""
        ends = [start]
        while (end := self._end_of_band(ends[-1])) <= stop:
            ends.append(end)
        return [*ends[1:-1], stop] if stop > start else []

    def _end_of_band(self, start: int) -> int:
        last = int(np.searchsorted(self.walk, self.walk[start - 1] * (start > 0) + LEAST_STEP))
        last = max(min(last, len(self.keys) - 1), *(self._kth_person(side, start) for side in self.sides))
        return (
            len(self.keys) + 1 if last >= len(self.keys) else int(np.searchsorted(self.keys, self.keys[last], "right"))
        )

    def _kth_person(self, side: np.ndarray, start: int) -> int:
        seen = set()
        for position in side[np.searchsorted(side, start) :]:
            seen.add(self.persons[position])
            if len(seen) == self.k:
                return int(position)
        return len(self.keys)
