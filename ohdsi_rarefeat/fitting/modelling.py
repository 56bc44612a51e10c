"""Fits one model to the training rows of one split, and scores the validation rows."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.design.plan import Analysis
from ohdsi_rarefeat.fitting.inputs import ModelInputs
from ohdsi_rarefeat.fitting.scoring import describe, scored, training_rows
from ohdsi_rarefeat.plugin.base import Aggregator, Model
from ohdsi_rarefeat.plugin.evaluation import Evaluation, TrainedAnalysis
from ohdsi_rarefeat.plugin.fits import AnalysisFit, SelectionFit
from ohdsi_rarefeat.plugin.offers import HasShapValues, Linear, Saveable, notes_of
from ohdsi_rarefeat.results.gate.groups import Describer
from ohdsi_rarefeat.results.gate.models import covariate_support, feature_support, may_leave, protect

STAYS_AT_THE_SITE = "The model itself stays at the site, since it has no parameter min_cell_count to protect it."


def fit_model(
    split: Split, analysis: Analysis, selection: SelectionFit, evaluations: Mapping[str, Evaluation]
) -> AnalysisFit:
    """Without a selection, `selection` is empty and the model sees only the covariates."""
    assert analysis.model is not None
    training_rows(split, supervised=True)
    model: Model = analysis.model.make({"random_state": split.seed, "n_jobs": 1})
    protect(model, split)
    aggregator = analysis.aggregator.make({}) if analysis.aggregator else None
    if isinstance(model, Saveable) or may_leave(model, split):
        fit = _fit_in_shareable_terms(model, aggregator, selection, split, evaluations)
    else:
        features = _chosen_features(aggregator, selection, split)
        fit = _fit(TrainedAnalysis(model, features, split.dataset.covariates.to_numpy(), split), evaluations)
    if isinstance(model, Saveable | Linear | HasShapValues) and not fit.may_leave:
        fit.notes.append(STAYS_AT_THE_SITE)
    return fit


def _fit(inputs: TrainedAnalysis, evaluations: Mapping[str, Evaluation]) -> AnalysisFit:
    model = inputs.estimator
    assert isinstance(model, Model)
    rows = training_rows(inputs.split, supervised=True)
    outcome = inputs.split.outcome.take(rows)
    model.fit(inputs.features[rows], outcome.y, covariates=inputs.covariates[rows], person_ids=outcome.persons)
    fit = scored(inputs, evaluations)
    fit.notes = notes_of(model)
    return fit


def _chosen_features(aggregator: Aggregator | None, selection: SelectionFit, split: Split) -> sparse.csr_array:
    """From the columns just as the selector chose them, rare ones included."""
    X = split.view(selection.with_ancestors).X
    if aggregator is None or not selection.chosen:
        return X[:, :0]
    return sparse.csr_array(aggregator.aggregate(X, [np.array(columns) for columns in selection.chosen]))


def _fit_in_shareable_terms(
    model: Model,
    aggregator: Aggregator | None,
    selection: SelectionFit,
    split: Split,
    evaluations: Mapping[str, Evaluation],
) -> AnalysisFit:
    """The model is shared as it was validated, so none of its terms may name a rare code or describe a few persons."""
    k = split.min_cell_count
    view = split.view(selection.with_ancestors)
    terms = _terms(aggregator, selection, split)
    inputs = ModelInputs.of(_common_terms([each for each in terms if each], selection, split), aggregator)
    features = inputs.features(inputs.code_matrix(view))
    # An aggregator with several features for a group can still make a rare one.
    is_rare = feature_support(split, features) < k
    if is_rare.any():
        features = (features @ sparse.diags_array(~is_rare, dtype=features.dtype)).sorted_indices()
    covariates = view.covariates.to_numpy()
    is_rare_covariate = covariate_support(split, covariates) < k
    trained = TrainedAnalysis(model, features, np.where(is_rare_covariate, 0.0, covariates), split)
    fit = _fit(trained, evaluations)
    describe(fit, trained, inputs, selection.groups)
    fit.may_leave = may_leave(model, split)
    if len(inputs.groups) < len(set(terms)) or is_rare_covariate.any():
        fit.notes.insert(0, f"Terms that fewer than {k} training persons have were left out, so that it can be shared.")
    return fit


def _terms(aggregator: Aggregator | None, selection: SelectionFit, split: Split) -> list[Expression | None]:
    """The expression for each feature that the aggregator makes, or None if it has none."""
    if aggregator is None or not selection.chosen:
        return []
    describer = Describer.of_training(split, selection.with_ancestors)
    known = {tuple(selection.chosen[group.position]): group.expression for group in selection.groups}
    sources = aggregator.sources([np.array(columns) for columns in selection.chosen])
    columns = (tuple(np.asarray(source).tolist()) for source in sources)
    return [known.get(each) or describer.express(each) for each in columns]


def _common_terms(terms: Sequence[Expression], selection: SelectionFit, split: Split) -> list[Expression]:
    """Each once, and only those that enough persons with a known outcome have, and enough lack."""
    distinct = list(dict.fromkeys(terms))
    inputs = ModelInputs.of(distinct, None)
    support = feature_support(split, inputs.features(inputs.code_matrix(split.view(selection.with_ancestors))))
    return [term for term, n in zip(distinct, support, strict=True) if n >= split.min_cell_count]
