"""Pools the sites' estimates by random effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ohdsi_rarefeat.core.tables import Row
from ohdsi_rarefeat.network.sites import Pieces, Site, results_of, stacked
from ohdsi_rarefeat.plugin.fits import OK
from ohdsi_rarefeat.results.schema import LEFT_OUT, NETWORK_SCORE
from ohdsi_rarefeat.stats import meta_analysis

MEASURES = ("auroc", "auprc", "calibration_intercept", "calibration_slope")
LARGEST = 1e6  # a fit that has diverged gives values beyond this
_NORMAL_95 = 1.96
_PROPORTIONS = ("auroc", "auprc")
_SOURCES = {"internal": "performance", "external": "external_validation"}
_OF_THE_NETWORK = {NETWORK_SCORE: "network", LEFT_OUT: "left_out"}


@dataclass(frozen=True, eq=False)
class Pooled:
    """The sites' own estimates with their weights, and the columns of the pooled one."""

    sites: pd.DataFrame
    summary: Row


def performance_pieces(sites: Sequence[Site]) -> Pieces:
    """A result whose status is not ok is left out, whatever values it has."""
    for validation, table in _SOURCES.items():
        for (dataset, analysis), rows in results_of(sites, table).groupby(["dataset", "analysis"], sort=False):
            for measure in MEASURES:
                columns = [measure + end for end in ("", "_lower", "_upper", "_standard_error")]
                found = rows[columns].where(rows.status == OK, axis="index")
                if found[measure].notna().any():
                    kind = _OF_THE_NETWORK.get(str(analysis), validation)
                    key = {"dataset": dataset, "validation": kind, "analysis": analysis, "measure": measure}
                    result = _pool_measure(found.assign(database_id=rows.database_id), measure)
                    yield "site_performance", result.sites.assign(**key)
                    yield "pooled_performance", pd.DataFrame([key | result.summary])


def comparison_pieces(sites: Sequence[Site]) -> Pieces:
    """The network score comes after a site's own analyses, so it is the second of each of their pairs."""
    pairs = stacked(sites, "comparisons")
    pairs = pairs[(pairs.measure == "auroc") & (pairs.analysis_b == NETWORK_SCORE)].dropna(subset="difference")
    for (dataset, analysis), rows in pairs.groupby(["dataset", "analysis_a"], sort=False):
        leads = -rows.difference
        reach = _NORMAL_95 * rows.standard_error
        shown = pd.DataFrame({"estimate": leads, "lower": leads - reach, "upper": leads + reach})
        result = pooled(shown, leads.to_numpy(), rows.standard_error.to_numpy(), back=float)
        yield "pooled_comparisons", pd.DataFrame([{"dataset": dataset, "analysis": analysis} | result.summary])


def _pool_measure(rows: pd.DataFrame, measure: str) -> Pooled:
    names = {measure: "estimate", f"{measure}_lower": "lower", f"{measure}_upper": "upper"}
    shown = rows[["database_id", *names]].rename(columns=names)
    values = rows[measure]
    errors = rows[f"{measure}_standard_error"]
    if measure in _PROPORTIONS:
        return pooled(shown, logit(values).to_numpy(), (errors / (values * (1 - values))).to_numpy(), back=expit)
    return pooled(shown, values.to_numpy(), errors.to_numpy(), back=float)


def pooled(shown: pd.DataFrame, values: np.ndarray, errors: np.ndarray, back: Callable[[float], float]) -> Pooled:
    """Pool one value for each site.

    Parameters
    ----------
    shown : DataFrame
        A row for each site, with its own `estimate`, `lower` and `upper`.
    values, errors : ndarray of shape (n_sites,)
        The estimates and their standard errors, on a scale where they are about normal.
    back : callable
        From that scale to the scale of `shown`.
    """
    is_usable = (np.abs(values) < LARGEST) & (errors >= 1 / LARGEST) & (errors <= LARGEST)
    errors = np.where(is_usable, errors, np.nan)
    found = meta_analysis(values, errors)
    mean = found.pooled
    ends = {"estimate": mean.value, "lower": mean.lower, "upper": mean.upper}
    if found.n_sites > 2:
        # The interval's own multiplier, so that both rest on the same degrees of freedom.
        reach = (mean.upper - mean.value) * np.sqrt(1 + found.tau_squared / mean.standard_error**2)
        ends |= {"prediction_lower": mean.value - reach, "prediction_upper": mean.value + reach}
    summary: Row = {name: back(value) for name, value in ends.items()}
    if found.n_sites == 1:  # its own interval, which need not be symmetric
        summary |= shown[is_usable].iloc[0][["estimate", "lower", "upper"]].to_dict()
    summary |= {
        "n_sites": found.n_sites,
        "n_left_out": len(shown) - found.n_sites,
        "tau_squared": found.tau_squared,
        "i_squared": found.i_squared,
        "q": found.q,
        "q_p_value": found.q_p_value,
    }
    weights = 1 / (errors**2 + np.nan_to_num(found.tau_squared))
    return Pooled(shown.assign(weight=weights / (np.nansum(weights) or 1)), summary)
