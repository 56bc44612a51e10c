"""Pools the sites' performance and risk ratios by random effects."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.network.carried_groups import given_groups
from ohdsi_rarefeat.network.sites import Site
from ohdsi_rarefeat.results.schema import COVARIATES, WITHHELD_CODE
from ohdsi_rarefeat.stats import meta_analysis

MEASURES = ("auroc", "auprc", "calibration_intercept", "calibration_slope")
_PROPORTIONS = ("auroc", "auprc")
_SOURCES = {"internal": "performance", "external": "external_validation"}
_LARGEST = 1e6  # a fit that has diverged gives values beyond this
Pieces = Iterator[tuple[str, pd.DataFrame]]


def stacked(sites: Sequence[Site], table: str) -> pd.DataFrame:
    return pd.concat([site[table] for site in sites], ignore_index=True)


def results_of(sites: Sequence[Site], table: str) -> pd.DataFrame:
    """Without a saved model's row from the site that fitted it, where no result is expected."""
    rows = stacked(sites, table)
    return rows[rows.fitted_at != rows.database_id] if table == "external_validation" else rows


def performance_pieces(sites: Sequence[Site]) -> Pieces:
    for validation, table in _SOURCES.items():
        for (dataset, analysis), rows in results_of(sites, table).groupby(["dataset", "analysis"], sort=False):
            for measure in (each for each in MEASURES if rows[each].notna().any()):
                key = {"dataset": dataset, "validation": validation, "analysis": analysis, "measure": measure}
                yield from _pooled("performance", key, _estimates(rows, measure), *_scaled(rows, measure))


def _scaled(rows: pd.DataFrame, measure: str) -> tuple[pd.Series, pd.Series, Callable[[float], Any]]:
    """Values and standard errors on a scale where they are about normal, and the way back."""
    values, errors = rows[measure], rows[f"{measure}_standard_error"]
    if measure in _PROPORTIONS:
        return logit(values), errors / (values * (1 - values)), expit
    return values, errors, float


def risk_pieces(sites: Sequence[Site], study: Study) -> Pieces:
    ratios = pd.concat([_identified(site, study) for site in sites], ignore_index=True)
    for (dataset, selection), of_selection in ratios.groupby(["dataset", "selection"], sort=False):
        given = [*given_groups(study, selection)]
        groups = [rows for _, rows in of_selection.groupby("identity", sort=False)]
        groups = [rows for rows in groups if len(rows) > 1 or given or selection == COVARIATES]
        groups.sort(key=lambda rows: given.index(rows.identity.iloc[0]) if given else 0)
        for number, rows in enumerate(groups, 1):
            key = {"dataset": dataset, "selection": selection, "group_id": number}
            key["group_name"] = rows.group_name.iloc[0]
            logs = np.log(rows.relative_risk.where(rows.relative_risk > 0))
            yield from _pooled(
                "relative_risk", key, _estimates(rows, "relative_risk"), logs, rows.log_standard_error, _exp
            )


def _identified(site: Site, study: Study) -> pd.DataFrame:
    """The site's risk ratios, with an `identity` that is equal wherever the same thing was measured."""
    key, ratios = ["dataset", "selection", "group_id"], site["relative_risk"]
    members = site["selected_groups"]
    members = members[(members.duplicate_of == "") & (members.feature_id != WITHHELD_CODE)]
    codes = {group: "\n".join(sorted(ids)) for group, ids in members.groupby(key).feature_id}

    def identity(row: Any) -> str | None:
        if given := given_groups(study, row.selection):
            return row.group_name if row.group_name in given else None
        return row.group_name if row.selection == COVARIATES else codes.get((row.dataset, row.selection, row.group_id))

    ratios["identity"] = pd.Series(map(identity, ratios.itertuples()), ratios.index, dtype="str")
    return ratios.dropna(subset="identity").drop_duplicates(["dataset", "selection", "identity"])


def _exp(value: float) -> float:
    """With two sites the interval can be astronomically wide."""
    return float(np.exp(np.minimum(value, 700)))


def _estimates(rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    names = {
        "database_id": "database_id",
        measure: "estimate",
        f"{measure}_lower": "lower",
        f"{measure}_upper": "upper",
    }
    return rows[list(names)].rename(columns=names)


def _pooled(
    table: str, key: dict[str, Any], shown: pd.DataFrame, values: pd.Series, errors: pd.Series, back: Callable
) -> Pieces:
    errors = errors.where((values.abs() < _LARGEST) & errors.between(1 / _LARGEST, _LARGEST))
    found = meta_analysis(values.to_numpy(), errors.to_numpy())
    mean, weights = found.pooled, 1 / (errors**2 + np.nan_to_num(found.tau_squared))
    # The interval's own multiplier, so that both rest on the same degrees of freedom.
    reach = (mean.upper - mean.value) * np.sqrt(1 + found.tau_squared / mean.standard_error**2)
    ends = {"estimate": mean.value, "lower": mean.lower, "upper": mean.upper}
    if found.n_sites > 2:
        ends |= {"prediction_lower": mean.value - reach, "prediction_upper": mean.value + reach}
    row = {name: getattr(found, name) for name in ("n_sites", "tau_squared", "i_squared", "q", "q_p_value")}
    row |= {name: back(value) for name, value in ends.items()} | {"n_left_out": len(shown) - found.n_sites}
    if found.n_sites == 1:  # its own interval, which need not be symmetric
        row |= shown[errors.notna()].iloc[0][["lower", "upper"]].to_dict()
    yield f"site_{table}", shown.assign(weight=weights / weights.sum(), **key)
    yield f"pooled_{table}", pd.DataFrame([key | row])
