"""What the models learned, and the tables that no other section shows."""

from collections.abc import Callable, Iterable, Iterator
from math import exp

from ohdsi_rarefeat.report.blocks import Block, Fold, Heading, Table, Text
from ohdsi_rarefeat.report.formats import (
    DASH,
    Number,
    capital,
    exact_count,
    listed,
    number,
    plural,
)
from ohdsi_rarefeat.report.paired import MOST_PAIRS, TEST
from ohdsi_rarefeat.report.run import OK, Columns, Part, Row, Run, grouped, rows_of, spaced
from ohdsi_rarefeat.results.csv_files import NUMBER, TEXT
from ohdsi_rarefeat.results.schema import RUN_KEYS

HOW_TO_PREDICT = (
    "Add the intercept and each coefficient times its term. The risk is 1 / (1 + exp(\N{MINUS SIGN}total)). A code's "
    "term is 1 if it is present, and a group's term combines its codes as the analysis's name says. Features without "
    "an effect are left out. Coefficients may be shrunk, so they have no intervals. Some covariates are scaled."
)
COMPARED = {"depth": "the depth of the selected codes", "shap": "the features' mean absolute SHAP values"}


def models(run: Run, evaluated: Iterable[Block]) -> Iterator[Block]:
    """`evaluated` is what the evaluations add."""
    yield from evaluated
    if run.rows("coefficients"):
        yield Heading("The linear models in full")
        yield Text(HOW_TO_PREDICT, see="methods")
    for part in run.parts:
        yield from (_linear_model(part, name) for name in part.analyses_in("coefficients"))
    alike = grouped([row for row in run.rows("performance", status=OK) if row.notes], "notes", "dataset")
    columns = {
        "Remark": lambda rows: rows[0].notes,
        "Data set": lambda rows: rows[0].dataset if len(run.parts) > 1 else "",
        "Analyses": lambda rows: listed([spaced(row.analysis) for row in rows], len(rows)),
    }
    yield Table.of("Remarks from the models", list(alike.values()), columns, sortable=False)


def _linear_model(part: Part, analysis: str) -> Block:
    rows = part.rows("coefficients", analysis=analysis)
    name = spaced(analysis) + part.suffix
    if all(row.coefficient is None for row in rows):
        return Fold(name, [Text("The coefficients would rest on too few persons to be shared.")], ["withheld"])
    columns: Columns = {
        "Term": lambda row: row.term,
        "Kind": lambda row: row.kind,
        "Coefficient": lambda row: number(row.coefficient, "#.4g"),
        "Odds ratio": lambda row: number(_odds_ratio(row), ",.2f"),
        "Code": lambda row: row.feature_id,
    }
    if part.leader and part.leader.analysis == analysis and len(rows) <= 60:
        return Table.of(f"The model {name}", rows, columns)
    return Fold(name, [Table.of("", rows, columns, most=len(rows))], [plural(len(rows), "term")])


def _odds_ratio(row: Row) -> float | None:
    return (
        exp(row.coefficient)
        if row.kind != "intercept" and row.coefficient is not None and row.coefficient < 20
        else None
    )


def further_tables(run: Run) -> Iterator[Block]:
    names: Columns = {"First": lambda row: spaced(row.name_a), "Second": lambda row: spaced(row.name_b)}
    for part in run.parts:
        for (measure,), rows in grouped(part.rows("selection_comparisons"), "measure").items():
            note = "Welch's t test of the first mean less the second, not adjusted for the number of tests."
            table = Table.of("", rows, names | TEST, note, most=MOST_PAIRS)
            yield Fold(f"Comparisons of {COMPARED.get(measure, measure)}{part.suffix}", [table])
    yield from (_plugin_table(run, name) for name in run.results if name.startswith("plugin_") and run.rows(name))
    if timings := run.rows("timings"):
        columns: Columns = {
            "Data set": lambda row: row.dataset if len(run.parts) > 1 else "",
            "Step": lambda row: capital(row.kind),
            "Name": lambda row: spaced(row.name),
            "Seconds": lambda row: number(row.seconds, ",.2f"),
        }
        note = "Time on the clock. An analysis's time does not include that of its selection."
        yield Fold("Run time", [Table.of("", timings, columns, note)])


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
