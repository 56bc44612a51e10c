"""Ratios from one table, their pooling, and the rule that confirms groups."""

import math

import numpy as np
import pytest
from scipy.stats import hypergeom
from statsmodels.stats.multitest import multipletests

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.evaluation.exposures import BlurredComparisons
from ohdsi_rarefeat.stats.confirmation import Evidence, confirmed_directions, holm
from ohdsi_rarefeat.stats.ratio_pooling import log_ratios_to_pool
from ohdsi_rarefeat.stats.ratio_table import RatioTable


def population(random, n_persons=1000, share_exposed=0.03, ratio=1.0):
    """Age raises both the risk and the exposure."""
    bands = random.integers(0, 5, n_persons)
    exposed = random.random(n_persons) < share_exposed * (0.2 + 0.4 * bands)
    is_case = random.random(n_persons) < 0.1 * (0.4 + 0.3 * bands) * np.where(exposed, ratio, 1)
    return is_case, exposed, bands


def blurred_table(random, **settings):
    is_case, exposed, bands = population(random, **settings)
    return BlurredComparisons(is_case, 5).table(exposed, bands)


@pytest.mark.parametrize("share_exposed", [0.02, 0.4])
def test_without_blurring_the_table_has_the_stratified_ratio_and_nearly_its_interval(share_exposed):
    is_case, exposed, bands = population(np.random.default_rng(0), 20_000, share_exposed, ratio=2)
    found = BlurredComparisons(is_case, 1).table(exposed, bands).risk_ratio()
    expected = stats.risk_ratio(is_case, exposed, bands)
    assert found.value == pytest.approx(expected.value, rel=1e-9)
    assert (found.lower, found.upper) == pytest.approx((expected.lower, expected.upper), rel=0.015)
    assert found.standard_error == pytest.approx(expected.standard_error, rel=0.1)


def test_without_noise_the_test_is_close_to_fishers_mid_p():
    chance = hypergeom(1000, 50, 20)
    mid_p = 2 * (chance.sf(5) + chance.pmf(5) / 2)
    assert RatioTable(20, 980, 0.05, excess_cases=4).risk_ratio().p_value == pytest.approx(mid_p, rel=0.01)


@pytest.mark.parametrize(("share_exposed", "ratio"), [(0.008, 1), (0.03, 1), (0.03, 3), (0.4, 1.5)])
def test_blurred_intervals_cover_the_truth_and_agree_with_the_test(share_exposed, ratio):
    random = np.random.default_rng(1)
    tables = [blurred_table(random, share_exposed=share_exposed, ratio=ratio) for _ in range(300)]
    ratios = [table.risk_ratio() for table in tables if table]
    assert np.mean([each.lower <= ratio <= each.upper for each in ratios]) > 0.92
    assert all((each.p_value < 0.05) == (not each.lower <= 1 <= each.upper) for each in ratios)


def test_half_of_the_null_ratios_that_are_shown_lie_above_1():
    random = np.random.default_rng(2)
    tables = [blurred_table(random, share_exposed=0.015) for _ in range(400)]
    assert 0.42 < np.mean([table.risk_ratio().value > 1 for table in tables if table]) < 0.58


@pytest.mark.parametrize("ratio", [1, 2.5])
def test_small_sites_pool_without_bias_where_their_own_log_ratios_would_not(ratio):
    random = np.random.default_rng(3)
    pooled, naive = [], []
    for _ in range(20):
        tables = [table for _ in range(30) if (table := blurred_table(random, share_exposed=0.015, ratio=ratio))]
        pooled.append(stats.meta_analysis(*log_ratios_to_pool(tables)).pooled.value)
        own = [each for table in tables if (each := table.risk_ratio()).value > 0]
        naive.append(stats.meta_analysis(np.log([r.value for r in own]), [r.standard_error for r in own]).pooled.value)
    assert abs(np.mean(pooled) - math.log(ratio)) < 0.1 < np.mean(naive) - math.log(ratio)


def test_large_sites_pool_as_their_own_log_ratios_do():
    tables = [RatioTable(5000, 95_000, 0.1, excess) for excess in (100, 500, 1200)]
    own = [table.risk_ratio() for table in tables]
    values, errors = log_ratios_to_pool(tables)
    assert values == pytest.approx([math.log(each.value) for each in own], abs=1e-3)
    assert errors == pytest.approx([each.standard_error for each in own], rel=0.01)


def test_holm_matches_statsmodels():
    p_values = np.random.default_rng(4).random(30) ** 4
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("has_flags", [False, True])
def test_about_one_null_selection_in_twenty_confirms_a_group(has_flags):
    """The selector's own flags are wrong as often as they may be."""
    random = np.random.default_rng(5)
    n_wrong = 0
    for _ in range(4000):
        z = random.standard_normal(10)
        flags = [random.random() < 0.05, *[False] * 9] if has_flags else [None] * 10
        ratios = [stats.RiskRatio(math.exp(each), statistic=each, p_value=math.erfc(abs(each) / 2**0.5)) for each in z]
        claims = [int(bool(flag)) for flag in flags]
        n_wrong += any(confirmed_directions(list(map(Evidence, ratios, claims, flags))))
    assert 0.04 < n_wrong / 4000 < 0.06


def test_a_flag_counts_only_where_the_held_out_ratio_points_the_same_way():
    higher = stats.RiskRatio(1.5, statistic=0.8, p_value=0.42)
    far_lower = stats.RiskRatio(0.2, statistic=-6.0, p_value=1e-9)
    groups = [Evidence(ratio, 1, is_flagged=True) for ratio in (higher, far_lower, stats.RiskRatio())]
    assert confirmed_directions([*groups, Evidence(higher, 1, False), Evidence(far_lower, -1, False)]) == [
        1,
        0,
        0,
        0,
        -1,
    ]
