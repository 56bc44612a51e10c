"""Each inversion of the table `shap` works on plain summaries, and fails on protected ones."""

import numpy as np
import pytest

from ohdsi_rarefeat.core.tables import SMALLEST_CELL
from ohdsi_rarefeat.results.shap_summary import COLUMNS, shap_summary
from tests.support.inversions import SMALL, K, share_right

ROWS = 400


def summary(values, present, k, persons=None):
    persons = np.arange(len(values)) if persons is None else persons
    return shap_summary(values[:, None], present[:, None], persons, k).iloc[0]


def ranks(seed):
    return np.random.default_rng(seed).permutation(ROWS)


def share_by_mean_absolute(row):
    return (row.mean_absolute - abs(row.mean_absent)) / (abs(row.mean_present) - abs(row.mean_absent))


def share_by_ratio(row):
    return row.mean_absent / (row.mean_absent - row.mean_present)


@pytest.mark.parametrize("share", [share_by_mean_absolute, share_by_ratio])
@pytest.mark.parametrize("rows_each", [1, 3])
def test_a_codes_count_is_no_finer_than_its_rounding(share, rows_each):
    persons = np.repeat(np.arange(ROWS), rows_each)

    def counts(k):
        flags = [(ranks(n) < n)[persons] for n in range(10, 15)]
        return [ROWS * share(summary(0.7 * (flag - flag.mean()), flag, k, persons)) for flag in flags]

    assert counts(1) == pytest.approx(range(10, 15))
    assert np.ptp(counts(K)) < 1e-9


@pytest.mark.parametrize("overlaps", [SMALL, range(10, 14)], ids=["small", "larger"])
def test_the_overlap_with_a_second_term(overlaps):
    truths = [*overlaps] * 10

    def invert(seed, overlap, k):
        rank = ranks(seed)
        row = summary(np.select([rank < overlap, rank < 30], [2.0, 1.0], 0), rank < 30, k)
        return 30 * (row.mean_present - row.mean_absent - 1), 30 * (1 - np.sqrt(1 - 4 * row.sd_present**2)) / 2

    for k, is_expected in ((1, lambda share: share == 1), (K, lambda share: share < 0.4)):
        for guesses in zip(*(invert(seed, truth, k) for seed, truth in enumerate(truths)), strict=True):
            assert is_expected(share_right(guesses, truths))


def test_a_small_side_is_withheld_by_its_persons_and_an_empty_one_is_not():
    persons = np.repeat(np.arange(100), 4)
    present = persons[:, None] < [4, 96, 5, 0]
    found = shap_summary(np.random.default_rng(0).normal(size=present.shape), present, persons, K)
    assert found[SMALLEST_CELL].tolist() == [4, 4, 5, 100]
    assert found[COLUMNS].notna().sum(axis=1).tolist() == [0, 0, 5, 3]


def test_protected_summaries_stay_close_to_the_plain_ones():
    rng = np.random.default_rng(0)
    present = rng.random(5000) < 0.2
    values = (present - present.mean()) * rng.normal(1, 0.3, 5000)
    inside, outside = values[present], values[~present]
    plain = [np.abs(values).mean(), inside.mean(), inside.std(), outside.mean(), outside.std()]
    assert summary(values, present, 1)[COLUMNS].tolist() == pytest.approx(plain)
    assert summary(values, present, K)[COLUMNS].tolist() == pytest.approx(plain, rel=0.05)
