"""The groups' and the covariates' risk ratios on the validation persons."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ohdsi_rarefeat.core.matrices import group_matrix
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, total_of
from ohdsi_rarefeat.evaluation import Rows
from ohdsi_rarefeat.evaluation.selection import Chosen
from ohdsi_rarefeat.features.covariates import age_band
from ohdsi_rarefeat.fitting.splitting import Split
from ohdsi_rarefeat.results.gate import smallest_cell
from ohdsi_rarefeat.results.schema import COVARIATES
from ohdsi_rarefeat.stats import risk_ratio


def group_risk_rows(chosen: Chosen) -> Rows:
    rows = _one_row_each(chosen.split)
    sums = (chosen.view.X[rows] @ group_matrix(chosen.fit.groups, chosen.view.X.shape[1])).T.tocsr()
    values = (sums[[at]].toarray()[0] for at in range(sums.shape[0]))
    yield "relative_risk", _ratios(chosen.split, rows, zip(chosen.names, values, strict=True))


def covariate_risk_rows(split: Split) -> Rows:
    rows, covariates = _one_row_each(split), split.data.dataset.covariates
    named = [(name, covariates[name].to_numpy()[rows]) for name in covariates if not name.startswith("age_")]
    yield "relative_risk", [row | {"selection": COVARIATES} for row in _ratios(split, rows, named)]


def _one_row_each(split: Split) -> np.ndarray:
    """The interval needs independent rows, so a person with several gives the first that has an outcome."""
    rows = np.flatnonzero(split.validation())
    return rows[np.unique(split.data.persons.of_row[rows], return_index=True)[1]]


def _ratios(split: Split, rows: np.ndarray, named: Iterable[tuple[str, np.ndarray]]) -> list[dict[str, Any]]:
    if not len(rows):
        return []
    is_case, bands = split.data.y[rows] == 1, age_band(split.data.dataset.rows.age.to_numpy()[rows])
    found = []
    for number, (name, values) in enumerate(named, 1):
        exposed = values > np.median(values)
        if not exposed.any():  # a flag that most persons have
            exposed = values > values.min()
        ratio = risk_ratio(is_case, exposed, None if name == "age" else bands)
        cells = [int((side & outcome).sum()) for side in (exposed, ~exposed) for outcome in (is_case, ~is_case)]
        found.append(
            {
                "group_id": number,
                "group_name": name,
                "exposed_cases": cells[0],
                total_of("exposed_cases"): cells[0] + cells[2],
                "exposed_non_cases": cells[1],
                total_of("exposed_non_cases"): cells[1] + cells[3],
                "relative_risk": ratio.value,
                "relative_risk_lower": ratio.lower,
                "relative_risk_upper": ratio.upper,
                "log_standard_error": ratio.standard_error,
                "p_value": ratio.p_value,
                SMALLEST_CELL: smallest_cell(*cells),
            }
        )
    return found
