import json
import tracemalloc
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.stats import auroc, best_f1_threshold, calibration, f1
from rarefeat_methods.models._boosted_trees import booster_of, margins, matrix, pruned_trees
from rarefeat_methods.models._boosting import Rows, Trainer, cross_validate
from rarefeat_methods.models.xgboost import XGBoost


def study(seed, n):
    """Counts and a covariate, with an interaction. Also returns the true log-odds."""
    rng = np.random.default_rng(seed)
    X, age = rng.poisson(np.geomspace(0.6, 0.002, 20), (n, 20)), rng.integers(-3, 4, (n, 1)) / 2
    truth = -3.5 + 2.5 * ((X[:, 0] > 0) ^ (X[:, 1] > 0)) - 0.7 * X[:, 2] + 0.5 * age[:, 0]
    return X, rng.random(n) < expit(truth), age, truth


@pytest.fixture(scope="module")
def fitted():
    X, y, age, _ = study(0, 4000)
    return rf.make_model("xgboost").fit(X, y, covariates=age)


def walk(tree, row, n_features):
    """The leaf of a row, by the documented format."""
    while "value" not in tree:
        value = np.float32(row[tree["input"]])
        is_absent = value == 0 and tree["input"] < n_features
        tree = tree["left" if (tree["zero_goes_left"] if is_absent else value < tree["threshold"]) else "right"]
    return tree


def n_leaves(tree):
    return 1 if "value" in tree else n_leaves(tree["left"]) + n_leaves(tree["right"])


def test_nears_the_true_model_with_real_risks_and_a_good_threshold(fitted):
    X, y, age, truth = study(1, 20_000)
    scores = fitted.decision_function(X, age)
    assert auroc(y, scores).value > auroc(y, truth).value - 0.02
    assert abs(calibration(y, scores).intercept.value) < 0.15
    assert f1(y, scores, fitted.threshold_) > f1(y, scores, best_f1_threshold(y, scores)) - 0.02


def test_thinning_and_full_upsampling_keep_the_risks_right():
    (X, y, age, _), (new_X, new_y, new_age, _) = study(0, 12_000), study(1, 20_000)
    model = rf.make_model("xgboost", balance=1, tuning_rows=600, training_rows=5000).fit(X, y, covariates=age)
    found = calibration(new_y, model.decision_function(new_X, new_age))
    assert (found.intercept.value, found.slope.value) == pytest.approx((0, 1), abs=0.12)


def test_with_many_cases_tuning_takes_fewer_folds_and_calibration_all():
    X, y, _, _ = study(0, 12_000)
    rows = Rows.of(sparse.csr_array(X[:, :3], dtype=np.float32), y * 1.0, np.arange(len(y)), np.arange(len(y)) % 5)
    trainer = Trainer({"nthread": 1}, case_odds=y.mean() / (1 - y.mean()), n_folds=5, max_rounds=10)
    trial = cross_validate((trainer, rows), {"max_depth": 2})
    assert len(trial.boosters) == np.ceil(5 * 750 / y.sum()) < 5
    held_out, scores = rows.out_of_fold(trial.boosters)
    exact = LogisticRegression(C=1e9).fit(scores[:, None], held_out).predict_proba(scores[:, None])
    assert trial.deviance == pytest.approx(2 * log_loss(held_out, exact), rel=1e-4)
    assert len(rows.out_of_fold(trainer.fit_folds(rows, rows, trial, trial.boosters))[0]) == len(y)


def test_noise_looks_like_noise_even_when_persons_repeat():
    rng = np.random.default_rng(0)
    X, y = rng.random((5600, 30)) < 0.3, rng.random(5600) < 0.2
    rows = np.repeat(np.arange(600), 5)
    scores = rf.make_model("xgboost").fit(X[rows], y[rows], person_ids=rows).decision_function(X[600:])
    assert auroc(y[600:], scores).value == pytest.approx(0.5, abs=0.03)
    assert scores.std() < 0.25  # folds that split a person would have trusted the trees


def test_row_order_changes_nothing():
    X, y, _, _ = study(0, 600)
    ids, order = np.arange(600) // 3, np.random.default_rng(0).permutation(600)
    models = [XGBoost(max_rounds=15, tuning_rows=300).fit(X[r], y[r], person_ids=ids[r]) for r in (order, order[::-1])]
    assert models[0].to_json() == models[1].to_json()


def test_json_scores_identically_and_holds_only_rules_and_values(fitted):
    X, _, age, _ = study(1, 200)
    keys = set()
    document = json.loads(json.dumps(fitted.to_json()), object_hook=lambda each: keys.update(each) or each)
    assert keys - set(document) == {"input", "zero_goes_left", "left", "right", "value"}
    scores, copy = fitted.decision_function(X, age), XGBoost.from_json(document)
    assert np.array_equal(copy.decision_function(X, age), scores)
    assert (copy.threshold_, copy.to_json()) == (fitted.threshold_, document)
    sums = np.array([sum(walk(tree, row, 20)["value"] for tree in document["trees"]) for row in np.hstack([X, age])])
    assert document["offset"] + document["slope"] * sums == pytest.approx(scores, abs=1e-4)
    with pytest.raises(InputError, match="JSON leaves out"):
        copy.shap_values(X, age)


@pytest.mark.parametrize("least", [5, 30])
def test_no_leaf_rests_on_few_persons(least):
    X, y, age, _ = study(2, 250)
    rows = np.repeat(np.arange(250), 6)  # so that counting rows would not do
    X = X[rows] + (np.random.default_rng(0).random((1500, 20)) < 0.02)

    def smallest_leaf(min_leaf_persons):
        model = XGBoost(min_leaf_persons=min_leaf_persons, max_rounds=30)
        model.candidates = ({"max_depth": 5, "reg_lambda": 0.1},)
        sizes = []
        for tree in model.fit(X, y[rows], covariates=age[rows], person_ids=rows).to_json()["trees"]:
            persons = defaultdict(set)
            for person, row in zip(rows, np.hstack([X, age[rows]]), strict=True):
                persons[id(walk(tree, row, 20))].add(person)
            assert len(persons) == n_leaves(tree) > 1
            sizes += map(len, persons.values())
        return min(sizes)

    assert smallest_leaf(1) < least <= smallest_leaf(least)


@pytest.mark.parametrize("block_rows", [1, 70, 500])
def test_scoring_in_blocks_gives_xgboosts_own_margins(block_rows, monkeypatch):
    import xgboost

    monkeypatch.setattr("ohdsi_rarefeat.core.matrices.BLOCK_ROWS", block_rows)
    X, y, _, _ = study(0, 500)
    design = sparse.csr_array(X, dtype=np.float32)
    booster = xgboost.train({"max_depth": 4, "nthread": 1}, matrix(design, label=y), 10)
    assert margins(booster, design).tolist() == booster.predict(matrix(design), output_margin=True).tolist()


def test_unpruned_trees_give_xgboosts_own_margins_and_shap():
    import xgboost

    X, y, _, _ = study(0, 500)
    design = sparse.csr_array(X, dtype=np.float32)
    booster = xgboost.train({"max_depth": 4, "base_score": 0, "nthread": 1}, matrix(design, label=y), 60)
    rebuilt = booster_of(pruned_trees(booster, design, sparse.eye_array(500, format="csr"), 1), 20)
    assert margins(rebuilt, design) == pytest.approx(margins(booster, design), abs=1e-6)
    ours, theirs = (each.predict(matrix(design), pred_contribs=True) for each in (rebuilt, booster))
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_shap_credits_the_inputs_that_matter(fitted):
    X, _, age, _ = study(1, 500)
    assert set(np.argsort(-np.abs(fitted.shap_values(X, age)).mean(axis=0))[:4]) == {0, 1, 2, 20}


def test_fewer_persons_than_a_leaf_needs():
    with pytest.raises(NotEstimableError, match="at least 11 persons"):
        XGBoost(min_leaf_persons=11).fit(np.eye(40), np.arange(40) % 2, person_ids=np.arange(40) % 10)


@pytest.mark.parametrize(
    "damage",
    [
        {"format_version": 2},
        {"trees": []},
        {"trees": [{"value": "NaN"}]},
        {"trees": [{"input": 21, "threshold": 1, "zero_goes_left": True, "left": {"value": 0}, "right": {"value": 1}}]},
        {"slope": float("nan")},
        {"n_features": 10**12},
        {"trees": [{"input": -1, "threshold": 1, "zero_goes_left": True, "left": {"value": 0}, "right": {"value": 1}}]},
        {"trees": [{"value": 1e300}]},
        {"trees": [["value"]]},
        {"classes": ["long" * 100_000] + [""] * 100_000},
        {"covariate_names": ["age", "sex"]},
    ],
)
def test_damaged_json_is_refused(fitted, damage):
    with pytest.raises(InputError, match="format version 1, or it is damaged"):
        XGBoost.from_json(fitted.to_json() | damage)


def full_tree(depth, column=0):
    tree = {"value": 0.5}
    for _ in range(depth):
        tree = {"input": column, "threshold": 1, "zero_goes_left": True, "left": tree, "right": tree}
    return tree


@pytest.mark.parametrize(("depth", "n_trees", "message"), [(0, 800_000, "20,000 trees"), (40, 1, "500,000 nodes")])
def test_oversized_json_is_refused_before_anything_is_built(fitted, depth, n_trees, message):
    with pytest.raises(InputError, match=message):
        XGBoost.from_json(fitted.to_json() | {"trees": [full_tree(depth)] * n_trees})


def test_a_stated_width_costs_no_memory(fitted):
    document = fitted.to_json() | {"n_features": 4_000_000, "trees": [full_tree(1, column=3_999_999)]}
    tracemalloc.start()
    model = XGBoost.from_json(document)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
    assert model.to_json() == document


@pytest.mark.parametrize("name", ["xgboost", "logistic"])
def test_a_restored_model_matches_covariates_by_name(name):
    X, y, age, _ = study(0, 300)
    covariates = pd.DataFrame({"age": age[:, 0], "frailty": y + X[:, 3]})
    model = rf.make_model(name).fit(X, y, covariates=covariates)
    copy = type(model).from_json(json.loads(json.dumps(model.to_json())))
    swapped = covariates[["frailty", "age"]]
    assert np.array_equal(copy.decision_function(X, swapped), model.decision_function(X, covariates))
