import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks.planted import planted
from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.matrices import group_matrix
from ohdsi_rarefeat.numerics.lasso import LassoPath, LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import cross_validate
from ohdsi_rarefeat.numerics.linkage import cooccurrence_forest

TIGHT = 1e-18


def random_problem(seed, n_rows=300, n_columns=40):
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.uniform(0, 0.15, n_columns), (n_rows, n_columns)) * rng.choice([1, 1, 0.25, -8], n_columns)
    covariates = rng.normal(size=(n_rows, 2))
    y = rng.random(n_rows) < expit(covariates[:, 0] + 2 * (X[:, :5] != 0).sum(axis=1) - 2)
    y[:2] = True, False
    return X, y * 1.0, covariates, rng.uniform(0.3, 3, n_columns)


def solved(problem, fraction, **options):
    path = LassoPath(problem, tolerance=TIGHT, **options)
    return path.descend(fraction * path.max_strength)


@pytest.mark.parametrize("number", range(3))
def test_path_is_glmnets(oracle, number):
    case = oracle("lasso")["cases"][number]
    given = case["input"]
    X, y = group_matrix(given["binary_columns"], given["n_rows"]), np.array(given["y"])
    covariates = np.array(given["dense_columns"]).reshape(-1, len(y)).T
    nodes = group_matrix(given.get("node_leaves") or [[j] for j in range(X.shape[1])], X.shape[1])
    weights = np.array(given["penalty_factor"][covariates.shape[1] :])
    path = LassoPath(LassoProblem(X @ nodes, y, covariates, weights), tolerance=TIGHT)
    assert path.max_strength == pytest.approx(case["lambda_max_glmnet"] * case["penalty_rescale"], rel=1e-7)
    for point in case["path"]:
        fit = path.descend(point["lambda_for_raw_factors"]).fit()
        loss = log_loss(y, expit(fit.log_odds(X @ nodes, covariates)))
        assert fit.converged
        assert loss + path.strength * weights @ np.abs(fit.coef) == pytest.approx(point["objective"], abs=1e-9)
        np.testing.assert_allclose(nodes @ fit.coef, point.get("beta") or point["coef"], atol=1e-5)
        np.testing.assert_allclose(fit.covariate_coef, point.get("dense_coef", []), atol=1e-5)
        assert fit.intercept == pytest.approx(point["intercept"], abs=1e-5)
    assert np.count_nonzero(fit.coef) > 10


@given(st.integers(0, 10**6), st.sampled_from([0.9, 0.3, 0.02]), st.sampled_from([60, 300]))
def test_optimality_conditions_hold_after_one_long_step(seed, fraction, n_rows):
    X, y, covariates, weights = random_problem(seed, n_rows)
    path = solved(LassoProblem(X, y, covariates, weights), fraction)
    fit = path.fit()
    residual = (y - expit(fit.log_odds(X, covariates))) / len(y)
    gradient, bound, active = X.T @ residual, path.strength * weights, fit.coef != 0
    assert fit.converged and active.any()
    np.testing.assert_allclose(gradient[active], (bound * np.sign(fit.coef))[active], atol=1e-7)
    assert (np.abs(gradient) <= bound + 1e-7).all()
    np.testing.assert_allclose([residual.sum(), *(residual @ covariates)], 0, atol=1e-7)


def test_scaling_all_weights_gives_the_same_path():
    X, y, covariates, weights = random_problem(1)
    weights[0] = 0
    one, other = (solved(LassoProblem(X, y, covariates, weights * factor), 0.2) for factor in (1, 100))
    assert one.max_strength == pytest.approx(100 * other.max_strength)
    np.testing.assert_allclose(one.fit().coef, other.fit().coef, atol=1e-7)


def test_constant_collinear_and_badly_scaled_covariates_change_nothing():
    X, y, covariates, weights = random_problem(2)
    padded = np.column_stack(
        [covariates * [1e6, 1e-6] + [2000, 0], np.full(len(y), 0.1), covariates.sum(axis=1), 0 * y]
    )
    plain, awkward = (solved(LassoProblem(X, y, c, weights), 0.2).fit() for c in (covariates, padded))
    np.testing.assert_allclose(awkward.log_odds(X, padded), plain.log_odds(X, covariates), atol=1e-6)


def test_a_forest_equals_its_written_out_columns():
    X, y, covariates, _ = random_problem(3)
    forest = cooccurrence_forest(X, 10)
    columns = X @ forest.members()
    weights = forest.members().sum(axis=0) ** 0.25
    implicit = solved(LassoProblem(X, y, covariates, weights, forest), 0.1)
    assert implicit.fit().coef[X.shape[1] :].any()
    explicit = solved(LassoProblem(columns, y, covariates, weights), 0.1)
    np.testing.assert_allclose(implicit.log_odds, explicit.log_odds, atol=1e-6)


@pytest.mark.parametrize("criterion", ["deviance", "auprc"])
def test_copies_count_as_repeated_rows(criterion):
    X, y, covariates, weights = random_problem(5)
    copies = np.random.default_rng(0).integers(1, 5, len(y))
    rows = np.arange(len(y)).repeat(copies)
    folds = np.arange(len(y)) % 3
    counted = cross_validate(LassoProblem(X, y, covariates, weights, copies=copies), folds, criterion, n_points=40)
    repeated = cross_validate(LassoProblem(X[rows], y[rows], covariates[rows], weights), folds[rows], criterion, 1, 40)
    assert counted.average.coef.any()
    np.testing.assert_allclose(counted.scores, repeated.scores, rtol=1e-4)
    np.testing.assert_allclose(counted.average.coef, repeated.average.coef, atol=1e-4)


def test_a_fit_to_other_rows_owes_nothing_to_where_it_set_out():
    problem = LassoProblem(*random_problem(6))
    rows = np.arange(len(problem.y)) % 3 > 0
    start = solved(problem, 0.1)
    before = start.log_odds.copy()
    expected = solved(problem, 0.1, rows=rows)
    np.testing.assert_allclose(start.on_rows(rows, expected.strength).log_odds, expected.log_odds, atol=1e-6)
    assert np.abs(before - expected.log_odds).max() > 0.1 and (start.log_odds == before).all()


def test_held_out_rows_have_no_say():
    X, y, covariates, weights = random_problem(4)
    rows = np.arange(len(y)) % 3 > 0
    covariates[rows, 1] = 0  # a covariate that varies only among the held-out rows
    masked = solved(LassoProblem(X, np.where(rows, y, 1 - y), covariates, weights), 0.2, rows=rows)
    alone = solved(LassoProblem(X[rows], y[rows], covariates[rows], weights), 0.2)
    assert masked.converged and np.abs(masked.log_odds).max() < 20
    np.testing.assert_allclose(masked.log_odds[rows], alone.log_odds, atol=1e-6)


def test_says_when_it_ran_out_of_steps():
    X, y, covariates, weights = random_problem(5)
    assert not solved(LassoProblem(X, y, covariates, weights), 0.01, max_steps=2).fit().converged


@pytest.mark.parametrize("separator", ["covariate", "column"])
def test_complete_separation_ends_with_finite_coefficients(separator):
    X, y, covariates, weights = random_problem(6)
    if separator == "covariate":
        y = (covariates[:, 0] > 0) * 1.0
    else:
        X[:, 0] = y
    problem = LassoProblem(X, y, covariates, weights)
    fit = cross_validate(problem, np.arange(len(y)) % 5).refit(problem)
    assert np.isfinite(fit.coef).all()
    assert ((fit.log_odds(X, covariates) > 0) == y).all()


def test_cross_validation_scores_fits_that_never_saw_the_fold():
    X, y, covariates, weights = random_problem(7)
    folds = np.arange(len(y)) % 3
    result = cross_validate(LassoProblem(X, y, covariates, weights), folds)
    log_odds = np.empty(len(y))
    for out in (folds == fold for fold in range(3)):
        path = LassoPath(LassoProblem(X[~out], y[~out], covariates[~out], weights), tolerance=TIGHT)
        log_odds[out] = path.descend(result.strength).fit().log_odds(X[out], covariates[out])
    assert result.scores.max() == pytest.approx(-2 * log_loss(y, expit(log_odds), normalize=False), rel=1e-3)
    whole = LassoPath(LassoProblem(X, y, covariates, weights), tolerance=TIGHT).descend(result.strength)
    np.testing.assert_allclose(
        result.refit(LassoProblem(X, y, covariates, weights)).log_odds(X, covariates), whole.log_odds, atol=0.02
    )
    np.testing.assert_allclose(result.held_out, log_odds, atol=0.05)
    full = cross_validate(LassoProblem(X, y, covariates, weights), folds, n_points=100)
    assert full.scores[8] < full.scores[0], "the score must first get worse, to tempt an early stop"
    assert full.strength == result.strength < result.strengths[0]


def test_no_columns_gives_the_base_rate():
    y = np.array([1.0, 0, 0, 0] * 4)
    problem = LassoProblem(sparse.csr_array((16, 0)), y)
    fit = cross_validate(problem, np.arange(16) // 4).refit(problem)
    assert expit(fit.intercept) == pytest.approx(0.25)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="penalty weight"):
        LassoProblem(np.eye(2), [0, 1], weights=[1, -1])
    with pytest.raises(InputError, match="2 rows"):
        LassoProblem(np.eye(2), [0, 1, 1])
    with pytest.raises(NotEstimableError):
        LassoPath(LassoProblem(np.eye(2), [1, 1]))


@pytest.mark.parametrize("strength", [1e-4, 0.1])
def test_the_ridge_is_scikit_learns(strength):
    X, y, _, weights = random_problem(8)
    fit = LassoPath(LassoProblem(X, y, weights=weights), tolerance=TIGHT).ridge(strength).fit()
    expected = LogisticRegression(C=1 / (strength * len(y)), solver="newton-cholesky", tol=1e-12).fit(X / weights, y)
    np.testing.assert_allclose(fit.coef * weights, expected.coef_[0], atol=1e-5)


def test_the_elastic_net_meets_its_optimality_conditions():
    X, y, _, weights = random_problem(8)
    path = LassoPath(LassoProblem(X, y, weights=weights), tolerance=TIGHT).ridge(0.02, lasso_strength=0.005)
    coef = path.fit().coef
    pull = (X.T @ (y - expit(path.log_odds)) / len(y) - 0.02 * weights**2 * coef) / weights
    assert 0 < np.count_nonzero(coef) < len(coef)
    np.testing.assert_allclose(pull[coef != 0], 0.005 * np.sign(coef[coef != 0]), atol=1e-6)
    assert np.abs(pull[coef == 0]).max() <= 0.005


def test_strides_end_at_the_same_solution():
    problem = LassoProblem(*random_problem(9))
    expected = solved(problem, 0.01)
    strided = LassoPath(problem, tolerance=TIGHT).descend_to(expected.strength)
    np.testing.assert_allclose(strided.log_odds, expected.log_odds, atol=1e-6)


@pytest.mark.parametrize("criterion", ["auprc", "deviance"])
def test_stopping_early_keeps_the_best_score(criterion):
    train = planted(200, n_train=2000, n_test=0, n_codes=1000, codes_per_row=10, signal=1.5).train
    problem, folds = LassoProblem(train.X, train.y), np.arange(2000) % 5
    early, full = (cross_validate(problem, folds, criterion, n_points=n) for n in (None, 100))
    assert len(early.scores) < 80 and early.strength == full.strength < full.strengths[0]
