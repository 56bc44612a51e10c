import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

from ohdsi_rarefeat.numerics.logistic import Basis
from ohdsi_rarefeat.numerics.scan import NullModel, Scan


def log_likelihood(design, y):
    risk = LogisticRegression(C=1e8, tol=1e-8).fit(design, y).predict_proba(design)[:, 1]
    return binom.logpmf(y, 1, risk).sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_statistic_is_near_the_likelihood_ratio_of_a_refit(seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(size=(4000, 1))
    known = rng.random((4000, 1)) < 0.2
    sets = rng.random((4000, 3)) < expit(age + 2 * known + [-1, -3, -6])
    y = 1.0 * (rng.random(4000) < expit(0.5 * age[:, 0] + known[:, 0] + sets @ [-0.4, 0.6, 1] - 2.5))
    model = NullModel(y, Basis(age).directions).add(sparse.csc_array(known))
    null = log_likelihood(np.hstack([age, known]), y)
    exact = [2 * (log_likelihood(np.column_stack([age, known, each]), y) - null) for each in sets.T]
    np.testing.assert_allclose(
        Scan(model, sparse.csc_array(sets * 1.0)).observed(), np.multiply(exact, [-1, 1, 1]), 0.15
    )


def test_z_values_are_those_of_a_two_by_two_table():
    y = np.repeat([1.0, 0, 1, 0], [30, 70, 50, 350])
    model = NullModel(y, np.ones((1, 500))).add(sparse.csc_array((np.arange(500) < 100)[:, None]))
    expected = np.log(30 * 350 / (70 * 50)) / np.sqrt(1 / 30 + 1 / 70 + 1 / 50 + 1 / 350)
    assert model.z_values() == pytest.approx([expected], rel=0.03)


def test_the_threshold_is_passed_by_chance_as_often_as_asked():
    rng = np.random.default_rng(0)
    age = rng.normal(size=(600, 1))
    sets = sparse.csc_array(1.0 * (rng.random((600, 40)) < expit(age + np.linspace(-5, 0, 40))))
    passed = []
    for _ in range(300):
        y = 1.0 * (rng.random(600) < expit(age[:, 0] - 2.5))
        scan = Scan(NullModel(y, Basis(age).directions), sets)
        passed.append(np.abs(scan.observed()).max() > scan.threshold(0.2, 19, rng))
    assert 0.13 < np.mean(passed) < 0.27
