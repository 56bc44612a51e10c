"""How many persons it takes to develop a model of a binary outcome."""

import math

SHRINKAGE = 0.9
OPTIMISM = 0.05
MARGIN = 0.05


def persons_needed(n_parameters: int, risk: float, r_squared: float) -> int:
    """The smallest training set that meets the three criteria of Riley and others (doi:10.1002/sim.7992).

    They are an expected shrinkage of 10% at most, an optimism of 0.05 at most in Nagelkerke's R-squared, and an overall
    risk that is known to within 0.05.

    Parameters
    ----------
    n_parameters : int
        The predictors' coefficients.
    risk : float
        The share of persons with the outcome, strictly between 0 and 1.
    r_squared : float
        The Nagelkerke R-squared that the model is expected to reach, strictly between 0 and 1.

    Returns
    -------
    int

    Examples
    --------
    >>> persons_needed(10, risk=0.2, r_squared=0.15)
    898
    """
    largest_cox_snell = 1 - (risk**risk * (1 - risk) ** (1 - risk)) ** 2
    cox_snell = r_squared * largest_cox_snell
    shrinkages = (SHRINKAGE, r_squared / (r_squared + OPTIMISM))
    against_overfitting = [n_parameters / ((each - 1) * math.log(1 - cox_snell / each)) for each in shrinkages]
    for_the_overall_risk = (1.96 / MARGIN) ** 2 * risk * (1 - risk)
    return math.ceil(max(*against_overfitting, for_the_overall_risk))
