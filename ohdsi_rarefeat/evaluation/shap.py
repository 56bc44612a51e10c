"""What each input adds to a model's predictions."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ohdsi_rarefeat.core.tables import Piece
from ohdsi_rarefeat.evaluation.coefficients import terms_of
from ohdsi_rarefeat.evaluation.columns import welch_rows
from ohdsi_rarefeat.plugin.base import Model
from ohdsi_rarefeat.plugin.evaluation import Evaluation, TrainedAnalysis
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.plugin.offers import HasShapValues
from ohdsi_rarefeat.report.blocks import Block, Fold, Table
from ohdsi_rarefeat.report.figures.estimates import by_importance, shap_figure, shap_form
from ohdsi_rarefeat.report.formats import number, plural
from ohdsi_rarefeat.report.run import Columns, Part, Run
from ohdsi_rarefeat.report.sections.models import MOST_TERMS
from ohdsi_rarefeat.results.gate.models import may_leave
from ohdsi_rarefeat.results.schema import built_in
from ohdsi_rarefeat.results.shap_summary import shap_summary

SHAP = built_in("shap")
SELECTION_COMPARISONS = built_in("selection_comparisons")
MOST_ROWS = 5_000
MOST_VALUES = 20_000_000


class Shap(Evaluation):
    """SHAP values are in log-odds, averaged over up to 5,000 validation rows."""

    tables = (SHAP, SELECTION_COMPARISONS)
    title = "Models"

    def measure(self, analysis: TrainedAnalysis) -> dict[str, np.ndarray] | None:
        model = analysis.estimator
        split = analysis.split
        if not (isinstance(model, Model) and isinstance(model, HasShapValues)):
            return None
        if not (may_leave(model, split) and split.validation.any()):
            return None
        rows = np.flatnonzero(split.validation)
        n_rows = min(len(rows), MOST_ROWS, MOST_VALUES // (1 + analysis.features.shape[1]))
        rows = np.sort(np.random.default_rng(split.seed).choice(rows, n_rows, replace=False))
        features = analysis.features[rows]
        covariates = analysis.covariates[rows]
        values = np.asarray(model.shap_values(features, covariates=covariates))
        is_present = np.hstack([features.toarray() != 0, covariates > np.median(covariates, axis=0)])
        summary = shap_summary(values, is_present, split.outcome.persons[rows], split.min_cell_count)
        return {name: summary[name].to_numpy() for name in summary}

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterator[Piece]:
        importances = {}
        for analysis, summary in fitted.measured_analyses(name).items():
            fit = fitted.analyses[analysis]
            terms = terms_of(fitted, analysis).drop(columns="kind")
            table = terms.assign(analysis=analysis, term_id=terms.index + 1, **summary)
            selection = fitted.selections.get(fit.about["selection"] or "")
            yield SHAP, table if selection and selection.is_listed else table[table.mean_absolute > 0]
            of_features = summary["mean_absolute"][: fit.n_features]
            importances[analysis] = of_features[np.isfinite(of_features)]
        n_persons = fitted.split.outcome.n_persons(fitted.split.held_out)
        yield SELECTION_COMPARISONS, welch_rows("shap", importances, n_persons)

    def section(self, run: Run) -> Iterator[Block]:
        for part in run.parts:
            analyses = part.analyses_in("shap")
            figures = list(islice((figure for each in analyses for figure in shap_figure(part, each)), 1))
            tables = [_every_value(part, each) for each in analyses]
            if part.is_primary and analyses[:1] == [part.leading_name]:
                yield from figures
                figures = []
            yield Fold(f"What moves each model's predictions{part.suffix}", [*figures, *tables])


def _every_value(part: Part, analysis: str) -> Fold:
    rows = by_importance(part, analysis)
    form = shap_form(rows)
    columns: Columns = {
        "Feature": lambda row: part.term_label(analysis, row),
        "Mean size of its SHAP values": lambda row: number(row.mean_absolute, form),
        "Mean if present": lambda row: number(row.mean_present, f"+{form}"),
        "Mean if absent": lambda row: number(row.mean_absent, f"+{form}"),
    }
    most = len(rows) if analysis == part.leading_name else MOST_TERMS
    return Fold(part.name_of(analysis), [Table.of("", rows, columns, most=most)], [plural(len(rows), "feature")])
