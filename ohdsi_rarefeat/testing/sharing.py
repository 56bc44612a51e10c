"""Checks that a method which may be shared does not give away a small count."""

from typing import Any

import numpy as np
from sklearn.base import clone

from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.plugin import Model, Selector
from ohdsi_rarefeat.plugin.offers import Predicts
from ohdsi_rarefeat.testing.contract import given, require
from ohdsi_rarefeat.testing.samples import CODES

_THRESHOLD = 5
_COHORTS_PER_COUNT = 6


def check_sharing(method: Selector | Model) -> None:
    """Whatever formula would invert the scores, it can work only if each small count gives scores of its own."""
    if "min_cell_count" not in method.get_params() or not isinstance(method, Predicts):
        return
    shared = clone(method).set_params(min_cell_count=_THRESHOLD)
    counts = sorted([*range(1, _THRESHOLD)] * _COHORTS_PER_COUNT)
    with given("one flag with few cases", may_refuse=True):
        effects = np.array([_flag_effect(clone(shared), n_cases, seed) for seed, n_cases in enumerate(counts)])
        by_count = effects.reshape(-1, _COHORTS_PER_COUNT)
        within = by_count.var(axis=1).mean()
        between = by_count.mean(axis=1).var()
        require(
            between <= max(4 * within, 1e-12),
            f"its scores must not tell 1 to {_THRESHOLD - 1} cases apart when min_cell_count is {_THRESHOLD}. "
            "Blur the counts with `ohdsi_rarefeat.plugin.blurring`, or drop that parameter",
        )


def _flag_effect(method: Any, n_cases: int, seed: int) -> float:
    """What a flag adds to the log-odds, in a cohort of 90 cases where `n_cases` are among the 70 persons with it."""
    rank = np.random.default_rng(seed).permutation(300)
    flag = (rank >= 90 - n_cases) & (rank < 160 - n_cases)
    extras = {"hierarchy": Hierarchy.from_codes(CODES[:1], "ICD10")} if isinstance(method, Selector) else {}
    method.fit(presence(flag[:, None]), rank < 90, **extras)
    with_flag, without_flag = method.decision_function(presence([[1], [0]]))
    return float(with_flag - without_flag)
