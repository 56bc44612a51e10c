"""The table of every linear model's terms."""

from collections.abc import Iterator

import pandas as pd

from ohdsi_rarefeat.core.naming import feature_columns
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.evaluation.selection import HIDDEN_GROUP, withheld_columns
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.results.schema import built_in


def coefficient_pieces(fitted: FittedSplit) -> Iterator[Piece]:
    for analysis, fit in fitted.analyses.items():
        if fit.coefficients is None:
            continue
        intercept = pd.DataFrame({"kind": ["intercept"], "term": "Intercept"})
        terms = pd.concat([intercept, terms_of(fitted, analysis)], ignore_index=True)
        table = terms.assign(analysis=analysis, term_id=terms.index, coefficient=fit.coefficients)
        table[SMALLEST_CELL] = fit.support
        yield built_in("coefficients"), table[(table.kind != "feature") | (table.coefficient != 0)]


def terms_of(fitted: FittedSplit, analysis: str) -> pd.DataFrame:
    """A row for each input of an analysis: its kind, its name and, if it is one code, that code."""
    fit = fitted.analyses[analysis]
    rows = []
    if selection := fitted.selections.get(fit.about["selection"] or ""):
        codes = feature_columns(fitted.split.view(selection.with_ancestors))
        ids = codes.feature_id.tolist()
        code_names = codes.code_name.tolist()
        names = {tuple(group.columns): group.name for group in selection.groups if selection.is_listed}
        withheld = withheld_columns(selection, len(ids))
        for columns in (feature.columns for feature in fit.features):
            if withheld[columns].any():
                rows.append(("feature", HIDDEN_GROUP, ""))
            elif len(columns) == 1:
                rows.append(("feature", code_names[columns[0]], ids[columns[0]]))
            else:
                rows.append(("feature", names.get(tuple(columns)) or first_few([code_names[j] for j in columns]), ""))
    rows += [("covariate", name, "") for name in fitted.split.dataset.covariates]
    return pd.DataFrame(rows, columns=["kind", "term", "feature_id"])
