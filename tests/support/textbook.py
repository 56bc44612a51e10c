"""Dense versions of the unsupervised methods, written straight from their definitions, and data to try them on."""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist


def themed_records(n_rows, n_columns, seed, n_themes=6):
    """Binary rows whose codes come from overlapping themes."""
    rng = np.random.default_rng(seed)
    themes = rng.random((n_themes, n_columns)) ** 4
    present = rng.random((n_rows, n_themes)) < 0.3
    return (rng.random((n_rows, n_columns)) < 0.05 + 0.6 * present @ themes).astype(float)


def neighbours(X, k):
    distances = cdist(X, X, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


def graph(X, k):
    W = np.zeros((len(X), len(X)))
    np.put_along_axis(W, neighbours(X, k), 1, axis=1)
    return np.maximum(W, W.T)


def laplacian_scores(X, W):
    D = np.diag(W.sum(axis=1))
    centred = X - (D @ X).sum(axis=0) / D.sum()
    return np.diag(centred.T @ (D - W) @ centred) / np.diag(centred.T @ D @ centred)


def embedding(W, n):
    D = np.diag(W.sum(axis=1))
    return linalg.eigh(D - W, D)[1][:, 1 : n + 1]


def least_angle(X, y, k):
    """Equations 2.4 to 2.13 of Efron et al. (2004)."""
    X, y, beta = X - X.mean(axis=0), y - y.mean(), np.zeros(X.shape[1])
    active = [np.abs(X.T @ y).argmax()]
    for _ in range(k):
        c = X.T @ (y - X @ beta)
        direction = np.linalg.solve(X[:, active].T @ X[:, active], np.sign(c[active]))
        a, level = X.T @ X[:, active] @ direction, np.abs(c).max()
        others = np.setdiff1d(np.arange(X.shape[1]), active)
        steps = np.array([(level - c[others]) / (1 - a[others]), (level + c[others]) / (1 + a[others])])
        steps = np.where(steps > 0, steps, np.inf).min(axis=0)
        beta[active] += steps.min() * direction
        active.append(others[steps.argmin()])
    return beta


def explained(X, columns, weights):
    """The weighted variance of all columns that least squares on `columns` explains."""
    X = X - X.mean(axis=0)
    fitted = X[:, columns] @ np.linalg.lstsq(X[:, columns], X)[0]
    return (fitted**2).mean(axis=0) @ weights
