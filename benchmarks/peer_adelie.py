"""The tree-guided lasso from fastcluster and adelie. Usage: python peer_adelie.py workflow|path FOLDER

adelie needs NumPy 1, so this script runs in an environment of its own and imports nothing from the project.
supervised.py describes the files. Reading and writing them is not timed.
"""

import os
import sys
import time

import adelie
import fastcluster
import numpy as np
from scipy import io, sparse
from scipy.spatial.distance import squareform


def read(name):
    return np.loadtxt(f"{name}.csv", delimiter=",", ndmin=2)


def lasso(design, y, penalty, **options):
    """The penalties, and a row for each: the intercept, then the coefficients."""
    matrix = adelie.matrix.sparse(sparse.csc_matrix(design).sorted_indices())
    state = adelie.grpnet(matrix, adelie.glm.binomial(y), penalty=penalty, progress_bar=False, **options)
    return state.lmdas, sparse.hstack([state.intercepts[:, None], state.betas], format="csr")


def nodes_of(X):
    scaled = X @ sparse.diags(1 / np.sqrt(X.getnnz(axis=0)))
    distances = 1 - squareform((scaled.T @ scaled).toarray(), checks=False)
    leaves = [[j] for j in range(X.shape[1])]
    for a, b, height, size in fastcluster.linkage(distances, "average", preserve_input=False):
        leaves.append(leaves[int(a)] + leaves[int(b)] if height < 1 and size <= 50 else [])
    leaves = [node for node in leaves if node]
    starts = np.cumsum([0, *map(len, leaves)])
    return sparse.csc_matrix((np.ones(starts[-1]), np.concatenate(leaves), starts))


def replicate_fit(X, y, covariates, folds):
    X, y, covariates, folds = (part[folds >= 0] for part in (X, y, covariates, folds))
    frequent = np.flatnonzero(X.getnnz(axis=0) >= len(y) ** 0.2)
    A = nodes_of(X[:, frequent])
    design = sparse.hstack([covariates, X[:, frequent] @ A], format="csr")
    penalty = np.append(np.zeros(covariates.shape[1]), A.getnnz(axis=0) ** 0.25)
    strengths, fits = lasso(design, y, penalty)
    scores = np.empty((len(y), len(strengths)))
    for out in (folds == fold for fold in np.unique(folds)):
        _, part = lasso(design[~out], y[~out], penalty, lmda_path=strengths, early_exit=False)
        scores[out] = (design[out] @ part[:, 1:].T).toarray() + part[:, 0].toarray().T
    hits = y[np.argsort(-scores, axis=0)]
    areas = (hits * hits.cumsum(axis=0) / np.arange(1, len(y) + 1)[:, None]).sum(axis=0)
    unpenalised, effects = np.split(fits[areas.argmax()].toarray()[0], [1 + covariates.shape[1]])
    return np.append(unpenalised, np.bincount(frequent, A @ effects, X.shape[1]))


def workflow(X, y, covariates):
    folds, start = read("folds").T, time.perf_counter()
    fits = [replicate_fit(X, y, covariates, one) for one in folds]
    return time.perf_counter() - start, sparse.csr_matrix(fits)


def path(X, y, covariates):
    design, strengths = sparse.hstack([covariates, X], format="csc").sorted_indices(), read("strengths")[:, 0]
    penalty, start = np.append(np.zeros(covariates.shape[1]), read("weights")), time.perf_counter()
    _, fits = lasso(design, y, penalty, lmda_path=strengths, early_exit=False)
    return time.perf_counter() - start, fits


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    job = {"workflow": workflow, "path": path}[sys.argv[1]]
    seconds, fits = job(io.mmread("X.mtx").tocsr(), read("y")[:, 0], read("covariates"))
    io.mmwrite("fits.mtx", fits.T)
    print(seconds)
