import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Lars

from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.numerics import spectral
from ohdsi_rarefeat.numerics.gram import Gram
from ohdsi_rarefeat.numerics.lars import least_angle
from tests.support import textbook


def paths(*sizes):
    return presence(sparse.block_diag([np.eye(n, k=1) + np.eye(n, k=-1) for n in sizes]))


def fit(X, y, k):
    return least_angle(Gram(presence(X)), (y - y.mean()) @ X / len(y), k)


def test_laplacian_scores_equal_the_definition(monkeypatch):
    monkeypatch.setattr(spectral, "EDGES_AT_ONCE", 100)
    X = textbook.themed_records(200, 30, seed=0)
    W = textbook.graph(X, 5)
    assert spectral.laplacian_scores(presence(X), presence(W)) == pytest.approx(textbook.laplacian_scores(X, W))


def test_embedding_equals_the_dense_eigenvectors():
    W = textbook.graph(textbook.themed_records(300, 30, seed=1), 5)
    found, expected = spectral.embedding(presence(W), 5, np.random.default_rng(0)), textbook.embedding(W, 5)
    assert found * np.sign((found * expected).sum(axis=0)) == pytest.approx(expected, abs=1e-4)


def test_a_graph_in_parts_gives_their_contrasts_first():
    W = paths(5, 20, 10).toarray()
    Y, D = spectral.embedding(presence(W), 4, np.random.default_rng(0)), np.diag(W.sum(axis=1))
    dense = textbook.embedding(W, 4)
    assert np.eye(4) == pytest.approx(Y.T @ D @ Y, abs=1e-6)
    assert np.diag(Y.T @ (D - W) @ Y) == pytest.approx(np.diag(dense.T @ (D - W) @ dense), abs=1e-6)
    assert Y[0, 0] == pytest.approx(Y[-1, 0])  # the largest part against the other two


def test_tiny_islands_are_left_out():
    assert spectral.rows_in_large_components(paths(3, 400, 50)).tolist() == list(range(3, 453))


@pytest.mark.parametrize("seed", range(4))
def test_least_angle_equals_the_definition_and_scikit_learn(seed):
    X = textbook.themed_records(150, 40, seed)
    y = np.random.default_rng(seed).normal(size=150) + X[:, :5].sum(axis=1)
    assert fit(X, y, 30) == pytest.approx(textbook.least_angle(X, y, 30), abs=1e-7)
    assert fit(X, y, 8) == pytest.approx(Lars(n_nonzero_coefs=8).fit(X, y).coef_, abs=1e-7)


def test_least_angle_skips_copies_and_ends_at_least_squares():
    X = textbook.themed_records(100, 6, seed=0)
    y = np.random.default_rng(0).normal(size=100)
    found = fit(np.column_stack([X, X[:, :2], 1 - X[:, 2], np.zeros(100)]), y, 10)
    assert found == pytest.approx([*np.linalg.lstsq(X - X.mean(axis=0), y)[0], 0, 0, 0, 0], abs=1e-7)
