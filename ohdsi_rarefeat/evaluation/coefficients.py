"""The table of every shared linear model's terms."""

from collections.abc import Iterator

import pandas as pd

from ohdsi_rarefeat.core.naming import feature_id, has_several_windows
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.results.schema import built_in


def coefficient_pieces(fitted: FittedSplit) -> Iterator[Piece]:
    for analysis, fit in fitted.analyses.items():
        if fit.coefficients is None or not fit.may_leave:
            continue
        intercept = pd.DataFrame({"kind": ["intercept"], "term": "Intercept"})
        terms = pd.concat([intercept, terms_of(fitted, analysis)], ignore_index=True)
        table = terms.assign(analysis=analysis, term_id=terms.index, coefficient=fit.coefficients)
        table[SMALLEST_CELL] = fit.support
        yield built_in("coefficients"), table[(table.kind != "feature") | (table.coefficient != 0)]


def terms_of(fitted: FittedSplit, analysis: str) -> pd.DataFrame:
    """A row for each input of an analysis that may leave: its kind, its name and, if it is one code, that code."""
    dataset = fitted.split.dataset
    several_windows = has_several_windows(dataset)
    rows = []
    for term in fitted.analyses[analysis].terms:
        first, *others = term.expression.items
        is_one_code = not others and not first.with_descendants
        rows.append(("feature", term.name, feature_id(first, several_windows) if is_one_code else ""))
    rows += [("covariate", name, "") for name in dataset.covariates]
    return pd.DataFrame(rows, columns=["kind", "term", "feature_id"])
