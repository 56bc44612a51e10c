"""Each inversion of saved XGBoost trees works on the plain fit, and fails on the blurred one."""

import json
from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.stats import auroc, best_f1_threshold, calibration, f1
from rarefeat_methods.models._boosted_trees import nodes
from rarefeat_methods.models.xgboost import XGBoost
from tests.support.inversions import CASES, PERSONS, SMALL, Cohort, K, assert_only_the_plain_fit_inverts

PENALTY, RATE = 3, 0.25
# What anyone can work out from the documented upsampling and the totals in splits.csv.
ODDS = (CASES / (PERSONS - CASES)) ** 0.5
CASE_WEIGHT = PERSONS * ODDS / (1 + ODDS) / CASES
OTHER_WEIGHT = PERSONS / (1 + ODDS) / (PERSONS - CASES)


def quick(k, depth=1, max_rounds=8, **parameters):
    model = XGBoost(min_cell_count=k, max_rounds=max_rounds, n_folds=2, device="cpu", **parameters)
    model.candidates = ({"max_depth": depth, "reg_lambda": PENALTY},)
    return model


def leaf_values(document, row):
    """The leaf of a row of features in each tree."""
    found = []
    for tree in document["trees"]:
        while "value" not in tree:
            value = row[tree["input"]]
            tree = tree["left" if (value < tree["threshold"] if value else tree["zero_goes_left"]) else "right"]
        found.append(tree["value"])
    return np.array(found)


def best_fitting_cell(values, first, last):
    """The cases and non-cases that best explain the values of one leaf, which recurs, from tree `first` to `last`."""
    cases, others = np.mgrid[:40, :80]
    risks = expit(np.log(ODDS) + np.cumsum(values) - values)
    misfit = 0
    for risk, value in zip(risks[first : last + 1], values[first : last + 1], strict=True):
        weight = CASE_WEIGHT * cases + OTHER_WEIGHT * others
        expected = RATE * (CASE_WEIGHT * cases - weight * risk) / (weight * risk * (1 - risk) + PENALTY)
        misfit = misfit + (expected - value) ** 2
    return np.unravel_index(misfit.argmin(), misfit.shape)


@cache
def values_of_flagged_leaf(cohort, cell, k):
    return leaf_values(quick(k).fit(cohort.flag(*cell)[:, None], cohort.y).to_json(), [1])


def cell_read_back(cohort, cell, k, first=0, last=7):
    return best_fitting_cell(values_of_flagged_leaf(cohort, cell, k), first, last)


@pytest.mark.parametrize("trees", [(0, 0), (5, 5), (0, 7)], ids=["first", "later", "all"])
def test_cases_in_a_leaf(trees):
    assert_only_the_plain_fit_inverts(lambda each, n, k: cell_read_back(each, (n, 60), k, *trees)[0])


def test_non_cases_in_a_leaf():
    assert_only_the_plain_fit_inverts(lambda each, n, k: cell_read_back(each, (20, n), k)[1])


@pytest.mark.parametrize("outcome", [0, 1], ids=["cases", "non-cases"])
def test_persons_by_which_leaves_of_two_models_differ(outcome):
    def invert(cohort, truth, k):
        wide = cell_read_back(cohort, (20 + truth, 15 + truth), k)
        return wide[outcome] - cell_read_back(cohort, (20, 15), k)[outcome]

    assert_only_the_plain_fit_inverts(invert, at_most=0.55)


def test_a_trained_guesser_learns_little_from_all_the_numbers_of_a_model():
    truths = [*SMALL] * 16

    def numbers(seed, truth, k):
        cohort = Cohort(seed)
        flags = np.column_stack([cohort.flag(truth, 50 - truth), cohort.flag(CASES, 200) - cohort.flag(50, 100)])
        document = quick(k, depth=2).fit(flags, cohort.y).to_json()
        leaves = np.concatenate([leaf_values(document, row) for row in ([1, 0], [0, 1], [0, 0])])
        return [document["slope"], document["offset"], document["threshold"], *leaves]

    def share_guessed(k):
        seen = [numbers(seed, truth, k) for seed, truth in enumerate(truths)]
        return cross_val_score(ExtraTreesClassifier(30, random_state=0), seen, truths, cv=4).mean()

    assert share_guessed(1) > 0.95
    assert share_guessed(K) < 0.45


def test_the_order_of_the_splits_does_not_confirm_a_guess():
    def order(cohort, cases, k):
        rivals = [cohort.flag(30 + 2 * n, 150 + 30 * n) - cohort.flag(30, 150) for n in (1, 2)]
        flags = np.column_stack([cohort.flag(cases, 50 - cases), *rivals])
        model = quick(k, max_rounds=15).fit(flags, cohort.y)
        return tuple(tree.get("input") for tree in model.to_json()["trees"])

    def invert(cohort, truth, k):
        return own_trials[k].get(order(cohort, truth, k), 0)

    own_trials = {k: {order(Cohort(100 + guess), guess, k): guess for guess in SMALL} for k in (1, K)}
    assert_only_the_plain_fit_inverts(invert)


def test_the_starting_score_does_not_give_the_number_of_cases():
    def invert(cohort, truth, k):
        y = cohort.flag(CASES - truth, 0)
        document = quick(k).fit(np.zeros((PERSONS, 1)), y).to_json()
        return CASES - PERSONS * expit(document["offset"] + document["slope"] * leaf_values(document, [0]).sum())

    assert_only_the_plain_fit_inverts(invert)


def thresholds(model, column):
    splits = (node for tree in model.to_json()["trees"] for node in nodes(tree) if "value" not in node)
    return {split["threshold"] for split in splits if split["input"] == column}


@pytest.mark.parametrize("power", [1, 2, 3])
@pytest.mark.parametrize("k", [1, K])
def test_no_split_tells_apart_ages_over_89(power, k):
    rng = np.random.default_rng(0)
    age = rng.integers(65, 100, 2000)
    y = rng.random(2000) < np.select([age >= 94, age >= 85], [0.8, 0.3], 0.1)

    def cuts(caps):
        model = quick(k, depth=2, covariate_caps=caps).fit(
            np.empty((2000, 0)), y, covariates=((age - 65) / 20) ** power
        )
        return [65 + 20 * each ** (1 / power) for each in thresholds(model, 0)]

    assert max(cuts(None)) > 92
    assert 84 < max(cuts([1.25**power])) < 90.001


def test_caps_must_match_the_covariates():
    with pytest.raises(InputError, match="a number or None for each of the 2 covariates"):
        quick(1, covariate_caps=[1.25]).fit(np.eye(20), np.arange(20) % 2, covariates=np.ones((20, 2)))


def test_no_threshold_is_one_persons_count_or_measurement():
    cohort = Cohort(0)
    visits = cohort.flag(40, 30)
    visits[visits.argmax()] = 37
    weight = np.random.default_rng(0).normal(80, 15, PERSONS) + 15 * cohort.y
    plain, blurred = (quick(k, depth=2).fit(visits[:, None], cohort.y, covariates=weight) for k in (1, K))
    measured = set(weight.astype(np.float32).tolist())
    assert max(thresholds(plain, 0)) >= 37
    assert {float(np.float32(each)) for each in thresholds(plain, 1)} <= measured
    assert thresholds(blurred, 0) == {0.0}
    once, often, never = blurred.decision_function([[1], [37], [0]], [80, 80, 80])
    assert once == often > never
    assert thresholds(blurred, 1)
    assert not thresholds(blurred, 1) & measured


def test_the_blurred_model_is_accurate_repeatable_and_the_one_that_is_saved():
    rng = np.random.default_rng(0)
    X = rng.poisson(np.geomspace(0.6, 0.01, 12), (13_000, 12))
    age = rng.normal(size=(13_000, 1))
    y = rng.random(13_000) < expit(logit(0.05) + 2 * ((X[:, 0] > 0) ^ (X[:, 1] > 0)) - 0.7 * X[:, 2] + age[:, 0] / 2)

    def fitted(k, rows):
        return quick(k, depth=3, max_rounds=30).fit(X[rows], y[rows], covariates=age[rows], person_ids=rows)

    blurred = fitted(K, np.arange(3000))
    scores = blurred.decision_function(X[3000:], age[3000:])
    plain_scores = fitted(1, np.arange(3000)).decision_function(X[3000:], age[3000:])
    new_y = y[3000:]
    assert auroc(new_y, scores).value > auroc(new_y, plain_scores).value - 0.005
    found = calibration(new_y, scores)
    assert (found.intercept.value, found.slope.value) == pytest.approx((0, 1), abs=0.15)
    assert f1(new_y, scores, blurred.threshold_) > f1(new_y, scores, best_f1_threshold(new_y, scores)) - 0.02
    assert np.ptp(scores[:200] - blurred.shap_values(X[3000:3200], age[3000:3200]).sum(axis=1)) < 1e-4
    assert fitted(K, rng.permutation(3000)).to_json() == blurred.to_json()
    copy = XGBoost.from_json(json.loads(json.dumps(blurred.to_json())))
    assert np.array_equal(copy.decision_function(X[3000:], age[3000:]), scores)
