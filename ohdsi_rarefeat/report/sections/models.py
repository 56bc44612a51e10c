"""What the models learned, and the tables that no other section shows."""

from collections.abc import Callable, Iterable, Iterator
from math import exp

from ohdsi_rarefeat.report.blocks import Block, Fold, Table, Text
from ohdsi_rarefeat.report.formats import (
    DASH,
    Number,
    capital,
    exact_count,
    number,
    plural,
)
from ohdsi_rarefeat.report.paired import MOST_PAIRS, TEST
from ohdsi_rarefeat.report.run import OK, Columns, Part, Row, Run, grouped, rows_of
from ohdsi_rarefeat.results.csv_files import NUMBER, TEXT
from ohdsi_rarefeat.results.schema import RUN_KEYS

MOST_TERMS = 100
"""Of a model other than the leading one."""
HOW_TO_PREDICT = (
    "Add the intercept and each coefficient times its term. The risk is 1 / (1 + exp(\N{MINUS SIGN}total)). A code's "
    "term is 1 if it is present, and a group's term combines its codes as the analysis's name says. Features without "
    "an effect are left out. Coefficients may be shrunk, so they have no intervals. Some covariates are scaled."
)
COMPARED = {"depth": "the depth of the selected codes", "shap": "the features' mean absolute SHAP values"}


def models(run: Run, evaluated: Iterable[Block]) -> Iterator[Block]:
    """`evaluated` is what the evaluations add."""
    yield from evaluated
    linear = [_linear_model(part, name) for part in run.parts for name in part.analyses_in("coefficients")]
    if linear:
        yield Fold("The weights of the linear models", [Text(HOW_TO_PREDICT, see="methods"), *linear])
    alike = grouped([row for row in run.rows("performance", status=OK) if row.notes], "notes", "dataset")
    columns = {
        "Remark": lambda rows: rows[0].notes,
        "Data set": lambda rows: rows[0].dataset if len(run.parts) > 1 else "",
        "Analyses": lambda rows: "; ".join(capital(run.names.analysis(row.analysis, row.dataset)) for row in rows),
    }
    yield Fold("Remarks from the models", [Table.of("", list(alike.values()), columns, sortable=False)])


def _linear_model(part: Part, analysis: str) -> Block:
    """The leading model in full. Of any other, the largest terms."""
    rows = part.rows("coefficients", analysis=analysis)
    name = part.name_of(analysis) + part.suffix
    if all(row.coefficient is None for row in rows):
        return Fold(name, [Text("The coefficients would rest on too few persons to be shared.")], ["withheld"])
    columns: Columns = {
        "Term": lambda row: part.term_label(analysis, row),
        "Kind": lambda row: row.kind,
        "Coefficient": lambda row: number(row.coefficient, "#.4g"),
        "Odds ratio": lambda row: number(_odds_ratio(row), ",.2f"),
    }
    most = len(rows) if analysis == part.leading_name else MOST_TERMS
    if len(rows) > most:
        rows = sorted(rows, key=lambda row: (row.kind == "feature", -abs(row.coefficient or 0)))
    return Fold(name, [Table.of("", rows, columns, most=most)], [plural(len(rows), "term")])


def _odds_ratio(row: Row) -> float | None:
    return (
        exp(row.coefficient)
        if row.kind != "intercept" and row.coefficient is not None and row.coefficient < 20
        else None
    )


def further_tables(run: Run) -> Iterator[Block]:
    names: Columns = {
        "First": lambda row: _name(run, row.dataset, row.name_a, is_analysis=row.measure != "depth"),
        "Second": lambda row: _name(run, row.dataset, row.name_b, is_analysis=row.measure != "depth"),
    }
    for part in run.parts:
        for (measure,), rows in grouped(part.rows("selection_comparisons"), "measure").items():
            note = "Welch's t test of the first mean less the second, not adjusted for the number of tests."
            table = Table.of("", rows, names | TEST, note, most=MOST_PAIRS)
            yield Fold(f"Comparisons of {COMPARED.get(measure, measure)}{part.suffix}", [table])
    yield from (_plugin_table(run, name) for name in run.results if name.startswith("plugin_") and run.rows(name))
    if timings := run.rows("timings"):
        columns: Columns = {
            "Name": lambda row: _name(run, row.dataset, row.name, is_analysis=row.kind == "analysis"),
            "Data set": lambda row: row.dataset if len(run.parts) > 1 else "",
            "Step": lambda row: capital(row.kind),
            "Seconds": lambda row: number(row.seconds, ",.2f"),
        }
        note = "Time on the clock. An analysis's time does not include that of its selection."
        yield Fold("Run time", [Table.of("", timings, columns, note)])


def _name(run: Run, dataset: str, name: str, *, is_analysis: bool) -> str:
    return capital(run.names.analysis(name, dataset) if is_analysis else run.names.selection(name))


def _plugin_table(run: Run, name: str) -> Fold:
    model = run.results.specification
    described = rows_of(model[(model.table_name == name) & ~model.column_name.isin(RUN_KEYS)])
    headings = {each.column_name: capital(each.column_name.replace("_", " ")) for each in described}
    columns = {headings[each.column_name]: _plugin_cell(each) for each in described}
    note = " ".join(f"{headings[each.column_name]}: {each.description}" for each in described[2:] if each.description)
    if any(each.min_cell_count == "Yes" for each in described):
        note += f" Counts may be rounded down to a multiple of {run.study.min_cell_count:,}."
    table = Table.of("", run.rows(name), columns, note)
    return Fold(capital(name.removeprefix("plugin_").replace("_", " ")), [table], [f"From a plugin: {name}.csv"])


def _plugin_cell(column: Row) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        value = getattr(row, column.column_name)
        if column.data_type == TEXT:
            return value
        if column.min_cell_count == "Yes":
            return exact_count(value)
        return number(value, ".4g" if column.data_type == NUMBER else "d") or Number(DASH, None)

    return cell
