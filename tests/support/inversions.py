"""Tiny training sets with a small cell, and ways to work that cell out from what a model publishes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

K = 5
SMALL = range(1, K)
PERSONS, CASES = 600, 90


@dataclass(frozen=True)
class Cohort:
    """600 persons, of whom 90 are cases. Who they are, and so the secret, depends on the seed."""

    seed: int

    @property
    def y(self):
        return self.flag(CASES, 0)

    def flag(self, cases, non_cases):
        """1 for the first so many cases and non-cases, so a flag of more persons contains one of fewer."""
        rank = np.random.default_rng(self.seed).permutation(PERSONS)
        return 1.0 * ((rank < cases) | ((rank >= CASES) & (rank < CASES + non_cases)))


def cell_of_two_risks(with_flag, without_flag):
    """The cases and the persons with a flag, from the two log-odds of a saturated model and the cohort's totals."""
    inside, outside = expit(with_flag), expit(without_flag)
    persons = (CASES - PERSONS * outside) / (inside - outside)
    return persons * inside, persons


def share_right(guesses, truths):
    return np.mean(np.round(guesses) == np.asarray(truths))


def assert_only_the_plain_fit_inverts(invert, at_most=0.45):
    """`invert(cohort, truth, k)` fits a model with a cell of `truth` persons, and tries to read that number back.

    A blind guess among the small counts is right a quarter of the time.
    """
    assert share_right([invert(Cohort(truth), truth, 1) for truth in SMALL], SMALL) == 1
    truths = [*SMALL] * 8
    assert share_right([invert(Cohort(seed), truth, K) for seed, truth in enumerate(truths)], truths) <= at_most
