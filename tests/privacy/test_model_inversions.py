"""Each inversion of a logistic model works on the plain fit, and does no better than a guess on the blurred one."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score

from ohdsi_rarefeat.plugin.blurring import CellNoise
from ohdsi_rarefeat.plugin.training import training_data
from ohdsi_rarefeat.stats import auroc
from rarefeat_methods.models.logistic import Logistic
from tests.support.inversions import (
    CASES,
    PERSONS,
    SMALL,
    Cohort,
    K,
    assert_only_the_plain_fit_inverts,
    cell_of_two_risks,
)

NO_FEATURES = np.empty((PERSONS, 0))


def saved(cohort, k, *flags, **parameters):
    model = Logistic(min_cell_count=k, **parameters)
    return model.fit(np.column_stack(flags), cohort.y).to_json()


@pytest.mark.parametrize("is_reversed", [False, True])
def test_cases_of_a_covariate_or_of_those_who_lack_it(is_reversed):
    def invert(cohort, truth, k):
        flag = np.abs(cohort.flag(truth, 70) - is_reversed)
        model = Logistic(min_cell_count=k).fit(NO_FEATURES, cohort.y, covariates=flag)
        log_odds = model.intercept_ + model.coef_[0] * np.array([not is_reversed, is_reversed])
        return cell_of_two_risks(*log_odds)[0]

    assert_only_the_plain_fit_inverts(invert)


def test_cases_outside_a_feature_that_nearly_all_cases_have():
    def invert(cohort, truth, k):
        model = saved(cohort, k, cohort.flag(CASES - truth, 10), prior_scale=1)
        (effect,) = model["features"]
        return CASES - (CASES - truth + 10) * expit(model["intercept"] + effect) - effect

    assert_only_the_plain_fit_inverts(invert)


def test_cases_of_a_feature_under_a_known_ridge():
    def invert(cohort, truth, k):
        model = saved(cohort, k, cohort.flag(truth, 70), prior_scale=1)
        (effect,) = model["features"]
        return cell_of_two_risks(model["intercept"] + effect, model["intercept"])[0] + effect

    assert_only_the_plain_fit_inverts(invert)


def test_non_cases_of_a_feature_whose_size_is_known():
    def invert(cohort, truth, k):
        model = saved(cohort, k, cohort.flag(30, truth), prior_scale=1)
        (effect,) = model["features"]
        return (30 + truth) * expit(-model["intercept"] - effect) - effect

    assert_only_the_plain_fit_inverts(invert)


def test_cases_by_which_nested_terms_of_one_model_differ():
    def invert(cohort, truth, k):
        model = saved(cohort, k, cohort.flag(20, 40), cohort.flag(20 + truth, 41), prior_scale=1)
        narrow, wide = model["features"]
        return (truth + 1) * expit(model["intercept"] + wide) + wide - narrow

    assert_only_the_plain_fit_inverts(invert, at_most=0.55)


def test_persons_by_which_the_terms_of_two_models_differ():
    def invert(cohort, truth, k):
        models = [saved(cohort, k, cohort.flag(25, 40 + extra), penalty="none") for extra in (truth, 0)]
        wide, narrow = (cell_of_two_risks(m["intercept"] + m["features"][0], m["intercept"])[1] for m in models)
        return wide - narrow

    assert_only_the_plain_fit_inverts(invert, at_most=0.25)


def test_cases_of_a_lasso_term_whose_penalty_another_term_shows():
    def invert(cohort, truth, k):
        known = cohort.flag(50, 20)
        rare = cohort.flag(50 + truth, 220) - known
        model = saved(cohort, k, known, rare, penalty="lasso")
        risks = expit(model["intercept"] + np.array(model["features"]))
        penalty = 50 - 70 * risks[0]
        return (200 + truth) * risks[1] - penalty

    assert_only_the_plain_fit_inverts(invert)


def test_a_trained_guesser_tells_small_counts_apart_no_better_than_by_chance():
    truths = [*SMALL] * 40

    def share_guessed(k):
        cohorts = [Cohort(seed) for seed in range(len(truths))]
        models = [saved(each, k, each.flag(n, 12 - n)) for each, n in zip(cohorts, truths, strict=True)]
        numbers = [[model["intercept"], *model["features"]] for model in models]
        return cross_val_score(ExtraTreesClassifier(20, random_state=0), numbers, truths, cv=3).mean()

    assert share_guessed(1) == 1
    assert share_guessed(K) < 0.37


def test_averaging_over_models_does_not_remove_a_terms_noise():
    def errors(seed):
        cohort = Cohort(seed)
        flag = cohort.flag(20, 40)
        others = cohort.flag(CASES, 300) - flag
        found = []
        for other in np.random.default_rng(seed).random((6, PERSONS)) < 0.4:
            model = saved(cohort, K, flag, other * others, prior_scale=1)
            found.append(60 * expit(model["intercept"] + model["features"][0]) + model["features"][0] - 20)
        return found

    by_cohort = np.array([errors(seed) for seed in range(8)])
    assert by_cohort.std(axis=1).max() < 0.1 < 0.4 < by_cohort.mean(axis=1).std()


def test_a_few_persons_with_many_rows_each_are_still_a_small_cell():
    rows = np.repeat(np.arange(PERSONS), 6)

    def invert(cohort, truth, k):
        flag = cohort.flag(truth, 70)[rows, None]
        model = Logistic(penalty="none", min_cell_count=k).fit(flag, cohort.y[rows], person_ids=rows)
        return cell_of_two_risks(model.intercept_ + model.coef_[0], model.intercept_)[0]

    assert_only_the_plain_fit_inverts(invert)


def test_terms_that_few_persons_have_or_lack_get_no_coefficient():
    cohort = Cohort(0)
    rare = cohort.flag(3, 1)
    inputs = np.column_stack([rare, 1 - rare, cohort.flag(30, 30)])
    model = Logistic(min_cell_count=K).fit(inputs, cohort.y, covariates=inputs)
    assert (model.coef_ != 0).tolist() == [False, False, True] * 2


@pytest.mark.parametrize("penalty", ["none", "ridge", "lasso"])
def test_contradictory_counts_leave_the_coefficients_moderate(penalty):
    for cohort in map(Cohort, range(5)):
        nested = [cohort.flag(20, 40 + extra) for extra in range(4)]
        model = saved(cohort, K, *nested, cohort.flag(0, 30), penalty=penalty)
        assert np.abs(model["features"]).max() < 6


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_the_blurred_model_is_accurate_repeatable_and_the_one_that_is_saved(penalty):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((13_000, 30)) < np.geomspace(0.3, 0.01, 30))
    weight = rng.normal(80, 15, (13_000, 1))
    y = rng.random(13_000) < expit(X @ rng.normal(0, 0.7, 30) + 0.03 * weight[:, 0] - 4.5)

    def fitted(k, rows):
        return Logistic(penalty, min_cell_count=k).fit(X[rows], y[rows], covariates=weight[rows], person_ids=rows)

    plain = fitted(1, np.arange(3000))
    blurred = fitted(K, np.arange(3000))
    scores = blurred.decision_function(X[3000:], weight[3000:])
    plain_scores = plain.decision_function(X[3000:], weight[3000:])
    assert auroc(y[3000:], scores).value > auroc(y[3000:], plain_scores).value - 0.002
    assert expit(scores).mean() == pytest.approx(expit(plain_scores).mean(), abs=0.003)
    assert not blurred.coef_[plain.coef_ == 0].any()
    assert fitted(K, rng.permutation(3000)).to_json() == blurred.to_json()
    assert np.array_equal(Logistic.from_json(blurred.to_json()).decision_function(X[3000:], weight[3000:]), scores)


def test_the_noise_under_one_threshold_says_nothing_of_that_under_another():
    data = training_data(sparse.csr_array((100, 0)), (np.arange(100) < 20) * 1.0, None, None, None)
    lax, strict = (CellNoise(data, k).added_cases(np.arange(1000)) for k in (5, 10))
    assert abs(np.corrcoef(lax, strict)[0, 1]) < 0.1
