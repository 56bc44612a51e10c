"""`python -m benchmarks.longer_training` prints what four times the training gains each network, on every core."""

import math

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score

import ohdsi_rarefeat as rf
from benchmarks import nhds
from benchmarks.databases import coronary_splits
from benchmarks.harness import print_row
from benchmarks.unsupervised import selected
from ohdsi_rarefeat.numerics.reconstruction import reconstruct

TIMES = 4
ANN_SPLITS = 5
SEEDS = {"cae": 3, "aefs": 1}  # seeds change what `cae` chooses


def reconstruction(train, test, selector):
    columns = selected(selector, train.X, train.hierarchy)
    losses = (reconstruct(train.X, test.X, columns, seed=0, effort=effort).cross_entropy for effort in (1, TIMES))
    return [f"Reconstruction from `{selector}`", *_compared(*losses), "", ""]


def autoencoder(train, test, name):
    """The selector trains longer, and its choice is judged as a study would."""
    judged = [[_judged(train, test, columns) for columns in _choices(train, name, seed)] for seed in range(SEEDS[name])]
    losses, aurocs = np.mean(judged, axis=0).T
    return [f"`{name}`", *_compared(*losses), *_compared(*aurocs)]


def _choices(train, name, seed):
    usual = rf.make_selector(name, random_state=seed).fit(train.X, hierarchy=train.hierarchy)
    n_steps = TIMES * usual.n_steps_
    more = {"n_steps": n_steps} if name == "aefs" else {"epochs": math.ceil(n_steps * usual.batch_size / len(train.y))}
    return np.concatenate(usual.groups_), selected(name, train.X, train.hierarchy, random_state=seed, **more)


def _judged(train, test, columns):
    loss = reconstruct(train.X, test.X, columns, seed=0).cross_entropy
    known, scored = (data.take_rows(~np.isnan(data.y)) for data in (train, test))
    model = rf.make_model("xgboost").fit(known.X[:, columns], known.y, person_ids=known.rows.person_id)
    return loss, roc_auc_score(scored.y, model.decision_function(scored.X[:, columns]))


def ann():
    """It stops by cross-validation, so only shorter strides make it train for longer."""
    adults, usual = nhds.discharges(min_age=50, ids="odd"), rf.make_model("ann")
    longer = rf.make_model("ann", learning_rate=usual.learning_rate / TIMES, max_epochs=TIMES * usual.max_epochs)
    aurocs = np.empty((2, ANN_SPLITS))
    for seed in range(ANN_SPLITS):
        train, test = nhds.prediction_split(adults, seed)
        for n, model in enumerate((usual, longer)):
            model.fit(train.X, train.y, covariates=train.covariates)
            aurocs[n, seed] = roc_auc_score(test.y, model.decision_function(test.X, test.covariates))
    return ["`ann`", "", "", *_compared(*aurocs.mean(axis=1))]


def _compared(usual, longer):
    return f"{usual:.3f}, {longer:.3f}", f"{usual / longer - 1:+.1%}"


def main():
    parts = [(reconstruction, "greedy"), (reconstruction, "mcfs"), (autoencoder, "cae"), (autoencoder, "aefs")]
    splits = coronary_splits()
    jobs = [(name, delayed(part)(*split, method)) for part, method in parts for name, split in splits.items()]
    names, calls = zip(*jobs, ("NHDS", delayed(ann)()), strict=True)
    print_row("Data", "Network", "Nats: usual, longer", "Difference", "AUROC: usual, longer", "Difference")
    for name, cells in zip(names, Parallel(-1, return_as="generator")(calls), strict=True):
        print_row(name, *cells)


if __name__ == "__main__":
    main()
