"""The groups' and the covariates' risk ratios on the validation persons."""

from collections.abc import Iterable, Iterator

import numpy as np

from ohdsi_rarefeat.core.matrices import group_matrix
from ohdsi_rarefeat.core.outcomes import smallest_cell
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece, Row, total_of
from ohdsi_rarefeat.features.covariates import age_band
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import FittedSplit, SelectionFit
from ohdsi_rarefeat.results.schema import COVARIATES, built_in
from ohdsi_rarefeat.stats import risk_ratio

RELATIVE_RISK = built_in("relative_risk")
Exposures = Iterable[tuple[str, np.ndarray]]
"""Names, each with a value for every row that is compared."""


class RelativeRisk(Evaluation):
    """Risk ratios are Mantel-Haenszel estimates over bands of age, with score intervals and one row for each
    validation person."""

    tables = (RELATIVE_RISK,)

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterator[Piece]:
        split = fitted.split
        cells = (*split.outcome.cells(split.training), *split.outcome.cells(split.validation))
        if min(cells) < split.min_cell_count:
            return
        rows = _one_row_each(split)
        yield RELATIVE_RISK, _ratios(split, rows, COVARIATES, _covariate_values(split, rows))
        for selection, fit in fitted.selections.items():
            if fit.is_listed:
                yield RELATIVE_RISK, _ratios(split, rows, selection, _group_sums(split, rows, fit))


def _one_row_each(split: Split) -> np.ndarray:
    """The interval needs independent rows, so a person with several gives the first that has an outcome."""
    rows = np.flatnonzero(split.validation)
    return rows[np.unique(split.outcome.persons[rows], return_index=True)[1]]


def _covariate_values(split: Split, rows: np.ndarray) -> Exposures:
    covariates = split.dataset.covariates
    return [(name, covariates[name].to_numpy()[rows]) for name in covariates if not name.startswith("age_")]


def _group_sums(split: Split, rows: np.ndarray, fit: SelectionFit) -> Exposures:
    X = split.view(fit.with_ancestors).X
    sums = (X[rows] @ group_matrix([group.columns for group in fit.groups], X.shape[1])).T.tocsr()
    return ((group.name, sums[[at]].toarray()[0]) for at, group in enumerate(fit.groups))


def _ratios(split: Split, rows: np.ndarray, selection: str, exposures: Exposures) -> list[Row]:
    is_case = split.outcome.is_case[rows]
    bands = age_band(split.dataset.rows.age.to_numpy()[rows])
    found = []
    for number, (name, values) in enumerate(exposures, 1):
        exposed = values > np.median(values)
        if not exposed.any():  # a flag that most persons have
            exposed = values > values.min()
        ratio = _ratio(is_case, exposed, None if name == "age" else bands)
        found.append({"selection": selection, "group_id": number, "group_name": name} | ratio)
    return found


def _ratio(is_case: np.ndarray, exposed: np.ndarray, strata: np.ndarray | None) -> Row:
    ratio = risk_ratio(is_case, exposed, strata)
    cells = [int((side & outcome).sum()) for side in (exposed, ~exposed) for outcome in (is_case, ~is_case)]
    return {
        "exposed_cases": cells[0],
        total_of("exposed_cases"): is_case.sum(),
        "exposed_non_cases": cells[1],
        total_of("exposed_non_cases"): (~is_case).sum(),
        "relative_risk": ratio.value,
        "relative_risk_lower": ratio.lower,
        "relative_risk_upper": ratio.upper,
        "log_standard_error": ratio.standard_error,
        "p_value": ratio.p_value,
        SMALLEST_CELL: smallest_cell(*cells),
    }
