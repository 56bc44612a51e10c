import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from ohdsi_rarefeat import Hierarchy, make_selector
from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.matrices import from_pairs
from rarefeat_methods.selectors.cae import PAPER_SETTINGS
from rarefeat_methods.selectors.pfa import principal_axes
from tests.support import textbook

NAMES = ["prevalence", "greedy", "cae", "aefs", "pfa", "laplacian", "mcfs"]
BRIEF = {"cae": {"epochs": 10}, "aefs": {"n_steps": 20}}


def columns(selector):
    return [int(column) for (column,) in selector.groups_]


def brief(name, k, **parameters):
    return make_selector(name, n_features=k, **BRIEF.get(name, {}) | parameters)


def blocks(sizes, prevalences, n_rows=1500):
    """Independent causes, each with one column of its own and noisy copies. Also returns each column's cause."""
    rng, cause = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    X = (rng.random((n_rows, len(sizes))) < prevalences)[:, cause]
    return X ^ (rng.random(X.shape) < 0.03 * (np.diff(cause, prepend=-1) == 0)), cause


def scattered(n_rows, n_columns, per_row=4):
    codes = np.random.default_rng(0).random(n_rows * per_row) ** 3 * n_columns
    return from_pairs(np.repeat(np.arange(n_rows), per_row), codes, (n_rows, n_columns))


@pytest.mark.parametrize("seed", range(3))
def test_laplacian_and_mcfs_equal_the_textbook(seed):
    X = textbook.themed_records(250, 40, seed)
    W = textbook.graph(X, 5)
    assert columns(brief("laplacian", 10).fit(X)) == np.argsort(textbook.laplacian_scores(X, W))[:10].tolist()
    scores = np.abs([textbook.least_angle(X, y, 10) for y in textbook.embedding(W, 5).T]).max(axis=0)
    assert columns(brief("mcfs", 10).fit(X)) == np.argsort(-scores)[:10].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_pfa_equals_the_textbook(seed):
    X = textbook.themed_records(250, 60, seed)
    loadings = PCA(30, svd_solver="full").fit(scale(X)).components_.T
    clusters = KMeans(6, n_init=1, random_state=0).fit(loadings)
    distances = cdist(loadings, clusters.cluster_centers_)
    chosen = columns(brief("pfa", 6).fit(X))
    assert sorted(clusters.labels_[chosen]) == list(range(6))
    # The two members of a pair are equally near its centre.
    assert distances[chosen, clusters.labels_[chosen]] == pytest.approx(distances.min(axis=0)[clusters.labels_[chosen]])


def test_pfa_counts_equal_columns_once_without_changing_the_loadings():
    X, copies = textbook.themed_records(250, 20, seed=0), 1 + np.arange(20) % 3
    dense = PCA(8, svd_solver="full").fit(scale(np.repeat(X, copies, axis=1))).components_.T
    found = np.repeat(principal_axes(sparse.csr_array(X), copies, 8), copies, axis=0)
    np.testing.assert_allclose(found @ found.T, dense @ dense.T, atol=1e-4)


@pytest.mark.parametrize("name", ["greedy", "cae"])
def test_each_cause_gets_one_feature_although_one_is_commonest(name):
    X, cause = blocks([8, 5, 5, 5], [0.5, 0.2, 0.2, 0.2])
    selector = make_selector(name, n_features=4).fit(X)
    assert sorted(cause[columns(selector)]) == [0, 1, 2, 3]
    assert selector.converged_
    assert getattr(selector, "n_learned_", 4) == 4
    assert set(cause[columns(brief("prevalence", 4).fit(X))]) == {0}


def test_cae_at_the_papers_settings_learns_too():
    X, cause = blocks([4, 4], [0.3, 0.3], n_rows=256)
    selector = make_selector("cae", n_features=2, **PAPER_SETTINGS | {"epochs": 150, "selector_rate": 0.05}).fit(X)
    assert sorted(cause[columns(selector)]) == [0, 1]
    assert selector.n_learned_ == 2


def test_aefs_prefers_correlated_columns_to_commoner_noise():
    # Weight decay silences each direction whose variance is below beta = 0.1: here all but the first cause's.
    X, cause = blocks([8] + [1] * 10, [0.04] + [0.085] * 10)
    assert set(cause[columns(make_selector("aefs", n_features=5).fit(X))]) == {0}


@pytest.mark.parametrize("name", ["greedy", "cae"])
def test_depth_weights_turn_the_choice_to_general_codes(name):
    X, cause = blocks([6, 3], [0.3, 0.3])
    hierarchy = Hierarchy.from_codes([*(f"I25.{n}" for n in range(6)), "II", "IV", "X"], vocabulary="ICD10")
    for weighted in (False, True):
        selectors = [make_selector(name, n_features=1, depth_weighted=weighted, random_state=n) for n in range(4)]
        assert {cause[columns(each.fit(X, hierarchy=hierarchy))[0]] for each in selectors} == {int(weighted)}
        # Between equally good columns a unit may stay undecided, and forward selection then chooses.
        assert sum(getattr(each, "n_learned_", 1) for each in selectors) >= 3


@pytest.mark.parametrize("name", NAMES)
def test_one_dominant_column_and_its_copies_still_give_k_distinct(name):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.tile(rng.random((200, 1)) < 0.5, 15), rng.random((200, 10)) < 0.05])
    assert len(set(columns(brief(name, 20).fit(X)))) == 20


@pytest.mark.parametrize("name", NAMES)
def test_a_shortfall_is_explained(name):
    X = np.column_stack([np.ones(40), textbook.themed_records(40, 3, seed=0), np.zeros(40)])
    selector = brief(name, 10).fit(X)
    assert sorted(columns(selector)) == [1, 2, 3]
    assert "Only 3 of the 10" in selector.notes_[0]
    assert brief(name, 10).fit(np.zeros((40, 3))).groups_ == []


@pytest.mark.parametrize("name", NAMES)
def test_five_rows_give_features_or_a_reason(name):
    if name in ("laplacian", "mcfs"):
        with pytest.raises(NotEstimableError, match="more than 5 records"):
            brief(name, 2).fit(np.eye(5))
    assert len(brief(name, 2).fit(np.eye(6 if name in ("laplacian", "mcfs") else 5)).groups_) == 2


def test_too_short_a_training_says_so_and_still_gives_k():
    selector = make_selector("cae", n_features=600, epochs=5).fit(scattered(500, 2000, per_row=30))
    assert not selector.converged_
    assert "epochs" in " ".join(selector.notes_)
    assert len(set(columns(selector))) == 600


@pytest.mark.parametrize("name", NAMES)
def test_fits_in_threads_equal_a_lone_fit_and_counts_equal_presence(name):
    X = textbook.themed_records(300, 40, seed=0)
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda times: columns(brief(name, 8).fit(X * times)), [1, 3]))
    assert together == [columns(brief(name, 8).fit(sparse.csc_array(X)))] * 2


@pytest.mark.parametrize("name", NAMES)
def test_200000_records_need_no_dense_matrix(name):
    X = scattered(200_000, 5000)  # a byte for each cell would be 1 GB, and for each pair of rows 40 GB
    sample = {"max_records": 20_000}
    quick = {"cae": {"epochs": 1, "batch_size": 2048}, "pfa": {"max_columns": 500}, "laplacian": sample, "mcfs": sample}
    selector = brief(name, 10, **quick.get(name, {}))
    brief(name, 2).fit(X[:100, :20])  # imports and compilation are not the method's memory
    tracemalloc.start()
    try:
        selector.fit(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(selector.groups_) == 10
    assert peak < 150e6


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("laplacian", {"n_neighbors": 5000}), ("pfa", {"max_columns": 30_000}), ("greedy", {"n_features": 5000})],
)
def test_a_job_past_the_limit_is_refused_with_an_estimate(name, parameters):
    with pytest.raises(InputError, match=r"\d+ GB"):
        make_selector(name, **parameters).fit(sparse.eye_array(30_000, format="csr"))
