"""Whether a cohort has enough cases to develop a model."""

import math

from ohdsi_rarefeat.stats.sample_size import persons_needed
from ohdsi_rarefeat.study.check_table import Finding

N_GROUPS = 10
"""The groups of codes that a small model has."""
R_SQUARED = 0.15
"""A cautious guess at the model's Nagelkerke R-squared, since nothing has been fitted yet."""


def sample_size(n_cases: int, n_persons: int, n_covariates: int, training_share: float) -> Finding:
    """It rests on the two counts alone, so give it only counts that the check's table shows.

    >>> sample_size(400, 2000, n_covariates=0, training_share=0.7).status
    'ok'
    """
    risk = n_cases / n_persons
    in_training = persons_needed(n_covariates + N_GROUPS, risk, R_SQUARED)
    needed = math.ceil(in_training * risk / training_share)
    is_enough = n_cases >= needed
    text = (
        f"{'Enough' if is_enough else 'Too few'} cases: a model of {N_GROUPS} groups and the covariates "
        f"({n_covariates + N_GROUPS} coefficients) needs about {needed:,}, with {training_share:.0%} in training\n"
        f"By the criteria of Riley and others (doi:10.1002/sim.7992), at a Nagelkerke R-squared of {R_SQUARED}"
    )
    if is_enough:
        return Finding("Sample size", "ok", text)
    remedy = "Expect overfitting and unstable groups. Widen the cohort, drop covariates, or pool several sites."
    return Finding("Sample size", "warning", text, remedy)
