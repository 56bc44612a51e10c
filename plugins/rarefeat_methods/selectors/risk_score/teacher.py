"""The large model that a score imitates: a lasso, a ridge, and a ridge on embeddings, all over the candidates."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import column_counts, row_blocks
from ohdsi_rarefeat.core.persons import Persons
from ohdsi_rarefeat.numerics.embedding import embed_rows, embed_sets
from ohdsi_rarefeat.numerics.lasso import LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import deviance
from ohdsi_rarefeat.numerics.logistic import LinearFit, fit_ridge
from ohdsi_rarefeat.plugin import TrainingData
from rarefeat_methods.selectors._blend import FoldAverage, cross_validate_all, set_problems
from rarefeat_methods.selectors._candidates import Candidates, find_candidates
from rarefeat_methods.selectors._thinning import MANY_ROWS, Thinning
from rarefeat_methods.selectors.risk_score.rows import first_of_each_class, shuffled_rows

RARITY_EXPONENT = 0.2  # among n training rows, a candidate must be seen in n to this power
CLUSTER_CODES = 50
MAX_ROWS_OF_A_CLASS = 150_000
FOLDS_OF_MANY_ROWS = 3
WEIGHT_EXPONENT = 0.25
EMBEDDING_WEIGHT = 0.1  # as a penalty weight, it brings the embeddings' effects into the range of the ridge's grid
SHARE_PRIOR_SCALE = 0.1  # in log-odds: how far the blend may typically stray from equal shares towards one model
HALF_TRUSTED_GAIN = 25  # at this gain in deviance, the fitted shares count as much as equal ones
CHANCE_LEAD = 6  # in held-out deviance: a lasso may lead the blend by this much where effects are many and small
CLEAR_LEAD = 16  # a lead of this much leaves no doubt


@dataclass(frozen=True, eq=False)
class Teacher:
    """Log-odds that are linear in the candidates' values, the row's embedding and the covariates."""

    candidates: Candidates
    vectors: np.ndarray
    """Candidates by the dimensions of the embedding."""
    fit: LinearFit
    """Over the candidates, then the embedding's dimensions."""
    gain: float
    """How far the codes lower the held-out deviance of the covariates-only model."""
    sparsity: float
    """From 0 to 1: how clearly the lasso alone beats the blend. The teacher's many small effects are then noise."""

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        return self.code_log_odds(X) + covariates @ self.fit.covariate_coef + self.fit.intercept

    def code_log_odds(self, X: sparse.csr_array) -> np.ndarray:
        """The part of each row's log-odds that its codes give."""
        of_sets, of_dimensions = np.split(self.fit.coef, [len(self.vectors)])
        exposures = map(self.candidates.exposure, row_blocks(X))
        return np.concatenate([each @ of_sets + embed_rows(each, self.vectors) @ of_dimensions for each in exposures])


def train_teacher(
    data: TrainingData,
    unlabelled: sparse.csr_array,
    hierarchy: Hierarchy,
    n_folds: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Teacher:
    """Find and embed the candidates in the `unlabelled` rows, then fit the three models to `data` and blend them."""
    sample, offset = _capped(data, rng)
    candidates = find_candidates(unlabelled, hierarchy, CLUSTER_CODES, len(sample.y) ** RARITY_EXPONENT)
    vectors = embed_sets(candidates.exposure(unlabelled), candidates.members, rng)
    folds = sample.persons.folds(n_folds if len(sample.y) <= MANY_ROWS else min(n_folds, FOLDS_OF_MANY_ROWS), rng)
    kept = Thinning.draw(sample, rng)
    models, gain, lasso_lead = _three_models(sample, kept, candidates, vectors, folds, n_jobs)
    trust = gain / (gain + HALF_TRUSTED_GAIN)
    equal_shares = LinearFit.average([model.fit for model in models])
    blend = LinearFit.average([_stack(models, sample, kept), equal_shares], [trust, 1 - trust])
    sparsity = float(np.clip((lasso_lead - CHANCE_LEAD) / (CLEAR_LEAD - CHANCE_LEAD), 0, 1))
    return Teacher(candidates, vectors, replace(blend, intercept=blend.intercept + offset), gain, sparsity)


def _capped(data: TrainingData, rng: np.random.Generator) -> tuple[TrainingData, float]:
    """At most `MAX_ROWS_OF_A_CLASS` cases and as many other rows, and the log-odds that undo the cap."""
    counts = np.bincount(data.y.astype(np.int64))
    if counts.max() <= MAX_ROWS_OF_A_CLASS:
        return data, 0.0
    rows = first_of_each_class(shuffled_rows(data.persons, rng), data.y, MAX_ROWS_OF_A_CLASS)
    kept = np.minimum(MAX_ROWS_OF_A_CLASS / counts, 1)
    persons = Persons(len(rows), data.y[rows], data.persons.of_row[rows])
    sample = replace(data, X=data.binary[rows], y=data.y[rows], covariates=data.covariates[rows], persons=persons)
    return sample, float(np.log(kept[0] / kept[1]))


def _three_models(
    data: TrainingData,
    kept: Thinning,
    candidates: Candidates,
    vectors: np.ndarray,
    folds: np.ndarray,
    n_jobs: int | None,
) -> tuple[list[FoldAverage], float, float]:
    """The cross-validated models, over the teacher's columns and the `kept` rows; its gain; and the lasso's lead.

    A candidate that is rare in the training rows acts through its embedding alone.
    """
    exposure = candidates.exposure(data.binary)
    n_sets, n_dimensions = vectors.shape
    frequent = np.flatnonzero(column_counts(exposure) >= len(data.y) ** RARITY_EXPONENT)
    n_single = int(np.searchsorted(frequent, candidates.n_single))
    sets, singles = set_problems(data, exposure[:, frequent], n_single, WEIGHT_EXPONENT, kept)
    weights = np.full(n_dimensions, EMBEDDING_WEIGHT)
    directions = embed_rows(exposure[kept.rows], vectors)
    embedded = LassoProblem(directions, sets.y, data.covariates[kept.rows], weights, copies=kept.copies)

    lasso, paths = cross_validate_all([sets, singles], [sets, embedded], folds[kept.rows], n_jobs)
    ridge, on_embedding = (min(path, key=lambda point: deviance(sets.y, point.held_out, kept.copies)) for path in paths)
    width = n_sets + n_dimensions
    models = [
        _widened(lasso.average, frequent[: len(lasso.problem.weights)], width),
        _widened(ridge, frequent, width),
        _widened(on_embedding, np.arange(n_sets, width), width),
    ]
    mean = np.mean([model.held_out for model in models], axis=0)
    lasso_lead = deviance(sets.y, mean, kept.copies) - deviance(sets.y, lasso.average.held_out, kept.copies)
    return models, lasso.gain + max(-lasso_lead, 0), lasso_lead


def _widened(model: FoldAverage, columns: np.ndarray, width: int) -> FoldAverage:
    """The same model over `width` columns, among which its own are `columns`."""
    coef = np.zeros(width)
    coef[columns] = model.fit.coef
    return replace(model, fit=replace(model.fit, coef=coef))


def _stack(models: list[FoldAverage], data: TrainingData, kept: Thinning) -> LinearFit:
    """The calibrated blend. The shares start equal, and move as far as the cases can tell them apart."""
    rows = kept.rows.repeat(kept.copies)
    held_out = np.column_stack([model.held_out for model in models]).repeat(kept.copies, axis=0)
    mean = held_out.mean(axis=1, keepdims=True)
    unpenalised = np.hstack([mean, data.covariates[rows]])
    stack = fit_ridge(held_out - mean, data.y[rows], unpenalised, SHARE_PRIOR_SCALE)
    shares = stack.coef + (stack.covariate_coef[0] - stack.coef.sum()) / len(models)
    adjustment = LinearFit(np.zeros_like(models[0].fit.coef), stack.covariate_coef[1:], stack.intercept, True)
    return LinearFit.average([*(model.fit for model in models), adjustment], [*shares, 1])
