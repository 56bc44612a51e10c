"""Fits one model to the training rows of one split, and scores the validation rows."""

import json
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import mode

from ohdsi_rarefeat.design.plan import Analysis
from ohdsi_rarefeat.fitting.fits import ModelFit
from ohdsi_rarefeat.fitting.selecting import Needs, checked_scores
from ohdsi_rarefeat.fitting.splitting import Split
from ohdsi_rarefeat.results.gate import smallest_cell
from ohdsi_rarefeat.stats import best_f1_threshold

SHAP_ROWS, SHAP_VALUES = 5_000, 20_000_000


def fit_model(
    split: Split, analysis: Analysis, groups: list[list[int]], with_ancestors: bool, needs: Needs
) -> ModelFit:
    assert analysis.model is not None
    data, k = split.data, needs.min_cell_count
    model = analysis.model.make({"random_state": split.seed, "n_jobs": 1})
    if "min_leaf_persons" in model.get_params():
        model.set_params(min_leaf_persons=max(k, model.min_leaf_persons))
    train, test = needs.require_training(split, labelled=True), split.validation()
    fit = ModelFit(groups=groups)
    features = _features(split, analysis, fit, with_ancestors)
    covariates = data.dataset.covariates.to_numpy()
    if hasattr(model, "to_json"):
        # It will be shared as it was validated, so no term may describe fewer persons than the threshold.
        rare, rare_covariates = np.split(_support(split, features, covariates) < k, [features.shape[1]])
        if rare.any():
            fit.groups = [list(each) for each in dict.fromkeys(tuple(fit.sources[j]) for j in np.flatnonzero(~rare))]
            features = _features(split, analysis, fit, with_ancestors)
            # An aggregator with several features for a group makes the rare ones again.
            is_common = _support(split, features, covariates)[: features.shape[1]] >= k
            features = (features @ sparse.diags_array(is_common.astype(features.dtype))).sorted_indices()
        covariates = np.where(rare_covariates, 0.0, covariates)
        if rare.any() or rare_covariates.any():
            fit.notes.append(
                f"Terms that fewer than {k} training persons have were left out, so that it can be shared."
            )
    model.fit(features[train], data.y[train], covariates=covariates[train], person_ids=data.persons.of_row[train])
    fit.notes += [str(note) for note in getattr(model, "notes_", [])]
    fit.scores = checked_scores(model, features[test], covariates[test])
    if split.is_fold:
        return fit
    if needs.threshold and hasattr(model, "threshold_"):
        fit.threshold = float(model.threshold_)
    elif needs.threshold:
        fit.threshold = best_f1_threshold(data.y[train], checked_scores(model, features[train], covariates[train]))
    _describe(model, fit, split, features, covariates, needs)
    return fit


def _features(split: Split, analysis: Analysis, fit: ModelFit, with_ancestors: bool) -> sparse.csr_array:
    X = split.data.view(with_ancestors).X
    if analysis.aggregator is None or not fit.groups:
        fit.sources = []
        return sparse.csr_array((X.shape[0], 0), dtype=np.float32)
    aggregator, groups = analysis.aggregator.make({}), [np.array(group) for group in fit.groups]
    fit.sources = [np.asarray(each).tolist() for each in aggregator.sources(groups)]
    return sparse.csr_array(aggregator.aggregate(X, groups))


def _support(split: Split, features: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
    """For each feature and covariate, the training persons on its rarer side. A constant one describes them all."""
    data, train = split.data, split.training()
    unusual = covariates[train] != mode(covariates[train], axis=0).mode
    having = data.persons_by_column(sparse.hstack([features[train], unusual], format="csr"), train)
    return smallest_cell(having, data.n_persons(train) - having)


def _describe(
    model: Any, fit: ModelFit, split: Split, features: sparse.csr_array, covariates: np.ndarray, needs: Needs
) -> None:
    """Keep what the model offers about itself."""
    if hasattr(model, "to_json"):
        fit.saved = json.loads(json.dumps(model.to_json()))
    if hasattr(model, "coef_") and hasattr(model, "intercept_"):
        fit.coefficients = np.append(model.intercept_, model.coef_).astype(np.float64)
        fit.support = np.append(split.data.n_persons(split.training()), _support(split, features, covariates))
    if needs.shap and hasattr(model, "shap_values") and split.validation().any():
        rows = np.flatnonzero(split.validation())
        n_rows = min(len(rows), SHAP_ROWS, SHAP_VALUES // (1 + features.shape[1]))
        rows = np.sort(np.random.default_rng(split.seed).choice(rows, n_rows, replace=False))
        values = np.asarray(model.shap_values(features[rows], covariates=covariates[rows]))
        present = np.hstack([features[rows].toarray() != 0, covariates[rows] > np.median(covariates[rows], axis=0)])
        summaries = [_summary(each, where, rows, split) for each, where in zip(values.T, present.T, strict=True)]
        fit.shap = np.array(summaries).reshape(-1, 6)


def _summary(values: np.ndarray, present: np.ndarray, rows: np.ndarray, split: Split) -> list[float]:
    sides = [
        (values[side].mean(), values[side].std()) if side.any() else (np.nan, np.nan) for side in (present, ~present)
    ]
    persons = smallest_cell(split.data.n_persons(rows[present]), split.data.n_persons(rows[~present]))
    return [np.abs(values).mean(), *sides[0], *sides[1], persons]
