import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError


def sample(n_rows=800, n_columns=6, spread=1.0):
    rng = np.random.default_rng(0)
    X, covariates = 1.0 * (rng.random((n_rows, n_columns)) < 0.2), rng.normal(60, 10, (n_rows, 2))
    effects = rng.normal(0, spread, n_columns)
    return X, rng.random(n_rows) < expit((X - 0.2) @ effects + (covariates[:, 0] - 70) / 10), covariates


@pytest.mark.parametrize(("penalty", "n_columns"), [("none", 6), ("auto", 0)])
def test_unpenalised_fit_is_statsmodels(penalty, n_columns):
    X, y, covariates = sample(n_columns=n_columns)
    model = rf.make_model("logistic", penalty=penalty).fit(sparse.csr_array(X), y, covariates=covariates)
    expected = sm.Logit(y * 1.0, sm.add_constant(np.hstack([X, covariates]))).fit(disp=False).params
    np.testing.assert_allclose([model.intercept_, *model.coef_], expected, atol=1e-6)


def test_a_given_prior_is_scikit_learns_ridge():
    X, y, _ = sample()
    expected = LogisticRegression(C=0.3**2, tol=1e-10).fit(X, y).decision_function(X)
    np.testing.assert_allclose(
        rf.make_model("logistic", prior_scale=0.3).fit(X, y).decision_function(X), expected, atol=1e-5
    )


def test_the_estimated_prior_shrinks_noise_more_than_signal():
    def kept(spread):
        X, y, covariates = sample(n_columns=40, spread=spread)
        fits = [rf.make_model("logistic", penalty=p).fit(X, y, covariates=covariates) for p in ("ridge", "none")]
        return np.linalg.norm(fits[0].coef_[:40]) / np.linalg.norm(fits[1].coef_[:40])

    assert kept(0) + 0.1 < kept(1) < 1


@pytest.mark.parametrize(("n_columns", "penalty"), [(1, "ridge"), (50, "ridge"), (400, "lasso")])
def test_the_penalty_follows_the_number_of_features(n_columns, penalty):
    X, y, covariates = sample(n_columns=n_columns, spread=0.2)
    model = rf.make_model("logistic").fit(X, y, covariates=covariates)
    assert model.penalty_ == penalty and (model.coef_ == 0).any() == (penalty == "lasso")
    assert model.predict_proba(X, covariates)[:, 1].mean() == pytest.approx(y.mean(), abs=1e-4)


def test_a_rare_code_seen_only_in_cases_gets_a_moderate_effect():
    X, y, _ = sample()
    X[:, 0] = 0
    X[np.flatnonzero(y)[:5], 0] = 1
    assert 0.5 < rf.make_model("logistic").fit(X, y).coef_[0] < 3
    assert "separate" in rf.make_model("logistic", penalty="none").fit(X, y).notes_[-1]


def test_too_wide_for_a_dense_solver_is_refused():
    with pytest.raises(InputError, match="penalty='lasso'"):
        rf.make_model("logistic", penalty="ridge").fit(sparse.eye_array(10, 6000), np.arange(10) % 2)
