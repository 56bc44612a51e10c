from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.cluster.hierarchy import average
from scipy.spatial.distance import pdist

from ohdsi_rarefeat.numerics import linkage
from ohdsi_rarefeat.numerics.linkage import cooccurrence_forest


def merges(forest):
    under = forest.members().T.toarray()[forest.n_leaves :]
    return {frozenset(np.flatnonzero(row).tolist()): height for row, height in zip(under, forest.heights, strict=True)}


def merges_by_definition(X):
    """Always merge the closest pair; among equals, the one with the lowest columns."""
    counts = np.maximum(X.sum(axis=0), 1)
    similarity = X.T @ X / np.sqrt(np.outer(counts, counts))
    clusters, found = [[j] for j in range(X.shape[1])], {}
    while len(clusters) > 1:
        a, b = max(combinations(clusters, 2), key=lambda pair: np.float32(similarity[np.ix_(*pair)].mean()))
        if (link := similarity[np.ix_(a, b)].mean()) == 0:
            break
        found[frozenset(a + b)] = 1 - link
        clusters = sorted([cluster for cluster in clusters if cluster not in (a, b)] + [sorted(a + b)])
    return found


def oracle_matrix(case):
    X = np.zeros((case["input"]["n_rows"], len(case["input"]["columns"])))
    for j, rows in enumerate(case["input"]["columns"]):
        X[rows, j] = 1
    return X


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("max_leaves", [5, 10, 1000])
def test_merges_below_height_one_are_those_of_hclust(oracle, number, max_leaves):
    case = oracle("tree")["cases"][number]
    expected = {
        frozenset(merge["leaves"]): merge["height"]
        for merge in case["expected"]["merges"]
        if merge["height"] < 1 - 1e-12 and len(merge["leaves"]) <= max_leaves
    }
    assert expected
    assert merges(cooccurrence_forest(oracle_matrix(case), max_leaves)) == pytest.approx(expected, abs=1e-12)


def test_tied_distances_follow_the_lowest_column_rule(oracle):
    X = oracle_matrix(oracle("tree")["cases"][3])
    assert merges(cooccurrence_forest(X, 1000)) == pytest.approx(merges_by_definition(X))


@given(arrays(bool, st.tuples(st.integers(1, 8), st.integers(0, 9)), fill=st.nothing()), st.randoms())
def test_any_small_matrix_gives_the_defined_tree_in_any_row_order(X, random):
    shuffled = X[random.sample(range(len(X)), len(X))]
    assert merges(cooccurrence_forest(shuffled, 100)) == pytest.approx(merges_by_definition(X * 1.0), abs=1e-12)


@pytest.mark.parametrize("ring", [0, 8])
def test_agrees_with_scipy_however_little_is_remembered(monkeypatch, ring):
    monkeypatch.setattr(linkage, "RING_ENTRIES_PER_VALUE", ring)
    rng = np.random.default_rng(0)
    X = rng.random((3000, 150)) < rng.uniform(0.02, 0.3, 150)
    expected = average(pdist(X.T * 1.0, "cosine"))[:, 2]
    np.testing.assert_allclose(np.sort(cooccurrence_forest(X, 150).heights), expected, atol=1e-12)
