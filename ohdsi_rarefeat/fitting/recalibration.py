"""Fits the line that takes a saved model's log-odds to another site's."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.core.errors import NotEstimableError
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.fitting.model_files import Recalibration
from ohdsi_rarefeat.fitting.scoring import training_rows
from ohdsi_rarefeat.numerics.logistic import fit_ridge, intercept_for
from ohdsi_rarefeat.plugin.blurring import blurred_fit
from ohdsi_rarefeat.plugin.training import training_data


def recalibration(scores: np.ndarray, split: Split, source_id: str, *, with_slope: bool) -> Recalibration:
    """`scores` are the model's log-odds for every row of the split, whose training rows are used."""
    rows = training_rows(split, supervised=True)
    outcome = split.outcome.take(rows)
    scores = scores[rows]
    inputs = scores[:, None] if with_slope else np.empty((len(rows), 0))
    data = training_data(sparse.csr_array((len(rows), 0), dtype=np.float32), outcome.y, inputs, None, outcome.persons)
    line = blurred_fit(fit_ridge(data.X, data.y, data.covariates, np.inf), data, split.min_cell_count)
    if not with_slope:
        # The line is flat here, and gives only the blurred share of cases.
        shift = intercept_for(scores, expit(line.intercept))
        return Recalibration(intercept=round(shift, 3), slope=1, source_id=source_id)
    slope = float(line.covariate_coef[0])
    if slope <= 0:
        raise NotEstimableError(
            "The model does not rank this database's cases above the others, so no slope can mend it. "
            "Pass slope=False, or fit a new model."
        )
    return Recalibration(intercept=line.intercept, slope=slope, source_id=source_id)
