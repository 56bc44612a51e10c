import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import group_matrix, presence
from ohdsi_rarefeat.numerics.embedding import cluster_vectors, embed_rows, embed_sets
from ohdsi_rarefeat.numerics.gram import DENSE_ROWS, count_together


def test_codes_that_never_meet_but_keep_the_same_company_are_alike():
    rng = np.random.default_rng(0)
    illness = rng.integers(3, size=3000)
    X = rng.random((3000, 18)) < np.where(illness[:, None] == np.arange(18) // 6, 0.5, 0.01)
    X[:, 1] &= ~X[:, 0]  # two drugs for one illness, never given together
    directions = embed_rows(sparse.eye_array(18), embed_sets(presence(X), sparse.eye_array(18, format="csc"), rng))
    similarity = directions @ directions[0]
    assert similarity[1] > 0.9 and np.abs(similarity[6:]).max() < 0.2
    clusters = cluster_vectors(directions, 3, rng).toarray()
    assert sorted(np.flatnonzero(each).tolist() for each in clusters.T) == np.arange(18).reshape(3, 6).tolist()
    assert cluster_vectors(directions, 4, rng).shape == (18, 0)


def test_a_code_and_its_own_node_do_not_count_as_company():
    members = group_matrix([[0], [1], [0, 1]], 2).tocsc()
    rows = presence(np.tile(np.eye(2), (50, 1)) @ members)
    assert embed_sets(rows, members, np.random.default_rng(0)).shape == (3, 0)


def test_rows_are_counted_together_across_blocks():
    rng = np.random.default_rng(0)
    left, right = (rng.random((9 * DENSE_ROWS, width)) < 0.95 for width in (3, 37))
    expected = left.T.astype(int) @ right.astype(int)
    assert (count_together(sparse.csr_array(2.5 * left), sparse.csr_array(0.5 * right)) == expected).all()
