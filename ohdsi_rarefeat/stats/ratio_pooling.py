"""Prepares sites' risk ratios for a meta-analysis, so that few cases do not bias it."""

import math
from collections.abc import Sequence

import numpy as np

from ohdsi_rarefeat.stats.estimates import Estimate
from ohdsi_rarefeat.stats.pooling import meta_analysis
from ohdsi_rarefeat.stats.ratio_table import RatioTable

_MOST_STEPS = 50
_TOLERANCE = 1e-4
_LOG_RATIO_BOUND = math.log(100)


def log_ratios_to_pool(sites: Sequence[RatioTable | Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """Each site's log ratio and standard error, as `meta_analysis` should be given them.

    A site's own log ratio does not exist without exposed cases, and its own standard error is smaller the more it
    happened to see. Pooling those overstates a rare group's ratio. So each table is linearised about the site's
    predicted true ratio, which is penalised quasi-likelihood. For a large site that changes next to nothing.

    Parameters
    ----------
    sites : sequence of RatioTable or Estimate
        An `Estimate` is a log ratio with its standard error, from a site that gave no table. It is kept as it is.

    Returns
    -------
    values, standard_errors : ndarray of shape (n_sites,)

    Examples
    --------
    >>> sites = [RatioTable(10, 990, 0.1, excess_cases) for excess_cases in (-1, 0, 0, 1)]  # 0, 1, 1 and 2 cases
    >>> round(math.exp(meta_analysis(*log_ratios_to_pool(sites)).pooled.value), 2)
    1.0
    """
    guesses = np.zeros(len(sites))
    for _ in range(_MOST_STEPS):
        values, variances = np.array([_linearised(*pair) for pair in zip(sites, guesses, strict=True)]).T
        step = np.clip(_predicted(values, variances), -_LOG_RATIO_BOUND, _LOG_RATIO_BOUND) - guesses
        if not (np.abs(step) > _TOLERANCE).any():
            break
        guesses += np.clip(step, -0.5, 0.5)
    return values, np.sqrt(variances)


def _linearised(site: RatioTable | Estimate, guess: float) -> tuple[float, float]:
    return site.linearised(guess) if isinstance(site, RatioTable) else (site.value, site.standard_error**2)


def _predicted(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each site's true value: its own, drawn towards the mean as far as the sites are alike."""
    found = meta_analysis(values, np.sqrt(variances))
    between = found.tau_squared if found.tau_squared > 0 else 0.0
    return found.pooled.value + (values - found.pooled.value) * between / (between + variances)
