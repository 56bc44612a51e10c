"""Fits one model to the training rows of one split, and scores the validation rows."""

import json
from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.stats import mode

from ohdsi_rarefeat.core.outcomes import smallest_cell
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.design.plan import Analysis
from ohdsi_rarefeat.fitting.scoring import scored, training_rows
from ohdsi_rarefeat.plugin.evaluation import Evaluation, TrainedAnalysis
from ohdsi_rarefeat.plugin.fits import AnalysisFit, Group
from ohdsi_rarefeat.plugin.offers import Linear, Saveable, notes_of


def fit_model(
    split: Split,
    analysis: Analysis,
    groups: list[list[int]],
    with_ancestors: bool,
    evaluations: Mapping[str, Evaluation],
) -> AnalysisFit:
    assert analysis.model is not None
    k = split.min_cell_count
    model = analysis.model.make({"random_state": split.seed, "n_jobs": 1})
    if "min_leaf_persons" in model.get_params():
        model.set_params(min_leaf_persons=max(k, model.min_leaf_persons))
    train = training_rows(split, supervised=True)
    X = split.view(with_ancestors).X
    features, sources = _features(X, analysis, groups)
    covariates = split.dataset.covariates.to_numpy()
    notes = []
    if isinstance(model, Saveable):
        rare, rare_covariates = np.split(_support(split, features, covariates) < k, [features.shape[1]])
        if rare.any():
            groups = [list(each) for each in dict.fromkeys(tuple(sources[j]) for j in np.flatnonzero(~rare))]
            features, sources = _features(X, analysis, groups)
            is_common = _support(split, features, covariates)[: features.shape[1]] >= k
            features = (features @ sparse.diags_array(is_common.astype(features.dtype))).sorted_indices()
        covariates = np.where(rare_covariates, 0.0, covariates)
        if rare.any() or rare_covariates.any():
            notes.append(f"Terms that fewer than {k} training persons have were left out, so that it can be shared.")
    outcome = split.outcome.take(train)
    model.fit(features[train], outcome.y, covariates=covariates[train], person_ids=outcome.persons)
    fit = scored(TrainedAnalysis(model, features, covariates, split), evaluations)
    fit.notes = notes + notes_of(model)
    fit.groups = groups
    fit.features = [Group(each) for each in sources]
    if isinstance(model, Saveable) and not split.is_fold:
        fit.saved = json.loads(json.dumps(model.to_json()))
    if isinstance(model, Linear) and not split.is_fold:
        fit.coefficients = np.append(model.intercept_, model.coef_).astype(np.float64)
        fit.support = np.append(outcome.n_persons(), _support(split, features, covariates))
    return fit


def _features(
    X: sparse.csr_array, analysis: Analysis, groups: list[list[int]]
) -> tuple[sparse.csr_array, list[list[int]]]:
    if analysis.aggregator is None or not groups:
        return sparse.csr_array((X.shape[0], 0), dtype=np.float32), []
    aggregator = analysis.aggregator.make({})
    arrays = [np.array(group) for group in groups]
    sources = [np.asarray(each).tolist() for each in aggregator.sources(arrays)]
    return sparse.csr_array(aggregator.aggregate(X, arrays)), sources


def _support(split: Split, features: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
    """For each feature and covariate, the training persons on its rarer side. A constant one describes them all."""
    is_unusual = covariates != mode(covariates[split.training], axis=0).mode
    having = split.count_persons(sparse.hstack([features, is_unusual], format="csr"), split.training)
    return smallest_cell(having, split.outcome.n_persons(split.training) - having)
