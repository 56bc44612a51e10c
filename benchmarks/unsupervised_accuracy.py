"""`python -m benchmarks.unsupervised_accuracy [PART...]` prints the tables of `docs/methods/unsupervised.md`."""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

import ohdsi_rarefeat as rf
from benchmarks import nhds
from benchmarks.databases import simulated_database
from benchmarks.unsupervised import SELECTORS, selected
from ohdsi_rarefeat.core.splits import Persons
from ohdsi_rarefeat.numerics.reconstruction import reconstruct

PERSONS = 200_000  # about 50,000 of them enter the coronary cohort
GRAPH_ROWS = 200_000


def selectors():
    """Every selector on the NHDS reconstruction task."""
    train, test = nhds.reconstruction_split(seed=0)
    _line("Selector", "Held-out nats", "Against prevalence", "Mortality AUROC", "Mean depth")
    losses = []
    for name, parameters in [*((name, {}) for name in SELECTORS), ("cae", {"depth_weighted": True})]:
        columns = selected(name, train.X, train.hierarchy, **parameters)
        losses.append(reconstruct(train.X, test.X, columns, seed=0).cross_entropy)
        model = rf.make_model("xgboost").fit(train.X[:, columns], train.y)
        auroc = roc_auc_score(test.y, model.decision_function(test.X[:, columns]))
        figures = f"{losses[-1]:.2f}", f"{losses[-1] / losses[0] - 1:+.1%}", f"{auroc:.3f}"
        _line(" ".join([name, *parameters]), *figures, f"{train.hierarchy.depth[columns].mean():.2f}")


def training():
    """What four times the training would gain, from `greedy`'s features."""
    _line("Data set", "Training size", "Held-out nats", "With four times the steps", "Excess")
    for name, (train, test) in _coronary().items():
        columns = selected("greedy", train.X, train.hierarchy)
        usual, longer = (reconstruct(train.X, test.X, columns, seed=0, effort=e).cross_entropy for e in (1, 4))
        _line(name, "{:,} x {:,}".format(*train.X.shape), f"{usual:.3f}", f"{longer:.3f}", f"{usual / longer - 1:.1%}")


def graphs():
    """What sampling the neighbour graph costs, at a size where the exact one can still be built."""
    train, test = _coronary()["pharmacy"]
    X, X_test = train.X[:GRAPH_ROWS], test.X[::4]
    _line("Selector", "Held-out nats, sampled graph", "Exact graph", "Excess")
    for name in ("laplacian", "mcfs"):
        choices = selected(name, X), selected(name, X, max_records=None)
        sampled, exact = (reconstruct(X, X_test, columns, seed=0, effort=0.3).cross_entropy for columns in choices)
        _line(name, f"{sampled:.2f}", f"{exact:.2f}", f"{sampled / exact - 1:+.1%}")


def _coronary():
    with simulated_database(PERSONS) as path:
        datasets = rf.extract(rf.load_study("cad_mortality"), rf.connect(path))
    masks = {name: Persons(d.X.shape[0], None, d.rows.person_id).sample(0.67, 0) for name, d in datasets.items()}
    return {name: (d.take_rows(masks[name]), d.take_rows(np.invert(masks[name]))) for name, d in datasets.items()}


def _line(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (selectors, training, graphs)}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(f"Choose from: {', '.join(parts)}.")
    for name in sys.argv[1:] or parts:
        parts[name]()
