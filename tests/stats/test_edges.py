import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

scores = st.sampled_from([-np.inf, -800, -1, 0, 1e-9, 0.5, 2, 40, np.inf])


@given(st.lists(st.tuples(st.integers(0, 1), scores, scores, st.integers(0, 3)), max_size=7))
def test_tiny_samples_give_ordered_intervals_or_nan(rows):
    y, a, b, ids = np.array(rows, dtype=float).reshape(-1, 4).T
    fit = stats.calibration(y, a, ids)
    estimates = [stats.auroc(y, a, ids), stats.auprc(y, a), stats.risk_ratio(y, a > 0, ids), fit.intercept, fit.slope]
    for estimate in [*estimates, stats.meta_analysis(a, np.abs(b)).pooled, stats.cross_validated_mean(a, 2)]:
        assert not (estimate.lower > estimate.value or estimate.value > estimate.upper)
    tests = [stats.compare_auroc(y, a, b, ids), stats.mcnemar(a > 0, b > 0, ids), stats.paired_t_test(a, b)]
    for test in [*tests, stats.welch_t_test(a, b[1:])]:
        assert np.isnan(test.p_value) or 0 <= test.p_value <= 1


@pytest.mark.parametrize("y", [[], [0, 0], [1, 1]])
def test_one_class_gives_nan(y):
    x = np.arange(len(y))
    values = [stats.auroc(y, x).value, stats.auprc(y, x).value, stats.compare_auroc(y, x, x).p_value]
    assert np.isnan([*values, stats.calibration(y, x).intercept.value]).all()


@pytest.mark.parametrize("log_odds", [[-2, -1, 1, 2], [1, 1, 1, 1], [-1, 0, 0, 1]])
def test_separating_or_constant_scores_have_no_slope(log_odds):
    fit = stats.calibration([0, 0, 1, 1], log_odds)
    assert np.isnan(fit.slope.value)
    assert np.isfinite(fit.intercept.value)


def test_sites_without_an_estimate_are_left_out():
    result = stats.meta_analysis([0.5, np.nan, np.inf, 1], [0.1, 0.1, 0.1, 0])
    assert (result.n_sites, result.pooled.value) == (1, 0.5)
    assert result.pooled.upper == pytest.approx(0.696, abs=1e-3)
    assert np.isnan(result.tau_squared)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.auroc([0, 2], [1, 2]), "must be binary"),
        (lambda: stats.auroc([0, 1], [1, np.nan]), "holds NaN"),
        (lambda: stats.auroc([0, 1], [1, 2, 3]), "has 3 values"),
        (lambda: stats.auroc([0, 1], np.eye(2)), "one-dimensional"),
        (lambda: stats.auroc(["no", "yes"], [1, 2]), "must hold numbers"),
        (lambda: stats.auroc([0, 1], [1, 2], [1, None]), "missing values"),
        (lambda: stats.risk_ratio([0, 1], [0, 1], [1, np.nan]), "missing values"),
        (lambda: stats.risk_ratio_from_counts(-5, 10, 1, 10), "Masked counts"),
        (lambda: stats.net_benefit(-5, 1, 10, 0.1), "negative count"),
        (lambda: stats.net_benefit(1, 1, 10, -2), "as a risk"),
        (lambda: stats.mcnemar([0, 1], [1, 1], [7, 7], method="exact"), "one row per person"),
        (lambda: stats.mcnemar([0, 1], [1, 1], method="exakt"), "Did you mean 'exact'"),
        (lambda: stats.meta_analysis([1, 2], [1, -1]), "negative"),
        (lambda: stats.cross_validated_mean([1, 2], 1), "2 or more folds"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
