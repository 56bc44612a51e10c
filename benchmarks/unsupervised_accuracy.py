"""`python -m benchmarks.unsupervised_accuracy [PART...]` prints the tables of `docs/methods/unsupervised.md`."""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

import ohdsi_rarefeat as rf
from benchmarks import nhds
from benchmarks.databases import coronary_splits
from benchmarks.harness import print_row
from benchmarks.unsupervised import SELECTORS, selected
from ohdsi_rarefeat.numerics.reconstruction import reconstruct

GRAPH_ROWS = 200_000
GRAPH_ORDERS = {"laplacian": 3, "mcfs": 10}


def selectors():
    """Every selector on the NHDS reconstruction task."""
    train, test = nhds.reconstruction_split(seed=0)
    print_row("Selector", "Reconstruction loss", "Against prevalence", "AUROC", "Mean depth")
    losses = []
    for name, parameters in [*((name, {}) for name in SELECTORS), ("cae", {"depth_weighted": True})]:
        columns = selected(name, train.X, train.hierarchy, **parameters)
        losses.append(reconstruct(train.X, test.X, columns, seed=0).cross_entropy)
        model = rf.make_model("xgboost").fit(train.X[:, columns], train.y)
        auroc = roc_auc_score(test.y, model.decision_function(test.X[:, columns]))
        figures = f"{losses[-1]:.2f}", f"{losses[-1] / losses[0] - 1:+.1%}", f"{auroc:.3f}"
        print_row(" ".join([name, *parameters]), *figures, f"{train.hierarchy.depth[columns].mean():.2f}")


def graphs():
    """What sampling the neighbour graph costs, at a size where the exact one can still be built.

    The order of the records breaks ties between neighbours, so each is measured in several orders.
    """
    train, test = coronary_splits()["pharmacy"]
    X, X_test = train.X[:GRAPH_ROWS], test.X[::4]
    print_row("Selector", "Reconstruction loss, sampled graph", "Exact graph", "Excess")
    for name, n_orders in GRAPH_ORDERS.items():
        sampled, exact = np.transpose([_both_graphs(name, X, X_test, seed) for seed in range(n_orders)])
        spreads = (f"{each.mean():.2f} ({each.min():.2f} to {each.max():.2f})" for each in (sampled, exact))
        print_row(name, *spreads, f"{sampled.mean() / exact.mean() - 1:+.1%}")


def _both_graphs(name, X, X_test, seed):
    shuffled = X[np.random.default_rng(seed).permutation(X.shape[0])]
    choices = selected(name, shuffled), selected(name, shuffled, max_records=None)
    return [reconstruct(X, X_test, columns, seed=0, effort=0.1).cross_entropy for columns in choices]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (selectors, graphs)}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(f"Choose from: {', '.join(parts)}.")
    for name in sys.argv[1:] or parts:
        parts[name]()
