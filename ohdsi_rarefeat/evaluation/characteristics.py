"""Table 1: a data set's covariates among the rows with the outcome and among those without it."""

import math
from collections.abc import Iterator

import numpy as np

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.measured import recorded_values
from ohdsi_rarefeat.core.outcomes import smallest_cell
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece, Row
from ohdsi_rarefeat.design.comparison import GivenDataset
from ohdsi_rarefeat.features.covariates import OLDEST_AGE, Characteristic, covariates_of
from ohdsi_rarefeat.features.settings import DatasetSettings
from ohdsi_rarefeat.results.gate.means import Summary, blurred_summary, without_extremes
from ohdsi_rarefeat.results.schema import built_in


def characteristic_pieces(split: Split, settings: DatasetSettings) -> Iterator[Piece]:
    """It describes training and validation rows together. No method ever reads it."""
    # The number of cases is withheld where a part of the split is small, and a share of them could give it away.
    if split.smallest_cell < split.min_cell_count:
        return
    is_at_risk = split.outcome.is_known | _is_followed(split.dataset)
    lines = enumerate(_characteristics(settings, split.dataset), 1)
    rows = [{"sort_order": position} | _compared(each, split, is_at_risk) for position, each in lines]
    yield built_in("characteristics_by_outcome"), rows


def _characteristics(settings: DatasetSettings, data: Dataset) -> Iterator[Characteristic]:
    if isinstance(settings, GivenDataset):
        yield from (_as_given(name, data) for name in data.covariates)
    else:
        for covariate in covariates_of(settings):
            yield from covariate.characteristics(data)


def _as_given(name: str, data: Dataset) -> Characteristic:
    """A column of a user's own data set, of which only the name is known."""
    column = recorded_values(data.covariates, name) if name in data.measured else data.covariates[name]
    values = column.to_numpy(np.float64)
    if np.isin(values, (0, 1)).all():
        return Characteristic(name, values)
    return Characteristic(name, np.minimum(values, OLDEST_AGE) if name == "age" else values, "as given")


def _is_followed(data: Dataset) -> np.ndarray:
    """Rows that were censored have no known outcome, but belong to the cohort that is described."""
    return data.rows.time.notna().to_numpy() if "time" in data.rows else np.zeros(len(data.rows), dtype=bool)


def _compared(characteristic: Characteristic, split: Split, is_at_risk: np.ndarray) -> Row:
    k = split.min_cell_count
    is_flag = not characteristic.unit
    rows = is_at_risk & ~np.isnan(characteristic.values)
    person_ids = split.dataset.rows.person_id.to_numpy()[rows]
    values = characteristic.values[rows]
    if not is_flag:
        values = without_extremes(values, person_ids, k)
    is_case = split.outcome.is_case[rows]
    cases = blurred_summary(values[is_case], person_ids[is_case], k, is_flag=is_flag)
    non_cases = blurred_summary(values[~is_case], person_ids[~is_case], k, is_flag=is_flag)
    return {
        "characteristic": characteristic.name,
        "unit": characteristic.unit,
        "cases_mean": cases.mean,
        "cases_sd": cases.sd,
        "non_cases_mean": non_cases.mean,
        "non_cases_sd": non_cases.sd,
        "standardised_difference": _standardised_difference(cases, non_cases),
        SMALLEST_CELL: int(smallest_cell(cases.smallest_cell, non_cases.smallest_cell)),
    }


def _standardised_difference(first: Summary, second: Summary) -> float:
    pooled_sd = math.sqrt((first.sd**2 + second.sd**2) / 2)
    return (first.mean - second.mean) / pooled_sd if pooled_sd > 0 else math.nan
