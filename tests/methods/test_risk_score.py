from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.expressions import Expression, Resolver
from ohdsi_rarefeat.core.matrices import group_matrix, presence
from ohdsi_rarefeat.plugin.training import training_data
from ohdsi_rarefeat.stats import auroc, calibration
from rarefeat_methods.selectors.risk_score import teacher
from rarefeat_methods.selectors.risk_score.confirmation import confirm_groups
from tests.methods.test_hybrid_groups import coded_by_era, two_eras

CATEGORIES = ("C15", "C16", "E11", "F32", "I21", "I50", "J44", "M17", "N18", "S72")
CODES = [f"{category}.{digit}" for category in CATEGORIES for digit in range(6)]
HIERARCHY = rf.Hierarchy.from_codes(CODES, "ICD10")


def columns(*prefixes):
    return [at for at, code in enumerate(CODES) if code.startswith(prefixes)]


HEART = [at for at in columns("I21", "I50") if CODES[at] != "I50.0"]
TRUTH = {2.0: columns("C1"), 1.0: HEART, -1.5: columns("M17")}


def patients(seed, n_rows=6000):
    """Independent codes. Digestive cancers and heart disease, but for the common I50.0, raise the risk."""
    rng = np.random.default_rng(seed)
    prevalence = np.full(len(CODES), 0.015)
    prevalence[CODES.index("I50.0")] = 0.15
    X = rng.random((n_rows, len(CODES))) < prevalence
    age = rng.normal(size=(n_rows, 1))
    log_odds = sum(effect * X[:, group].any(axis=1) for effect, group in TRUTH.items()) + 0.5 * age[:, 0] - 2
    return X, rng.random(n_rows) < expit(log_odds), age, log_odds


@cache
def fitted(**settings):
    X, y, age, _ = patients(0)
    return rf.make_selector("risk_score", **settings).fit(X, y, covariates=age, hierarchy=HIERARCHY)


def test_three_groups_are_the_planted_ones_with_points_in_proportion():
    score = fitted(max_groups=3)
    assert [sorted(group) for group in score.groups_] == list(TRUTH.values())
    np.testing.assert_allclose(score.coef_, [*TRUTH, 0.5], atol=0.4)
    assert score.group_directions_.tolist() == [1, 1, -1]
    assert score.group_confirmed_.all()
    assert [str(item) for item in score.group_expressions_[1].items] == ["ICD10:IX and below", "except ICD10:I50.0"]
    assert "circulatory system, except" in score.group_names_[1]


@pytest.mark.parametrize("min_cell_count", [1, 5])
def test_predicts_about_as_well_as_the_truth(min_cell_count):
    X, y, age, truth = patients(1, 20_000)
    log_odds = fitted(min_cell_count=min_cell_count).decision_function(X, covariates=age)
    assert auroc(y, log_odds).value > auroc(y, truth).value - 0.01
    assert 0.9 < calibration(y, log_odds).slope.value < 1.1


def test_the_card_is_the_model():
    score = fitted()
    X, _, age, _ = patients(2, 500)
    card = [Expression.parse(map(str, expression.items)) for expression in score.group_expressions_]
    ticks = np.column_stack([X[:, Resolver(HIERARCHY).columns(each)].any(axis=1) for each in card])
    totals = ticks @ score.group_points_
    assert score.group_points_.dtype.kind == "i" and score.group_points_.all()
    assert (np.diff(score.group_points_) <= 0).all()
    np.testing.assert_array_equal(score.total_points(3 * X), totals)
    expected = score.intercept_ + score.log_odds_per_point_ * totals + age @ score.covariate_coef_
    np.testing.assert_allclose(score.decision_function(X, covariates=age), expected)
    np.testing.assert_allclose(score.intercept_ + np.hstack([ticks, age]) @ score.coef_, expected)


def test_a_group_is_short_and_keeps_to_a_chapter():
    """Half of the codes in two chapters have one and the same effect, so one long group would fit best."""
    rng = np.random.default_rng(0)
    codes = [f"{letter}{number}" for letter in "IK" for number in range(20, 50)]
    X = rng.random((8000, 60)) < 0.01
    y = rng.random(8000) < np.where(X[:, ::2].any(axis=1), 0.6, 0.03)
    score = rf.make_selector("risk_score", max_groups=2).fit(X, y, hierarchy=rf.Hierarchy.from_codes(codes, "ICD10"))
    assert sorted(np.unique(group // 30).tolist() for group in score.groups_) == [[0], [1]]
    assert all(len(each.included) <= 8 and len(each.excluded) <= 3 for each in score.group_expressions_)


def test_only_groups_with_an_effect_are_confirmed():
    score = fitted()
    for group, direction in zip(score.groups_, score.group_directions_ * score.group_confirmed_, strict=True):
        if direction:
            assert any(set(group) & set(true) for effect, true in TRUTH.items() if effect * direction > 0)
    assert score.group_confirmed_.sum() >= 3


@pytest.mark.parametrize(("min_persons", "named"), [(5, False), (4, True)])
def test_a_code_is_named_only_if_enough_persons_have_it(min_persons, named):
    """Four persons with ten rows each have I50.0, and all of their rows are cases."""
    rng = np.random.default_rng(0)
    X = rng.random((2000, len(CODES))) < 0.02
    X[:, CODES.index("I50.0")] = np.arange(2000) < 40
    y = (rng.random(2000) < np.where(X[:, columns("C1")].any(axis=1), 0.4, 0.05)) | (np.arange(2000) < 40)
    score = rf.make_selector("risk_score", min_persons=min_persons)
    score.fit(X, y, hierarchy=HIERARCHY, person_ids=np.arange(2000) // 10)
    assert ("I50.0" in {item.code for each in score.group_expressions_ for item in each.items}) == named


def test_codes_too_rare_to_name_count_through_their_node():
    codes = [f"C{category}.{digit}" for category in (15, 16, 17, 18) for digit in range(10)] + ["I10"]
    X = np.zeros((2000, 41))
    X[np.arange(120), np.arange(120) % 39] = 1  # no training row has the last cancer code
    X[::3, 40] = 1
    y = np.random.default_rng(1).random(2000) < np.where(np.arange(2000) < 120, 0.5, 0.05)
    score = rf.make_selector("risk_score", max_groups=1).fit(X, y, hierarchy=rf.Hierarchy.from_codes(codes, "ICD10"))
    assert [item.code for item in score.group_expressions_[0].items] == ["C15-C26"]
    assert score.total_points(np.eye(41)).tolist() == [1] * 40 + [0]


def test_a_group_spans_icd9_and_icd10():
    rng = np.random.default_rng(0)
    has = rng.random((3000, 3)) < 0.05
    y = rng.random(3000) < np.where(has[:, :2].any(axis=1), 0.5, 0.05)
    score = rf.make_selector("risk_score", max_groups=1).fit(coded_by_era(rng, has), y, hierarchy=two_eras())
    assert set(score.groups_[0]) == {0, 1, 3, 4}


def syndromes(seed, n_rows, n_syndromes=12, size=10):
    """Each row shows a few codes of one syndrome. The first three syndromes are dangerous."""
    rng = np.random.default_rng(seed)
    syndrome = rng.integers(n_syndromes, size=n_rows)
    X = rng.random((n_rows, n_syndromes * size)) < np.where(syndrome[:, None] == np.arange(120) // size, 0.3, 0.002)
    return X, rng.random(n_rows) < np.where(syndrome < 3, 0.5, 0.05)


def test_without_a_hierarchy_a_cluster_is_a_group_named_after_its_columns():
    X, y = syndromes(0, 3000)
    score = rf.make_selector("risk_score", max_groups=3).fit(pd.DataFrame(X).add_prefix("sign "), y)
    assert sorted(np.unique(group // 10).tolist() for group in score.groups_) == [[0], [1], [2]]
    assert min(map(len, score.groups_)) >= 8
    assert not any(each.excluded for each in score.group_expressions_)
    assert score.group_names_[0].startswith(f"sign {score.groups_[0][0]}; ")


def test_background_rows_help_a_small_cohort():
    X_new, y_new = syndromes(100, 5000)
    gains = []
    for seed in range(3):
        X, y = syndromes(seed, 200)
        X = X & (np.random.default_rng(seed).random(X.shape) < 0.5)  # so few codes a row that they seldom meet
        score = rf.make_selector("risk_score", min_persons=1)
        alone, helped = (
            auroc(y_new, score.fit(X, y, background=background).decision_function(X_new)).value
            for background in (None, syndromes(200, 5000)[0])
        )
        gains.append(helped - alone)
    assert np.mean(gains) > 0.03


def test_a_background_of_other_columns_is_refused_only_where_it_is_used():
    X, y = syndromes(0, 300)
    with pytest.raises(InputError, match=r"background must .* 120 columns .* \(300, 119\)"):
        rf.make_selector("risk_score").fit(X, y, background=X[:, 1:])
    assert rf.make_selector("lasso").fit(X, y, background=X[:, 1:]).groups_


def test_an_empty_background_is_no_background():
    X, y = syndromes(0, 300)
    empty, none = (
        rf.make_selector("risk_score").fit(X, y, background=background).decision_function(X)
        for background in (sparse.csr_array((0, 120)), None)
    )
    np.testing.assert_array_equal(empty, none)


def test_the_order_of_the_rows_does_not_matter():
    X, y, age, _ = patients(0)
    ids = np.random.default_rng(0).permutation(len(y))
    score = rf.make_selector("risk_score").fit(X[ids], y[ids], covariates=age[ids], hierarchy=HIERARCHY, person_ids=ids)
    assert score.group_expressions_ == fitted().group_expressions_
    np.testing.assert_allclose(score.coef_, fitted().coef_, atol=1e-4)


def test_noise_leaves_the_covariates_model_and_a_note():
    X, _, age, _ = patients(0, 2000)
    y = np.random.default_rng(5).random(2000) < expit(age[:, 0] - 2)
    score = rf.make_selector("risk_score").fit(X, y, covariates=age, hierarchy=HIERARCHY)
    plain = rf.make_model("logistic").fit(sparse.csr_array((2000, 0)), y, covariates=age)
    assert not score.groups_ and not len(score.group_confirmed_) and "no groups" in score.notes_[0]
    np.testing.assert_allclose([*score.coef_, score.intercept_], [*plain.coef_, plain.intercept_], atol=1e-4)


def test_a_shared_score_gives_no_effect_to_a_covariate_that_few_have():
    X, y, age, _ = patients(0, 2000)
    covariates = np.column_stack([age, np.arange(2000) < 3])
    score = rf.make_selector("risk_score", min_cell_count=5).fit(X, y, covariates=covariates, hierarchy=HIERARCHY)
    assert score.covariate_coef_[0] > 0.3 and score.covariate_coef_[1] == 0


def test_too_few_cases_are_not_estimable():
    with pytest.raises(NotEstimableError, match="Widen the cohort"):
        rf.make_selector("risk_score").fit(np.eye(100), np.arange(100) < 4)


def test_a_code_without_its_descendants_is_not_named_like_its_branch():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 4)) < 0.1
    y = rng.random(3000) < np.where(X[:, 0], 0.5, 0.05)
    hierarchy = rf.Hierarchy.from_codes(["I50", "I50.1", "I50.9", "E11"], "ICD10")
    score = rf.make_selector("risk_score", max_groups=1).fit(X, y, hierarchy=hierarchy)
    assert score.groups_[0].tolist() == [0]
    assert score.group_names_ == ["Heart failure (not further specified)"]


def test_capping_a_large_cohort_keeps_the_risks_right(monkeypatch):
    monkeypatch.setattr(teacher, "MAX_ROWS_OF_A_CLASS", 1500)
    monkeypatch.setattr("ohdsi_rarefeat.core.matrices.BLOCK_ROWS", 700)
    X, y, age, _ = patients(0)
    score = rf.make_selector("risk_score", max_groups=3).fit(X, y, covariates=age, hierarchy=HIERARCHY)
    assert [sorted(group) for group in score.groups_] == list(TRUTH.values())
    assert expit(score.decision_function(X, covariates=age)).mean() == pytest.approx(y.mean(), abs=0.015)


def test_a_persons_repeated_rows_confirm_nothing():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(400), 10)
    X = presence(rng.random((400, 20)) < 0.2)[person]
    y = 1.0 * (rng.random(400) < 0.3)[person]
    singles = sparse.eye_array(20, format="csc")
    directions = np.sign(X.T @ (y - y.mean()))
    as_persons, as_strangers = (
        confirm_groups(training_data(X, y, None, None, ids), singles, singles.tocsr(), directions, rng)
        for ids in (person, None)
    )
    assert not as_persons.any() and as_strangers.any()


def test_a_group_is_not_confirmed_by_a_member_that_the_rest_outweigh():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 2)) < [0.05, 0.4]
    y = 1.0 * (rng.random(5000) < expit(X @ [1.5, -1] - 1))
    data = training_data(presence(X), y, None, None, None)
    singles = sparse.eye_array(2, format="csc")
    assert confirm_groups(data, singles, group_matrix([[0]], 2), np.array([1]), rng).all()
    assert not confirm_groups(data, singles, group_matrix([[0]], 2), np.array([-1]), rng).any()
    assert not confirm_groups(data, singles, group_matrix([[0, 1]], 2), np.array([1]), rng).any()


def test_a_few_strong_groups_among_many_harmless_codes_give_a_short_score():
    rng = np.random.default_rng(0)
    codes = [f"{letter}{number:02d}.{digit}" for letter in "EIJKM" for number in range(10, 22) for digit in range(5)]
    X = rng.random((4000, len(codes))) < 0.012
    planted = [np.arange(0, 5), np.arange(110, 115)]  # E10 and I20
    log_odds = -3 + sum(2.5 * X[:, group].any(axis=1) for group in planted)
    y = rng.random(len(X)) < expit(log_odds)
    score = rf.make_selector("risk_score").fit(X, y, hierarchy=rf.Hierarchy.from_codes(codes, "ICD10CM"))
    assert len(score.groups_) <= 3
    assert sorted(sorted(group.tolist()) for group in score.groups_[:2]) == [group.tolist() for group in planted]
    told_the_groups = LogisticRegression(C=np.inf).fit(np.column_stack([X[:, each].any(axis=1) for each in planted]), y)
    assert score.coef_[:2] == pytest.approx(sorted(told_the_groups.coef_[0], reverse=True), abs=0.25)
