"""The ranges that several methods allow a parameter."""

from numbers import Integral
from typing import TypeAlias

import numpy as np

from ohdsi_rarefeat.plugin.constraints import Interval


def at_least(lowest: int) -> Interval:
    """Whole numbers from `lowest` up."""
    return Interval(Integral, lowest, None, closed="left")


RandomState: TypeAlias = int | np.random.RandomState | None
"""A seed, in the forms that scikit-learn takes."""

COUNT = at_least(1)
SEED = [at_least(0), None]
N_JOBS = [COUNT, Interval(Integral, None, -1, closed="right"), None]
