"""External validation: how other sites' models do on this site's whole cohort."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import Piece, Row
from ohdsi_rarefeat.evaluation.assembly import evaluation_pieces
from ohdsi_rarefeat.evaluation.performance import performance_pieces
from ohdsi_rarefeat.fitting.coverage import Coverage, can_test
from ohdsi_rarefeat.fitting.saved_covariates import covariates_for, obstacle_elsewhere
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.fitting.splitter import entered_from
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import NOT_ESTIMABLE, WITHHELD, AnalysisFit, FittedSplit
from ohdsi_rarefeat.results.gate.scores import screened
from ohdsi_rarefeat.results.schema import built_in

_EXTERNAL_TABLES = {"performance": "external_validation", "risk_strata": "external_strata"}


def external_pieces(
    models: Mapping[str, SavedModel], own: FittedSplit, site: Mapping[str, Any], evaluations: Mapping[str, Evaluation]
) -> Iterator[Piece]:
    """`models` are those of the same data set as `own`. Every row that is new to a model is scored."""
    split = own.split
    measuring = {name: each for name, each in evaluations.items() if built_in("performance") in each.tables}
    for name, model in models.items():
        everyone = replace(split, held_out=_new_rows(model, split, site))
        fit = _refusal(model, everyone, split)
        if fit is None:
            X = model.code_matrix(split.view(model.file.with_ancestors))
            fit = _scored(model, X, everyone)
            # Naming only the codes that nobody has would show which of the others a few persons have.
            coverage = Coverage.of(model, X, split, everyone.held_out)
            fit.about = dict(coverage.summary())
            missing = model.codes[coverage.is_missing].drop(columns="block").drop_duplicates("feature_id")
            yield built_in("missing_features"), missing.assign(analysis=name)
        fit.about |= _about(model)
        fitted = screened(FittedSplit(own.name, everyone, analyses={name: fit}, failures=own.failures))
        for table, rows in chain(performance_pieces(fitted), evaluation_pieces(fitted, measuring)):
            if table.name in _EXTERNAL_TABLES:
                yield built_in(_EXTERNAL_TABLES[table.name]), rows


def _new_rows(model: SavedModel, split: Split, site: Mapping[str, Any]) -> np.ndarray:
    """A mask of the rows that the model has not seen: all, unless it was fitted to this database."""
    file = model.file
    is_in_its_network = file.network is not None and site["database_id"] in file.network.sites
    if is_in_its_network or (file.recalibration and file.recalibration.source_id == site.get("source_id")):
        return np.zeros(len(split.outcome), dtype=bool)
    if file.source_id:
        is_ours = file.source_id == site.get("source_id")
    else:
        source = (file.cdm_source_name, file.cdm_holder)
        is_ours = bool(file.cdm_source_name) and source == (site["cdm_source_name"], site["cdm_holder"])
    if not (is_ours or file.database_id == site["database_id"]):
        return np.ones(len(split.outcome), dtype=bool)
    if file.last_entry is None:
        return np.zeros(len(split.outcome), dtype=bool)
    return entered_from(split.dataset, file.last_entry + timedelta(1))


def _refusal(model: SavedModel, new: Split, split: Split) -> AnalysisFit | None:
    k = split.min_cell_count
    if not new.held_out.any():
        reason = "The model was fitted to this database, so it is not external here, and no person entered later."
        return AnalysisFit(NOT_ESTIMABLE, [reason])
    if 0 < split.outcome.smallest_cell(~new.held_out) < k:
        return AnalysisFit(WITHHELD, [f"Fewer than {k} of the other persons have the outcome, or lack it."])
    if obstacle := obstacle_elsewhere(model.file, split.dataset):
        return AnalysisFit(NOT_ESTIMABLE, [obstacle])
    # The whole cohort's cases would give away those of a small part, since the split's shares are known.
    if split.smallest_cell < k:
        return AnalysisFit(WITHHELD, [f"A part of the split has fewer than {k} persons with or without the outcome."])
    return None


def _about(model: SavedModel) -> Row:
    file = model.file
    selection = file.analysis.partition("+")[0] if file.aggregator or not file.model else None
    return {"selection": selection, "aggregator": file.aggregator, "model": file.model, "fitted_at": file.database_id}


def _scored(model: SavedModel, X: sparse.csr_array, everyone: Split) -> AnalysisFit:
    if not can_test(model, X):
        reason = "This database has none of the codes of most of the model's features, so it cannot test the model."
        return AnalysisFit(NOT_ESTIMABLE, [reason])
    rows = everyone.validation
    scores = model.log_odds(X[rows], covariates_for(model.file, everyone.dataset)[rows])
    return AnalysisFit(scores=scores, n_features=len(model.inputs.sources))
