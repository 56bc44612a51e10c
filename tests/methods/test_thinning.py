import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.plugin.training import training_data
from rarefeat_methods.selectors._thinning import MANY_ROWS, Thinning

EFFECTS = np.array([3.0, 1.5, -1, 0, 0, 0])


def patients(n_rows=30_000):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((n_rows, len(EFFECTS))) < 0.15, dtype=np.float32)
    risk = expit(X @ EFFECTS - 4.5)
    return X, 1.0 * (rng.random(n_rows) < risk), risk


def thin(X, y, person_ids=None):
    return Thinning.draw(training_data(X, y, None, None, person_ids), np.random.default_rng(0))


@pytest.mark.parametrize("flipped", [False, True])
def test_under_half_of_the_rows_stand_for_all_and_the_rarer_outcome_stays_whole(flipped):
    X, y, _ = patients()
    kept = thin(X, 1 - y if flipped else y)
    assert len(kept.rows) < len(y) / 2
    assert kept.copies[y[kept.rows] == 1].tolist() == [1] * int(y.sum())
    assert kept.copies.sum() == pytest.approx(len(y), rel=0.04)
    np.testing.assert_allclose(kept.copies @ X[kept.rows], X.sum(axis=0), rtol=0.12)


def test_a_small_cohort_is_kept_whole():
    kept = thin(*patients(MANY_ROWS)[:2])
    assert kept.rows.tolist() == list(range(MANY_ROWS)) and (kept.copies == 1).all()


def test_the_same_persons_are_kept_in_any_order():
    X, y, _ = patients()
    order = np.random.default_rng(1).permutation(len(y))
    assert sorted(order[thin(X[order], y[order], order).rows]) == thin(X, y).rows.tolist()


@pytest.mark.parametrize(("name", "settings"), [("risk_score", {}), ("tgl_hybrid", {"n_replicates": 5})])
def test_a_thinned_fit_finds_the_true_risks(name, settings):
    X, y, risk = patients()
    predicted = expit(rf.make_selector(name, **settings).fit(X, y).decision_function(X))
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.04)
    assert np.abs(predicted - risk).mean() < 0.12 * risk.mean()
