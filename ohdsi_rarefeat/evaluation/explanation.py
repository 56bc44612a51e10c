"""The tables that explain a model or a selection: coefficients, SHAP values and reconstruction."""

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.naming import by_members
from ohdsi_rarefeat.core.tables import SMALLEST_CELL
from ohdsi_rarefeat.evaluation import Rows
from ohdsi_rarefeat.evaluation.selection import HIDDEN_GROUP, Chosen
from ohdsi_rarefeat.fitting.fits import ModelFit, ReconstructionFit
from ohdsi_rarefeat.results.schema import BASELINE
from ohdsi_rarefeat.stats import paired_t_test

SHAP_COLUMNS = ["mean_absolute", "mean_present", "sd_present", "mean_absent", "sd_absent", SMALLEST_CELL]
# Nearly every code is rare and so is nearly always rightly absent: the bins narrow towards 1.
ACCURACY_EDGES = np.array([0, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 1])


def model_rows(fit: ModelFit, chosen: Chosen | None, covariates: list[str]) -> Rows:
    if fit.coefficients is None and fit.shap is None:
        return
    terms = _terms(fit, chosen, covariates)
    if fit.coefficients is not None:
        table = pd.concat([pd.DataFrame({"kind": ["intercept"], "term": "Intercept"}), terms], ignore_index=True)
        table = table.assign(term_id=table.index, coefficient=fit.coefficients, **{SMALLEST_CELL: fit.support})
        yield "coefficients", table[(table.kind != "feature") | (table.coefficient != 0)]
    if fit.shap is not None:
        table = pd.concat([terms, pd.DataFrame(fit.shap, columns=SHAP_COLUMNS)], axis=1).assign(term_id=terms.index + 1)
        listed = (table.mean_absolute > 0) | bool(chosen and chosen.is_listed)
        yield "shap", table[listed].drop(columns="kind")


def _terms(fit: ModelFit, chosen: Chosen | None, covariates: list[str]) -> pd.DataFrame:
    rows = []
    if chosen is not None:
        ids, code_names = chosen.features.feature_id.tolist(), chosen.features.code_name.tolist()
        groups = dict(zip(map(tuple, chosen.fit.groups), chosen.names, strict=True)) if chosen.is_listed else {}
        for source in fit.sources:
            if chosen.withheld[source].any():
                rows.append(("feature", HIDDEN_GROUP, ""))
            elif len(source) == 1:
                rows.append(("feature", code_names[source[0]], ids[source[0]]))
            else:
                rows.append(("feature", groups.get(tuple(source)) or by_members(source, code_names), ""))
    return pd.DataFrame(rows + [("covariate", name, "") for name in covariates], columns=["kind", "term", "feature_id"])


def reconstruction_rows(fits: dict[str, ReconstructionFit], n_persons: int) -> Rows:
    histograms: dict[str, np.ndarray] = {}
    for name, fit in fits.items():
        row = {"selection": name, "status": fit.status, "notes": " ".join(fit.notes), SMALLEST_CELL: n_persons}
        if fit.accuracy is not None and fit.baseline_accuracy is not None:
            histograms.setdefault(BASELINE, fit.baseline_accuracy)
            histograms[name] = fit.accuracy
            row |= {
                "n_columns": len(fit.accuracy),
                "cross_entropy": fit.cross_entropy,
                "baseline_cross_entropy": fit.baseline_cross_entropy,
                "error_rate": 1 - fit.accuracy.mean(),
                "baseline_error_rate": 1 - fit.baseline_accuracy.mean(),
                "p_value": paired_t_test(fit.accuracy, fit.baseline_accuracy).p_value,
            }
        yield "reconstruction", [row]
    edges = {
        "bin": np.arange(1, len(ACCURACY_EDGES)),
        "accuracy_from": ACCURACY_EDGES[:-1],
        "accuracy_to": ACCURACY_EDGES[1:],
    }
    for name, accuracy in histograms.items():
        counts = np.histogram(accuracy, ACCURACY_EDGES)[0]
        yield "reconstruction_histogram", pd.DataFrame(edges).assign(selection=name, n_columns=counts)
