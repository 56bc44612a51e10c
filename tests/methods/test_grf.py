import numpy as np
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.stats import auroc, calibration


def study(seed, n=3000):
    rng = np.random.default_rng(seed)
    X, age = rng.random((n, 40)) < 0.1, rng.normal(size=(n, 1))
    X[:, 30:] = False
    return X, rng.random(n) < 0.03 + 0.3 * X[:, 4] + 0.2 * X[:, 9] + 0.1 * (age[:, 0] > 1), age


def test_risks_are_corrected_for_the_case_weight():
    (X, y, age), (new_X, new_y, new_age) = study(0), study(1, 10_000)
    scores = rf.make_model("grf", n_trees=200).fit(X, y, covariates=age).decision_function(new_X, new_age)
    assert abs(calibration(new_y, scores).intercept.value) < 0.15
    assert auroc(new_y, scores).value > 0.78


def test_the_selector_ranks_codes_and_never_a_covariate():
    X, y, age = study(0)
    selector = rf.make_selector("grf", n_features=2, n_trees=200).fit(X, y, covariates=age)
    assert np.concatenate(selector.groups_).tolist() == [4, 9]
    assert not selector.notes_
    full_depth = rf.make_model("grf", n_trees=200).fit(X, y, covariates=age)
    assert selector.importance_ == pytest.approx(full_depth.feature_importances_[:40], abs=0.04)


def test_the_selector_gives_none_or_explains_a_shortfall():
    X, y, _ = study(0)
    assert rf.make_selector("grf", n_features=0, n_trees=10).fit(X, y).groups_ == []
    selector = rf.make_selector("grf", n_features=35, n_trees=200).fit(X, y)
    assert len(selector.groups_) == 30
    assert "Only 30 of the 35" in selector.notes_[0]


@pytest.mark.parametrize(
    ("width", "asked", "grown"), [(250, None, 2000), (251, None, 10_000), (250, 3, 3), (251, 3, 3)]
)
def test_many_inputs_get_more_trees_unless_their_number_is_given(width, asked, grown):
    model = rf.make_model("grf", n_trees=asked).fit(np.eye(20, width), np.arange(20) % 2)
    assert model.n_trees_ == sum(len(roots) - 1 for _, roots in model.forest_.groves) == grown
