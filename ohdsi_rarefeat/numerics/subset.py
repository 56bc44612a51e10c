"""Column subset selection: the few columns whose least-squares fit explains the most variance of all columns."""

from dataclasses import dataclass

import numpy as np

from ohdsi_rarefeat.numerics.gram import Gram

COLLINEAR = 1e-7  # a candidate with less than this share of its variance left adds nothing
BLOCK_ENTRIES = 2**25  # how many covariances are held at once


@dataclass(frozen=True)
class Candidates:
    """All that the search needs to know. With G the covariance matrix and W the columns' weights:"""

    covariance: np.ndarray
    """G among the candidates."""
    reach: np.ndarray
    """G W G among the candidates. Alone, candidate c explains `reach[c, c] / covariance[c, c]`."""

    @classmethod
    def of(cls, gram: Gram, columns: np.ndarray, weights: np.ndarray) -> "Candidates":
        """Summarise how `columns` bear on every column."""
        covariance, reach = np.empty((2, len(columns), len(columns)))
        size = max(1, BLOCK_ENTRIES // len(weights))
        blocks = [slice(start, start + size) for start in range(0, len(columns), size)]
        for i, block in enumerate(blocks):
            rows = gram.rows(columns[block])
            covariance[block] = rows[:, columns]
            rows *= np.sqrt(weights)
            reach[block, block] = rows @ rows.T
            for earlier in blocks[:i]:
                reach[block, earlier] = rows @ (gram.rows(columns[earlier]) * np.sqrt(weights)).T
                reach[earlier, block] = reach[block, earlier].T
        return cls(covariance, reach)

    def take(self, which: np.ndarray) -> "Candidates":
        return Candidates(self.covariance[np.ix_(which, which)], self.reach[np.ix_(which, which)])


def forward(candidates: Candidates, k: int, first: np.ndarray | None = None) -> np.ndarray:
    """Up to `k` candidates, each the one that adds most to those before it; fewer if no other adds anything.

    Those of `first` that add anything come before all others.
    """
    unexplained, reach = candidates.covariance.diagonal().copy(), candidates.reach.diagonal().copy()
    floor = COLLINEAR * unexplained
    # Each pick adds a unit direction. These hold the directions' products with the candidates, and with each other.
    loadings, reaches, among = np.zeros((k, len(unexplained))), np.zeros((k, len(unexplained))), np.zeros((k, k))
    chosen: list[int] = []
    while (t := len(chosen)) < k and (usable := unexplained > floor).any():
        if first is not None and usable[first].any():
            usable &= np.isin(np.arange(len(unexplained)), first)
        best = first_best(np.where(usable, reach / np.maximum(unexplained, floor), -np.inf))
        norm = np.sqrt(unexplained[best])
        past = loadings[:t, best]
        loadings[t] = (candidates.covariance[best] - past @ loadings[:t]) / norm
        reaches[t] = (candidates.reach[best] - past @ reaches[:t]) / norm
        among[t, :t] = among[:t, t] = (reaches[:t, best] - among[:t, :t] @ past) / norm
        among[t, t] = reach[best] / unexplained[best]
        reach -= loadings[t] * (2 * (reaches[t] - among[t, :t] @ loadings[:t]) - loadings[t] * among[t, t])
        unexplained -= loadings[t] ** 2
        chosen.append(best)
    return np.array(chosen, dtype=np.int64)


def swap(candidates: Candidates, chosen: np.ndarray, max_swaps: int) -> np.ndarray:
    """Trade one chosen candidate for another while that explains more. Returns them in `forward`'s order."""
    chosen = chosen.copy()
    for _ in range(max_swaps):
        gains = _swap_gains(candidates, chosen)
        out, into = divmod(first_best(gains.ravel()), gains.shape[1])
        if gains[out, into] <= 1e-6:
            break
        chosen[out] = into
    chosen.sort()
    return chosen[forward(candidates.take(chosen), len(chosen))]


def _swap_gains(candidates: Candidates, chosen: np.ndarray) -> np.ndarray:
    """Chosen by candidates: what a trade gains, as a share of the variance now explained."""
    covariance, reach = candidates.covariance[chosen], candidates.reach[chosen]
    precision = np.linalg.inv(covariance[:, chosen])
    pivots = precision.diagonal()[:, None]
    slopes = precision @ covariance
    missed = reach - reach[:, chosen] @ slopes
    # The reach of the part of each chosen column that the other chosen ones do not explain.
    own = (precision @ reach[:, chosen] * precision).sum(axis=1, keepdims=True) / pivots**2
    unexplained = candidates.covariance.diagonal() - (covariance * slopes).sum(axis=0)
    new_reach = candidates.reach.diagonal() - (slopes * (reach + missed)).sum(axis=0)
    new_reach = new_reach + slopes * (2 * (precision @ missed) / pivots + slopes * own)
    floor = COLLINEAR * candidates.covariance.diagonal()
    gains = new_reach / np.maximum(unexplained + slopes**2 / pivots, floor) - own * pivots
    return np.where(unexplained > floor, gains / (precision * reach[:, chosen]).sum(), -np.inf)


def first_best(values: np.ndarray) -> int:
    """The index of the first value that equals the maximum to within rounding error."""
    best = values.max()
    return int(np.argmax(values >= best - 1e-9 * abs(best)))
