"""The groups' and the covariates' risk ratios on the validation persons, and which groups are confirmed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import group_matrix
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece, Row
from ohdsi_rarefeat.evaluation.exposures import BlurredComparisons
from ohdsi_rarefeat.features.covariates import age_band
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import FittedSplit, Group, SelectionFit
from ohdsi_rarefeat.results.schema import COVARIATES, built_in
from ohdsi_rarefeat.stats import RiskRatio
from ohdsi_rarefeat.stats.confirmation import Evidence, confirmed_directions
from ohdsi_rarefeat.stats.ratio_table import RatioTable

RELATIVE_RISK = built_in("relative_risk")
_VERDICT_COLUMNS = ("selection", "group_id", "group_name", "confirmed", SMALLEST_CELL)


class RelativeRisk(Evaluation):
    """Risk ratios are Mantel-Haenszel estimates with one row for each validation person, over bands of age where the
    rows have an age. The counts behind them are blurred by up to half the minimum cell count, and their intervals and
    tests allow for that."""

    tables = (RELATIVE_RISK,)

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterator[Piece]:
        if _can_be_compared(fitted.split):
            persons = _ValidationPersons(fitted.split)
            yield RELATIVE_RISK, _covariate_rows(persons)
            yield RELATIVE_RISK, _group_rows(persons, fitted)


def verdict_pieces(fitted: FittedSplit) -> Iterator[Piece]:
    """Which groups are confirmed, without their ratios: for a study that does not name this evaluation."""
    if _can_be_compared(fitted.split):
        rows = _group_rows(_ValidationPersons(fitted.split), fitted)
        yield RELATIVE_RISK, [{column: row[column] for column in _VERDICT_COLUMNS} for row in rows]


@dataclass(frozen=True)
class ConfirmedGroup:
    selection: str
    group_id: int
    exposed_rows: np.ndarray
    exposed_risk: float
    """As the table `relative_risk` gives it, blurred."""


def confirmed_groups(fitted: FittedSplit) -> Iterator[ConfirmedGroup]:
    """The confirmed groups that have a risk ratio."""
    if not _can_be_compared(fitted.split):
        return
    persons = _ValidationPersons(fitted.split)
    for name, fit in fitted.selections.items():
        if not fit.is_listed:
            continue
        sums = _group_sums(persons, fit)
        for at, row in enumerate(_selection_rows(persons, fit, sums)):
            if row["confirmed"] and "mean_risk" in row:
                risk = float(np.clip(row["mean_risk"] + row["excess_cases"] / row["effective_exposed"], 0, 1))
                yield ConfirmedGroup(name, row["group_id"], persons.rows[_is_exposed(sums[[at]].toarray()[0])], risk)


def _can_be_compared(split: Split) -> bool:
    return min(*split.outcome.cells(split.training), *split.outcome.cells(split.validation)) >= split.min_cell_count


@dataclass(frozen=True)
class _Measured:
    ratio: RiskRatio
    columns: Row


class _ValidationPersons:
    """The tests need independent rows, so a person with several gives the first that has an outcome."""

    def __init__(self, split: Split) -> None:
        rows = np.flatnonzero(split.validation)
        self.split = split
        self.rows = rows[np.unique(split.outcome.persons[rows], return_index=True)[1]]
        ages = split.dataset.rows.get("age")
        self._bands = np.zeros_like(self.rows) if ages is None else age_band(ages.to_numpy()[self.rows])
        outcome = split.outcome.take(self.rows)
        self._comparisons = BlurredComparisons(outcome.is_case, split.min_cell_count, outcome.weights)

    def measure(self, values: np.ndarray, *, by_age: bool = True) -> _Measured:
        """Compare those whose value is above the median with the rest."""
        exposed = _is_exposed(values)
        table = self._comparisons.table(exposed, self._bands if by_age else np.zeros_like(self._bands))
        if table is None:
            return _Measured(RiskRatio(), {SMALLEST_CELL: 0})
        ratio = table.risk_ratio()
        smaller_side = min(exposed.sum(), (~exposed).sum())
        return _Measured(ratio, _columns(table, ratio, len(values)) | {SMALLEST_CELL: smaller_side})


def _is_exposed(values: np.ndarray) -> np.ndarray:
    exposed = values > np.median(values)
    # Nobody is above the median of a flag that most persons have.
    return exposed if exposed.any() else values > values.min()


def _covariate_rows(persons: _ValidationPersons) -> list[Row]:
    covariates = persons.split.dataset.covariates
    names = [name for name in covariates if not name.startswith("age_")]
    return [
        {"selection": COVARIATES, "group_id": number, "group_name": name}
        | persons.measure(covariates[name].to_numpy()[persons.rows], by_age=name != "age").columns
        for number, name in enumerate(names, 1)
    ]


def _group_rows(persons: _ValidationPersons, fitted: FittedSplit) -> list[Row]:
    listed = {name: fit for name, fit in fitted.selections.items() if fit.is_listed}
    return [
        {"selection": name} | row
        for name, fit in listed.items()
        for row in _selection_rows(persons, fit, _group_sums(persons, fit))
    ]


def _group_sums(persons: _ValidationPersons, fit: SelectionFit) -> sparse.csr_array:
    """Groups by persons: how many of the group's codes the person has."""
    X = persons.split.view(fit.with_ancestors).X[persons.rows]
    return (X @ group_matrix([group.columns for group in fit.groups], X.shape[1])).T.tocsr()


def _selection_rows(persons: _ValidationPersons, fit: SelectionFit, sums: sparse.csr_array) -> Iterator[Row]:
    measured = [persons.measure(sums[[at]].toarray()[0]) for at in range(len(fit.groups))]
    verdicts = confirmed_directions([_evidence(*pair) for pair in zip(fit.groups, measured, strict=True)])
    for at, group in enumerate(fit.groups):
        yield {"group_id": at + 1, "group_name": group.name, "confirmed": verdicts[at]} | measured[at].columns


def _evidence(group: Group, measured: _Measured) -> Evidence:
    direction = group.statistics.get("direction", math.nan)
    flag = group.statistics.get("confirmed")
    return Evidence(measured.ratio, int(direction > 0) - int(direction < 0), None if flag is None else flag == 1)


def _columns(table: RatioTable, ratio: RiskRatio, n_persons: int) -> Row:
    """True counts, even rounded ones, would narrow the blurred ones down. So the counts come from the table too."""
    n_exposed = round(n_persons * table.n_exposed / (table.n_exposed + table.n_unexposed))
    exposed_risk = np.clip(table.mean_risk + table.excess_cases / table.n_exposed, 0, 1)
    exposed_cases = round(n_exposed * exposed_risk)
    return {
        "exposed_cases": exposed_cases,
        "exposed_non_cases": n_exposed - exposed_cases,
        "relative_risk": ratio.value,
        "relative_risk_lower": ratio.lower,
        "relative_risk_upper": ratio.upper,
        "log_standard_error": ratio.standard_error,
        "p_value": ratio.p_value,
        "effective_exposed": table.n_exposed,
        "effective_unexposed": table.n_unexposed,
        "mean_risk": table.mean_risk,
        "excess_cases": table.excess_cases,
    }
