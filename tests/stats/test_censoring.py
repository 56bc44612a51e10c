import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import CumIncidenceRight

import ohdsi_rarefeat as rf
from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.numerics import cox
from ohdsi_rarefeat.plugin.censoring import repeated_rows, weights_of
from tests.support.follow_up import followed

SEEDS = st.integers(0, 10**6)


def with_ties(seed):
    rng = np.random.default_rng(seed)
    return rf.TimeToEvent(rng.integers(1, 12, 80), rng.integers(3, size=80), horizon=7)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
@given(SEEDS)
def test_cumulative_incidence_equals_statsmodels_and_the_weighted_share_of_cases(seed):
    follow_up = with_ties(seed)
    expected = CumIncidenceRight(follow_up.time, follow_up.event.astype(int))
    assert stats.cumulative_incidence(follow_up, expected.times) == pytest.approx(expected.cinc[0])
    weights = stats.censoring_weights(follow_up)
    assert weights.sum() == pytest.approx(len(follow_up))
    assert weights[follow_up.y == 1].sum() / len(follow_up) == pytest.approx(stats.cumulative_incidence(follow_up)[0])


def test_censored_auroc_and_brier_score_equal_scikit_survival(oracle):
    expected = oracle("censoring")
    follow_up = rf.TimeToEvent(expected["time"], expected["event"], expected["horizon"])
    weights = stats.censoring_weights(follow_up)
    known = weights > 0
    arguments = (follow_up.y[known], logit(expected["risk"])[known])
    assert stats.auroc(*arguments, weights=weights[known]).value == pytest.approx(expected["auroc"])
    assert stats.calibration(*arguments, weights=weights[known]).brier == pytest.approx(expected["brier"])


def test_the_cox_model_equals_statsmodels(monkeypatch):
    monkeypatch.setattr(cox, "PRIOR_PRECISION", 1e-9)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    time = np.ceil(rng.exponential(5 * np.exp(-X @ [1, -0.5, 0])))
    is_event = rng.random(300) < 0.7
    expected = (X - X.mean(axis=0)) @ PHReg(time, X, is_event, ties="breslow").fit().params
    step = np.unique(time, return_inverse=True)[1]
    assert cox.proportional_hazards(X, step, is_event) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_whole_weights_measure_as_a_persons_repeated_rows_do(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(60) % 3 == 0
    a, b = (rng.integers(8, size=60) / 4 + y / 2 for _ in range(2))
    weights = rng.integers(1, 4, 60)
    rows = np.repeat(np.arange(60), weights)
    assert vars(stats.auroc(y, a, weights=weights)) == pytest.approx(vars(stats.auroc(y[rows], a[rows], rows)))
    assert vars(stats.compare_auroc(y, a, b, weights=weights)) == pytest.approx(
        vars(stats.compare_auroc(y[rows], a[rows], b[rows], rows))
    )
    assert stats.auprc(y, a, weights=weights).value == pytest.approx(stats.auprc(y[rows], a[rows]).value)
    weighted = stats.calibration(y, a, weights=weights)
    repeated = stats.calibration(y[rows], a[rows], rows)
    assert vars(weighted.slope) == pytest.approx(vars(repeated.slope))
    assert vars(weighted.intercept) == pytest.approx(vars(repeated.intercept))
    for measure in (stats.accuracy, stats.f1):
        assert measure(y, a, 1, weights=weights) == pytest.approx(measure(y[rows], a[rows], 1))
    assert stats.best_f1_threshold(y, a, weights=weights) == stats.best_f1_threshold(y[rows], a[rows])
    assert stats.mcnemar(a > 1, b > 1, weights=weights).difference == pytest.approx(
        stats.mcnemar(a[rows] > 1, b[rows] > 1, rows).difference
    )


@given(SEEDS)
def test_repeating_rows_keeps_each_sides_weight(seed):
    follow_up = with_ties(seed)
    weights = stats.censoring_weights(follow_up)
    is_case = follow_up.y == 1
    copies = np.bincount(repeated_rows(weights, is_case), minlength=len(weights))
    assert (np.abs(copies - weights) < 1).all()
    assert abs(copies[is_case].sum() - weights[is_case].sum()) <= 0.5 + 1e-9


@pytest.mark.parametrize("model", [rf.make_model("logistic"), rf.from_sklearn(LogisticRegression())()])
def test_a_method_for_plain_outcomes_predicts_the_true_risk(model):
    data = followed(20_000, seed=0)
    predicted = model.fit(data.X, data.follow_up, covariates=data.age).decision_function(data.X, data.age)
    assert expit(predicted).mean() == pytest.approx(data.risk.mean(), rel=0.05)
    assert np.polyfit(predicted, logit(data.risk), 1)[0] == pytest.approx(1, abs=0.1)
    known = ~np.isnan(data.follow_up.y)
    naive = model.fit(data.X[known], data.follow_up.y[known], covariates=data.age[known])
    assert naive.predict_proba(data.X, data.age)[:, 1].mean() > 1.1 * data.risk.mean()


def test_intervals_cover_the_uncensored_truth():
    everyone = followed(200_000, seed=0)
    true_auroc = stats.auroc(everyone.had_outcome, everyone.risk).value
    covered = []
    for seed in range(1, 101):
        data = followed(1500, seed)
        weights = weights_of(data.follow_up, data.X, data.age[:, None])
        known = weights > 0
        arguments = (data.follow_up.y[known], logit(data.risk)[known])
        auroc = stats.auroc(*arguments, weights=weights[known])
        fit = stats.calibration(*arguments, weights=weights[known])
        truths = ((auroc, true_auroc), (fit.slope, 1), (fit.intercept, 0))
        covered.append([each.lower < truth < each.upper for each, truth in truths])
    assert (np.mean(covered, axis=0) >= 0.9).all()


def test_a_horizon_that_hardly_anyone_reaches_is_not_estimable():
    with pytest.raises(NotEstimableError, match="Shorten the window"):
        stats.censoring_weights(rf.TimeToEvent([1, 2, 3], [1, 0, 0], horizon=10))


@pytest.mark.parametrize(
    ("time", "event", "horizon", "message"),
    [
        ([1, np.nan], [0, 1], 5, "missing or negative"),
        ([1, 2], [0, 3], 5, "Code each event"),
        ([1, 2], [0], 5, "one value for each row"),
        ([1, 2], [0, 1], 0, "above 0"),
        (["2020-01-01"], [0], 5, "days, not dates"),
    ],
)
def test_bad_follow_up_is_refused(time, event, horizon, message):
    with pytest.raises(InputError, match=message):
        rf.TimeToEvent(time, event, horizon)
