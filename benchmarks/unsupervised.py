"""Timings of the unsupervised selectors, the reconstruction test and `ann`, on one core.

Imports and compilation are not timed, but the peak memory includes them and the data.
Needs `pip install skfeature-chappers`.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from joblib import cpu_count
from scipy import sparse
from sklearn.metrics import roc_auc_score

from benchmarks import nhds
from benchmarks.harness import Row, isolated, timed
from ohdsi_rarefeat import make_model, make_selector
from ohdsi_rarefeat.core.matrices import column_counts, from_pairs
from ohdsi_rarefeat.core.persons import Persons
from ohdsi_rarefeat.numerics.gram import commonest_first
from ohdsi_rarefeat.numerics.reconstruction import reconstruct

SELECTORS = ("prevalence", "greedy", "cae", "aefs", "laplacian", "mcfs", "pfa")
SMALL_ROWS = 5000
DENSE_SHAPE = (3200, 1000)  # the dense autoencoder's 1,000 epochs take about two minutes on this
TEST_ROWS = 10_000
REPLACED = 0.15


def measure() -> Iterator[Row]:
    jobs = _small_and_paper, _ten_times, _beside_dense_cae, _beside_scikit_feature, _ann
    yield from isolated(_two_at_a_time, jobs)[0]


def _two_at_a_time(jobs):
    """Each job has a fresh process and a core of its own. One after another they take eight minutes."""
    with ProcessPoolExecutor(min(2, cpu_count()), max_tasks_per_child=1) as pool:
        return [row for future in [pool.submit(job) for job in jobs] for row in future.result()]


def selected(name, X, hierarchy=None, **parameters):
    """The 100 columns that a selector keeps."""
    return np.concatenate(make_selector(name, **parameters).fit(X, hierarchy=hierarchy).groups_)


def _small_and_paper():
    train, test = nhds.reconstruction_split(seed=0)
    small = train.take_rows(_some(train.X, SMALL_ROWS))
    return [
        *_selector_rows(small.X, test.X[_some(test.X, SMALL_ROWS // 2)], train.hierarchy),
        *_selector_rows(train.X, test.X, train.hierarchy),
    ]


def _ten_times():
    """Ten variants of each training record. In each, some codes are replaced by those of other records."""
    data, rng = nhds.discharges(), np.random.default_rng(0)
    train = Persons(data.X.shape[0], data.y).sample(0.67, 0)
    copies = sparse.vstack([data.X[train]] * 10, format="coo")
    codes = np.where(rng.random(copies.nnz) < REPLACED, rng.permutation(copies.col), copies.col)
    X, hierarchy = data.hierarchy.expand(from_pairs(copies.row, codes, copies.shape))
    del copies, codes
    return list(_selector_rows(X, data.hierarchy.expand(data.X[~train])[0], hierarchy))


def _selector_rows(X, X_test, hierarchy):
    chosen = {}
    for name in SELECTORS:
        _warm_up(name, X)
        chosen[name], seconds, peak = _measured(selected, name, X, hierarchy)
        n = len(set(chosen[name]))
        yield Row(name, _size(X), seconds, peak, accuracy=f"{n} distinct features", equal=n == 100)
    result, seconds, peak = _measured(reconstruct, X, X_test, chosen["greedy"], seed=0)
    accuracy = f"{result.cross_entropy:.1f} nats from greedy's features, {result.mode_cross_entropy:.1f} from none"
    yield Row("reconstruction", _size(X), seconds, peak, accuracy=accuracy)


def _ann():
    adults = nhds.discharges(min_age=50, ids="odd")
    train, test = nhds.prediction_split(adults, seed=0)
    common = commonest_first(column_counts(train.X))[:20]
    wide, wide_test = nhds.prediction_split(adults.with_ancestors(), seed=0)
    make_model("ann", max_epochs=1).fit(train.X, train.y)
    rows = []
    for X, X_test in [(train.X[:, common], test.X[:, common]), (train.X, test.X), (wide.X, wide_test.X)]:
        model, seconds, peak = _measured(make_model("ann").fit, X, train.y, covariates=train.covariates)
        auroc = roc_auc_score(test.y, model.decision_function(X_test, test.covariates))
        rows.append(Row("ann", _size(X), seconds, peak, accuracy=f"AUROC {auroc:.3f} after {model.n_epochs_} epochs"))
    return rows


def _beside_dense_cae():
    from benchmarks.dense_cae import train_dense_cae

    X, X_test = _peer_task(nhds.reconstruction_split(seed=0), *DENSE_SHAPE)
    _warm_up("cae", X)
    ours, seconds, peak = _measured(make_selector("cae").fit, X)
    theirs, peer_seconds = timed(train_dense_cae, X)
    accuracy, equal = _compared(X, X_test, np.concatenate(ours.groups_), theirs, tolerance=0.01)
    accuracy += f"; the networks chose {ours.n_learned_} and {len(set(theirs))} distinct features"
    return [Row("cae", _size(X), seconds, peak, "dense PyTorch", peer_seconds, accuracy, equal)]


def _beside_scikit_feature():
    from skfeature.function.similarity_based.lap_score import lap_score

    ancestors = _peer_task(nhds.reconstruction_split(seed=0), SMALL_ROWS)
    # Codes and their ancestors are collinear, and on those scikit-feature's regressions diverge.
    data = nhds.discharges()
    train = Persons(data.X.shape[0], data.y).sample(0.67, 0)
    plain = _peer_task((data.take_rows(train), data.take_rows(~train)), SMALL_ROWS, DENSE_SHAPE[1])
    return [_beside("laplacian", partial(lap_score, mode="index"), *ancestors), _beside("mcfs", _peer_mcfs, *plain)]


def _beside(name, peer, X, X_test):
    from skfeature.utility.construct_W import construct_W

    _warm_up(name, X)
    ours, seconds, peak = _measured(selected, name, X)
    dense = X.toarray().astype(np.float64)
    graph, graph_seconds = timed(construct_W, dense, metric="euclidean", neighbor_mode="knn", weight_mode="binary", k=5)
    ranking, peer_seconds = timed(peer, dense, W=graph)
    compared = _compared(X, X_test, ours, ranking[:100], tolerance=0.02)
    return Row(name, _size(X), seconds, peak, "scikit-feature", graph_seconds + peer_seconds, *compared)


def _peer_mcfs(X, W):
    """Ranked by absolute coefficient, as the method is defined. Its own ranking turns on the eigenvectors' signs."""
    from skfeature.function.sparse_learning_based.MCFS import mcfs

    return np.argsort(-np.abs(mcfs(X, n_selected_features=100, mode="raw", W=W)).max(axis=1))


def _peer_task(split, n_rows, n_columns=None):
    """Some training records with their commonest columns, or all that occur, and test records."""
    train, test = split
    X = train.X[_some(train.X, n_rows)]
    counts = column_counts(X)
    columns = np.sort(commonest_first(counts)[: n_columns or np.count_nonzero(counts)])
    return X[:, columns], test.X[_some(test.X, TEST_ROWS)][:, columns]


def _compared(X, X_test, ours, theirs, tolerance):
    loss, peer_loss = (reconstruct(X, X_test, columns, seed=0, effort=3).cross_entropy for columns in (ours, theirs))
    return f"held-out nats {loss:.2f} against {peer_loss:.2f}", loss <= (1 + tolerance) * peer_loss


def _some(X, n_rows):
    return np.sort(np.random.default_rng(0).permutation(X.shape[0])[:n_rows])


def _size(X):
    return f"{X.shape[0]:,} x {X.shape[1]:,}"


def _warm_up(name, X):
    brief = {"cae": {"epochs": 1}, "aefs": {"n_steps": 1}}
    selected(name, X[:100], n_features=2, **brief.get(name, {}))


def _measured(function, *args, **kwargs):
    """The result, the seconds and the process's peak MB meanwhile. One process for many calls saves the imports."""
    Path("/proc/self/clear_refs").write_text("5")  # Linux restarts the peak from the present size
    result, seconds = timed(function, *args, **kwargs)
    return result, seconds, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
