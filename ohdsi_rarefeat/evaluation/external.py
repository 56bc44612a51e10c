"""External validation: the tables about how other sites' models do on this site's whole cohort."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import group_matrix
from ohdsi_rarefeat.evaluation import Rows
from ohdsi_rarefeat.evaluation.prediction import Scored, prediction_rows
from ohdsi_rarefeat.fitting.fits import NOT_ESTIMABLE, WITHHELD, ModelFit
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.fitting.splitting import Split
from ohdsi_rarefeat.results.gate import Gate, smallest_cell

_TABLES = {"performance": "external_validation", "risk_strata": "external_strata"}


def external_rows(
    models: Mapping[str, SavedModel], split: Split, site: Mapping[str, Any], evaluations: Collection[str], gate: Gate
) -> Rows:
    """`models` are those of the split's data set. Nothing is learned here, so every row with an outcome is scored."""
    data = split.data
    scored = Scored(data.y[data.labelled], data.persons.of_row[data.labelled], gate)
    for name, model in models.items():
        fit, about = _refusal(model, split, site, gate), _about(model)
        if fit is None:
            X = model.code_matrix(data.view(model.file.with_ancestors))
            scores = model.log_odds(X[data.labelled], data.dataset.covariates[data.labelled])
            fit = ModelFit(sources=[each.tolist() for each in model.sources], scores=scores)
            about |= _coverage(model, X)
            yield "missing_features", model.codes[model.is_missing(X)].drop(columns="block").assign(analysis=name)
        for table, rows in prediction_rows(scored, {name: fit}, {name: about}, evaluations):
            if table in _TABLES:
                yield _TABLES[str(table)], rows


def _refusal(model: SavedModel, split: Split, site: Mapping[str, Any], gate: Gate) -> ModelFit | None:
    file, k = model.file, gate.min_cell_count
    same_source = (file.cdm_source_name, file.cdm_holder) == (site["cdm_source_name"], site["cdm_holder"])
    if file.database_id == site["database_id"] or (file.cdm_source_name and same_source):
        return ModelFit(NOT_ESTIMABLE, ["The model was fitted to this database, so it is not external here."])
    # The whole cohort's cases would give away those of a small part, since the split's shares are known.
    if smallest_cell(*split.cells(split.training()), *split.cells(split.validation())) < k:
        return ModelFit(WITHHELD, [f"A part of the split has fewer than {k} persons with or without the outcome."])
    return None


def _about(model: SavedModel) -> dict[str, Any]:
    file = model.file
    selection = file.analysis.partition("+")[0] if file.aggregator else None
    return {"selection": selection, "aggregator": file.aggregator, "model": file.model, "fitted_at": file.database_id}


def _coverage(model: SavedModel, X: sparse.csr_array) -> dict[str, int]:
    missing, members = model.is_missing(X), group_matrix(model.sources, X.shape[1]).T
    n_lost = np.sum((members @ missing > 0) & (members @ (model.in_use & ~missing) == 0))
    return {"n_codes": int(model.in_use.sum()), "n_missing_codes": int(missing.sum()), "n_empty_features": int(n_lost)}
