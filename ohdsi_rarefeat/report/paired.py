"""Paired tests between analyses, as columns and tables."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Fold, Table
from ohdsi_rarefeat.report.formats import Number, number, p_value, plural
from ohdsi_rarefeat.report.run import Columns, Part, Row

MOST_PAIRS = 300
TESTS = {
    "auroc": ("AUROC", "DeLong's test"),
    "accuracy": ("accuracy", "McNemar's test"),
    "cv_auroc": ("cross-validated AUROC", "a corrected t test"),
    "cv_auprc": ("cross-validated AUPRC", "a corrected t test"),
}
TEST: Columns = {
    "Difference": lambda row: number(row.difference, "+.3f"),
    "Standard error": lambda row: number(row.standard_error),
    "p": lambda row: p_value(row.p_value),
}


def name_column(part: Part) -> Columns:
    return {"Analysis": lambda row: part.name_of(row.analysis)}


def _tests_against_leader(part: Part, measure: str) -> dict[str, Row]:
    names = (row.analysis for row in part.rows("performance"))
    tests = {name: part.paired(measure, name, part.leader.analysis) for name in names} if part.leader else {}
    return {name: test for name, test in tests.items() if test}


def against_leader(part: Part, measure: str) -> Columns:
    tests = _tests_against_leader(part, measure)
    leader = part.leader

    def difference(row: Row) -> Number:
        if row.analysis in tests:
            return number(tests[row.analysis].difference, "+.3f")
        return Number("reference" if tests and leader and row.analysis == leader.analysis else "", 0)

    return {"Difference": difference, "p": lambda row: p_value(getattr(tests.get(row.analysis), "p_value", None))}


def paired_note(part: Part, measure: str) -> str:
    if not (part.leader and _tests_against_leader(part, measure)):
        return ""
    name, test = TESTS[measure]
    return f"Difference and p compare the {name} with that of the row marked reference, by {test}. "


def pairs(part: Part, measure: str) -> Iterator[Fold]:
    """Every pair of analyses."""
    name, test = TESTS[measure]
    rows = [row for row in part.rows("comparisons", measure=measure) if row.difference is not None]
    if not rows:
        return
    columns: Columns = {
        "First": lambda row: part.name_of(row.analysis_a),
        "Second": lambda row: part.name_of(row.analysis_b),
    }
    note = "The difference is the first less the second. No p value is adjusted for the number of tests."
    table = Table.of("", rows, columns | TEST, note, most=MOST_PAIRS)
    yield Fold(f"Paired comparisons of {name}{part.suffix}", [table], [f"{plural(len(rows), 'pair')}, by {test}"])
