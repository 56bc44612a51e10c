"""An outside plugin: how many cases are among the tenth of the validation persons at the highest risk."""

import numpy as np

from ohdsi_rarefeat.core.tables import Column, Table
from ohdsi_rarefeat.plugin import Evaluation, hookimpl
from ohdsi_rarefeat.report import blocks, formats

TOP_TENTH = Table(
    "top_tenth",
    (Column("analysis", "text", key=True), Column("cases", "count", "Cases in the top tenth.")),
)


class TopTenth(Evaluation):
    """The top tenth is that of each analysis's risks for the validation persons."""

    tables = (TOP_TENTH,)
    title = "The highest risks"

    def measure(self, analysis):
        return {"cut": np.quantile(analysis.log_odds(analysis.split.validation), 0.9)}

    def tabulate(self, fitted, name):
        outcome = fitted.split.outcome.take(fitted.split.validation)
        for analysis, measured in fitted.measured_analyses(name).items():
            cases, _ = outcome.cells(fitted.scores[analysis] >= measured["cut"])
            yield TOP_TENTH, [{"analysis": analysis, "cases": cases}]

    def section(self, run):
        columns = {"Analysis": lambda row: row.analysis, "Cases": lambda row: formats.exact_count(row.cases)}
        yield blocks.Table.of("Cases in the top tenth", run.rows("plugin_top_tenth"), columns)


@hookimpl
def register_evaluations(register):
    register("top_tenth", TopTenth)
