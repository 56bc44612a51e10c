import numpy as np
import pytest
from scipy import sparse
from scipy.stats import spearmanr

from ohdsi_rarefeat.numerics import forest
from ohdsi_rarefeat.numerics.forest import grow_forest, importance


def mixed_columns(seed, n=600):
    """Binary, count, signed and continuous columns, from rare to common."""
    rng = np.random.default_rng(seed)
    values = np.hstack([np.ones((n, 20)), rng.integers(1, 5, (n, 20)), rng.normal(size=(n, 20))])
    X = values * (rng.random((n, 60)) < np.tile(np.geomspace(0.005, 1, 20), 3))
    return X, rng.random(n) < 0.1 + 0.4 * (X[:, 36] > 2) + 0.3 * (X[:, 56] < 0)


def test_agrees_with_r(oracle):
    [case] = oracle("grf")["cases"]
    given, expected = case["input"], case["expected"]
    X, y, n = np.zeros((given["n_rows"], len(given["columns"]))), np.array(given["y"]), given["n_train"]
    for column, rows in enumerate(given["columns"]):
        X[rows, column] = 1
    grown = grow_forest(X[:n], y[:n], np.arange(n), 10_000, seed=0)
    risk, weight = grown.risk(X[n:]), max(given["train_weight"])
    weighted = weight * risk / (weight * risk + 1 - risk)
    assert spearmanr(weighted, expected["test_prediction"]).statistic > 0.995
    assert weighted == pytest.approx(expected["test_prediction"], abs=0.02)
    assert importance(grown.split_counts) == pytest.approx(expected["importance"], abs=0.01)
    splits = np.array(expected["split_counts_by_depth"])
    assert grown.split_counts.sum(axis=1) == pytest.approx(splits.sum(axis=1), rel=0.03)
    assert importance(splits) == pytest.approx(expected["importance"], abs=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_storage_workers_and_row_order_change_nothing(seed, monkeypatch):
    X, y = mixed_columns(seed)
    person, order = np.arange(len(y)) // 2, np.random.default_rng(seed).permutation(len(y))
    expected = grow_forest(X, y, person, 151, seed).risk(X)
    assert expected.std() > 0.05
    assert np.array_equal(grow_forest(X[order], y[order], person[order], 151, seed, n_jobs=2).risk(X), expected)
    monkeypatch.setattr(forest, "ROWS_PER_TASK", 250)
    for share in (0, 2):  # every column dense, then none
        monkeypatch.setattr(forest, "DENSE_SHARE", share)
        assert np.array_equal(grow_forest(X, y, person, 151, seed).risk(X), expected)


def test_scores_equal_a_plain_walk_down_the_trees():
    (X, y), (new, _) = mixed_columns(0), mixed_columns(1, n=40)
    grown = grow_forest(X, y, np.arange(len(y)), 10, seed=0)
    [(nodes, roots)] = grown.groves

    def leaf_value(row, root):
        node = root
        while (column := nodes.column[node]) >= 0:
            threshold = grown.cuts.imag[grown.cuts.real == column][int(nodes.value[node])]
            node = root + nodes.left[node] + (row[column] > threshold)
        return nodes.value[node]

    expected = [(sum(leaf_value(row, root) for root in roots[:-1]) + y.mean()) / 11 for row in new]
    assert grown.risk(sparse.csr_array(new)) == pytest.approx(expected, abs=1e-6)


def test_thresholds_recover_a_step_in_a_continuous_column():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (8000, 1))
    y = rng.random(8000) < np.where(x[:, 0] > 0.3, 0.4, 0.05)
    grown = grow_forest(x, y, np.arange(8000), 100, seed=0)
    assert grown.risk(np.linspace(-1, 0.27, 200)[:, None]).mean() == pytest.approx(0.05, abs=0.015)
    assert grown.risk(np.linspace(0.33, 1, 200)[:, None]).mean() == pytest.approx(0.4, abs=0.03)


def test_copies_of_a_persons_row_stay_on_one_side():
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(300, 5)), 8, axis=0), np.repeat(rng.random(300) < 0.3, 8)
    by_person, by_row = (
        grow_forest(X, y, person, 100, 0).risk(X) for person in (np.arange(2400) // 8, np.arange(2400))
    )
    assert by_person.std() < by_row.std() / 2
