"""The large model that a score imitates: a lasso, a ridge, and a ridge on embeddings, all over the candidates."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.numerics.embedding import embed_rows, embed_sets
from ohdsi_rarefeat.numerics.lasso import LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import deviance
from ohdsi_rarefeat.numerics.logistic import LinearFit, fit_ridge
from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods.selectors._blend import FoldAverage, cross_validate_all, set_problems
from rarefeat_methods.selectors._candidates import Candidates

WEIGHT_EXPONENT = 0.25
EMBEDDING_WEIGHT = 0.1  # as a penalty weight, it brings the embeddings' effects into the range of the ridge's grid
SHARE_PRIOR_SCALE = 0.1  # in log-odds: how far the blend may typically stray from equal shares towards one model


@dataclass(frozen=True, eq=False)
class Embedding:
    """Places a row by the company that its codes keep."""

    candidates: Candidates
    vectors: np.ndarray
    """Candidates by dimensions."""

    @staticmethod
    def learn(X: sparse.csr_array, candidates: Candidates, rng: np.random.Generator) -> "Embedding":
        return Embedding(candidates, embed_sets(presence(X @ candidates.members), candidates.members, rng))

    def of(self, X: sparse.csr_array) -> np.ndarray:
        return embed_rows(self.candidates.exposure(X), self.vectors)


@dataclass(frozen=True, eq=False)
class Teacher:
    """Log-odds that are linear in the candidates' values, the row's embedding and the covariates."""

    embedding: Embedding
    fit: LinearFit
    """Over the candidates, then the embedding's dimensions."""
    gain: float
    """How far the codes lower the held-out deviance of the covariates-only model."""

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        exposure = self.embedding.candidates.exposure(X)
        of_sets, of_dimensions = np.split(self.fit.coef, [exposure.shape[1]])
        embedded = embed_rows(exposure, self.embedding.vectors) @ of_dimensions
        return replace(self.fit, coef=of_sets).log_odds(exposure, covariates) + embedded


def train_teacher(
    data: TrainingData, embedding: Embedding, min_rows: float, folds: np.ndarray, n_jobs: int | None
) -> Teacher:
    """Cross-validate the three models, and blend them by their held-out predictions.

    A candidate with fewer than `min_rows` training rows acts through its embedding alone.
    """
    exposure = embedding.candidates.exposure(data.binary)
    n_sets, n_dimensions = embedding.vectors.shape
    frequent = np.flatnonzero(np.diff(exposure.indptr) >= min_rows)
    n_single = int(np.searchsorted(frequent, embedding.candidates.n_single))
    sets, singles = set_problems(data, exposure[:, frequent], n_single, WEIGHT_EXPONENT)
    weights = np.full(n_dimensions, EMBEDDING_WEIGHT)
    embedded = LassoProblem(embed_rows(exposure, embedding.vectors), data.y, data.covariates, weights)

    lasso, paths = cross_validate_all([sets, singles], [sets, embedded], folds, n_jobs)
    ridge, on_embedding = (min(path, key=lambda point: deviance(data.y, point.held_out)) for path in paths)
    width = n_sets + n_dimensions
    models = [
        _widened(lasso.average, frequent[: len(lasso.problem.weights)], width),
        _widened(ridge, frequent, width),
        _widened(on_embedding, np.arange(n_sets, width), width),
    ]
    mean = np.mean([model.held_out for model in models], axis=0)
    beyond_lasso = deviance(data.y, lasso.average.held_out) - deviance(data.y, mean)
    return Teacher(embedding, _blend(models, data), lasso.gain + max(beyond_lasso, 0))


def _widened(model: FoldAverage, columns: np.ndarray, width: int) -> FoldAverage:
    """The same model over `width` columns, among which its own are `columns`."""
    coef = np.zeros(width)
    coef[columns] = model.fit.coef
    return replace(model, fit=replace(model.fit, coef=coef))


def _blend(models: list[FoldAverage], data: TrainingData) -> LinearFit:
    """The calibrated blend. The shares start equal, and move as far as the cases can tell them apart."""
    held_out = np.column_stack([model.held_out for model in models])
    mean = held_out.mean(axis=1, keepdims=True)
    unpenalised = np.hstack([mean, data.covariates])
    stack = fit_ridge(held_out - mean, data.y, unpenalised, SHARE_PRIOR_SCALE)
    shares = stack.coef + (stack.covariate_coef[0] - stack.coef.sum()) / len(models)
    adjustment = LinearFit(np.zeros_like(models[0].fit.coef), stack.covariate_coef[1:], stack.intercept, True)
    return LinearFit.average([*(model.fit for model in models), adjustment], [*shares, 1])
