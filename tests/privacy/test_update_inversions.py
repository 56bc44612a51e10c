"""A site's update to a network score can be solved for its lines' cases, but only for the blurred ones."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.fitting.network.update import PRECISION, PRECISION_EXPONENT, fit_update
from ohdsi_rarefeat.plugin.training import training_data
from tests.support.inversions import PERSONS, Cohort, K, assert_only_the_plain_fit_inverts

SIZE = 30


def update_of(cohort, k, *flags):
    X = sparse.csr_array(np.column_stack(flags), dtype=np.float32)
    hierarchy = Hierarchy.from_codes([f"code{at}" for at in range(len(flags))], "Local")
    return fit_update(training_data(X, cohort.y, None, hierarchy, None), np.zeros(PERSONS), k)


def solved_cases(update, *flags):
    """By dense algebra, for a recipient who even knows who has each line."""
    X = np.column_stack(flags)
    risk = expit(update.fit.intercept)
    centred = X - X.mean(axis=0)
    precision = PRECISION * (100 * X.mean(axis=0)) ** PRECISION_EXPONENT
    hessian = risk * (1 - risk) * centred.T @ centred + np.diag(precision)
    return hessian @ update.effects + risk * X.sum(axis=0)


def test_the_few_cases_of_a_line():
    def invert(cohort, truth, k):
        flag = cohort.flag(truth, SIZE - truth)
        return solved_cases(update_of(cohort, k, flag), flag)[0]

    assert_only_the_plain_fit_inverts(invert)


def test_the_few_cases_between_a_line_and_a_wider_one():
    def invert(cohort, truth, k):
        flags = cohort.flag(12, 30), cohort.flag(12 + truth, 40)
        inner, outer = solved_cases(update_of(cohort, k, *flags), *flags)
        return outer - inner

    assert_only_the_plain_fit_inverts(invert, at_most=0.6)


@pytest.mark.parametrize("n_persons", [K - 1, PERSONS - K + 1])
def test_a_line_that_few_persons_have_or_lack_is_not_named(n_persons):
    cohort = Cohort(0)
    update = update_of(cohort, K, cohort.flag(20, 50), np.arange(PERSONS) < n_persons)
    assert update.lines.nodes[update.chosen].tolist() == [0]
