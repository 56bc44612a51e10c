"""Decides which groups of one selection are more than chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ohdsi_rarefeat.stats.risk import RiskRatio

ERROR_RATE = 0.05
"""The chance that any group of a selection is confirmed although it has no association with the outcome."""


@dataclass(frozen=True)
class Evidence:
    """What is known of one group.

    Attributes
    ----------
    held_out : RiskRatio
        Its ratio among persons whom the selector did not see. Empty if there is none; it then still counts as a test.
    claimed_direction : int
        1 if the selector says that it raises the risk, -1 if it lowers it, and 0 if the selector does not say.
    is_flagged : bool or None
        The selector's own verdict from the training rows, at a family-wise error of 5%. None if it gives none.
    """

    held_out: RiskRatio
    claimed_direction: int = 0
    is_flagged: bool | None = None

    @property
    def direction(self) -> int:
        """That of the held-out ratio, or 0 if the selector claims the opposite."""
        direction = int(self.held_out.value > 1) - int(self.held_out.value < 1)
        return 0 if direction == -self.claimed_direction else direction

    @property
    def bears_out_the_flag(self) -> bool:
        """Whether the held-out persons pass a test that a group without an association passes half of the time."""
        if not self.is_flagged:
            return False
        if self.claimed_direction:
            return self.held_out.statistic * self.claimed_direction > 0
        return self.held_out.p_value <= 0.5


def confirmed_directions(groups: Sequence[Evidence]) -> list[int]:
    """For each group of one selection: 1 if it is confirmed to raise the risk, -1 to lower it, and otherwise 0.

    A group is confirmed by Holm's test of the held-out ratios. If the selector has flags of its own, that test gets
    half of `ERROR_RATE`. The other half goes to the flagged groups that the held-out persons bear out.

    >>> ratios = [RiskRatio(3.0, p_value=0.001), RiskRatio(4.0, p_value=0.03), RiskRatio()]
    >>> confirmed_directions([Evidence(ratio) for ratio in ratios])
    [1, 0, 0]
    """
    has_flags = any(group.is_flagged is not None for group in groups)
    level = ERROR_RATE / 2 if has_flags else ERROR_RATE
    adjusted = holm([group.held_out.p_value for group in groups])
    return [
        group.direction if p_value <= level or group.bears_out_the_flag else 0
        for group, p_value in zip(groups, adjusted, strict=True)
    ]


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjusted p values. NaN counts as a test that found nothing.

    >>> holm([0.01, 0.04, np.nan]).tolist()
    [0.03, 0.08, 1.0]
    """
    given = np.asarray(p_values, dtype=np.float64)
    given = np.where(np.isnan(given), 1.0, given)
    order = np.argsort(given)
    adjusted = np.empty_like(given)
    adjusted[order] = np.maximum.accumulate(given[order] * np.arange(len(given), 0, -1))
    return np.minimum(adjusted, 1)
