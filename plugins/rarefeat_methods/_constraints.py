"""The ranges that several methods allow a parameter."""

from numbers import Integral

from ohdsi_rarefeat.plugin.constraints import Interval


def at_least(lowest: int) -> Interval:
    """Whole numbers from `lowest` up."""
    return Interval(Integral, lowest, None, closed="left")


COUNT = at_least(1)
SEED = [at_least(0), None]
N_JOBS = [COUNT, Interval(Integral, None, -1, closed="right"), None]
