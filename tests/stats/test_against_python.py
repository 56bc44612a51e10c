import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics

from ohdsi_rarefeat import stats

pytestmark = pytest.mark.filterwarnings("error")

tied_rows = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5)), max_size=30).map(
    lambda rows: np.array([(0, 2), (1, 3), *rows]).T
)


@given(tied_rows)
def test_measures_match_scikit_learn(rows):
    y, scores = rows
    assert stats.auroc(y, scores).value == pytest.approx(metrics.roc_auc_score(y, scores))
    assert stats.accuracy(y, scores, 3) == pytest.approx(metrics.accuracy_score(y, scores >= 3))
    assert stats.f1(y, scores, 3) == pytest.approx(metrics.f1_score(y, scores >= 3))


@given(tied_rows)
def test_no_threshold_beats_the_best(rows):
    y, scores = rows
    assert stats.f1(y, scores, stats.best_f1_threshold(y, scores)) == max(stats.f1(y, scores, t) for t in range(7))


def test_t_tests_match_scipy():
    a, b = np.random.default_rng(0).normal([[0], [1]], [[1], [3]], (2, 12))
    for got, want in [
        (stats.paired_t_test(a, b), scipy.stats.ttest_rel(a, b)),
        (stats.welch_t_test(a[:7], b), scipy.stats.ttest_ind(a[:7], b, equal_var=False)),
    ]:
        assert (got.statistic, got.p_value) == pytest.approx((want.statistic, want.pvalue))


@pytest.mark.parametrize("rows_per_person", [1, 4])
def test_calibration_matches_statsmodels(rows_per_person):
    rng = np.random.default_rng(0)
    persons = np.arange(800) // rows_per_person
    log_odds = rng.normal(-2, 2, 800)
    y = (rng.random(800) < expit(0.6 * log_odds + rng.normal(size=800)[persons])).astype(float)
    got = stats.calibration(y, log_odds, persons)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": persons}} if rows_per_person > 1 else {}
    large = sm.GLM(y, np.ones(800), sm.families.Binomial(), offset=log_odds).fit(**options)
    line = sm.GLM(y, sm.add_constant(log_odds), sm.families.Binomial()).fit(**options)
    for estimate, fit in [(got.intercept, large), (got.slope, line)]:
        assert estimate.value == pytest.approx(fit.params[-1])
        assert estimate.standard_error == pytest.approx(fit.bse[-1], rel=1e-3)  # its cluster factor counts rows too
    assert got.brier == pytest.approx(metrics.brier_score_loss(y, expit(log_odds)))


def test_risk_ratio_from_rows_matches_statsmodels():
    rng = np.random.default_rng(0)
    band = rng.integers(3, size=600)
    exposed = rng.random(600) < 0.2 + 0.2 * band
    y = rng.random(600) < 0.1 + 0.1 * band + 0.1 * exposed
    tables = [[[(y == k)[(band == s) & (exposed == e)].sum() for k in (1, 0)] for e in (1, 0)] for s in range(3)]
    ratio = stats.risk_ratio(y, exposed, np.array(["50-59", "60-69", "70+"])[band])
    assert ratio.value == pytest.approx(sm.stats.StratifiedTable(tables).riskratio_pooled)
    crude = sm.stats.Table2x2(np.sum(tables, axis=0))
    assert stats.risk_ratio(y, exposed).standard_error == pytest.approx(crude.log_riskratio_se)


def test_corrected_interval_by_hand():
    values = np.array([0.70, 0.75, 0.72, 0.80, 0.68, 0.77])
    error = np.sqrt((1 / 6 + 1 / 2) * values.var(ddof=1))
    got = stats.cross_validated_mean([*values, np.nan], n_folds=3)
    assert (got.lower, got.upper) == pytest.approx(scipy.stats.t.interval(0.95, 5, values.mean(), error))
    test = stats.compare_cross_validated(values, np.full(6, 0.7), n_folds=3)
    assert test.p_value == pytest.approx(2 * scipy.stats.t.sf((values.mean() - 0.7) / error, 5))


def test_net_benefit_of_treating_all_is_zero_at_the_prevalence():
    benefit = stats.net_benefit(10, 90, 100, [0, 0.1, 0.5, 1])
    np.testing.assert_allclose(benefit, [0.1, 0, -0.8, np.nan], atol=1e-12)
