"""Phrases that several sections share."""

from ohdsi_rarefeat.report.blocks import Text
from ohdsi_rarefeat.report.formats import Number, interval, p_value, plural
from ohdsi_rarefeat.report.run import Row
from ohdsi_rarefeat.stats.confirmation import ERROR_RATE

SIGNIFICANT = 0.05
WHAT_CONFIRMED_MEANS = (
    "Confirmed means too clear to be chance, even though many were tried. If no code mattered, at most one study in "
    f"{1 / ERROR_RATE:.0f} would confirm any."
)
NOT_A_CAUSE = Text("Treating or preventing it need not change the risk.", "A code that predicts need not be a cause.")
MOST_NAMED = 12
"""The findings list this many confirmed groups."""


def estimate(row: Row | None, name: str, form: str = ".3f") -> Number:
    """A column with its `_lower` and `_upper`, for a table."""
    value, lower, upper = (getattr(row, name + end, None) for end in ("", "_lower", "_upper"))
    return interval(value, lower, upper, form)


def in_prose(row: Row, name: str, form: str = ".3f") -> str:
    """The same for a sentence.

    >>> in_prose(Row(auroc=0.8, auroc_lower=0.7, auroc_upper=0.9), "auroc", ".1f")
    '0.8 (95% CI 0.7 to 0.9)'
    """
    return estimate(row, name, form).replace("(", "(95% CI ")


def p_equals(p: float) -> str:
    text = p_value(p)
    return f"p\xa0<\xa0{text[1:]}" if text.startswith("<") else f"p\xa0=\xa0{text}"


def is_clear(test: Row | None) -> bool:
    return test is not None and test.p_value is not None and test.p_value < SIGNIFICANT


def analyses(n: int) -> str:
    return plural(n, "analysis", "analyses")


def size_of(selection: Row) -> str:
    """Such as "130 codes in 16 groups"."""
    codes = plural(selection.n_codes, "code")
    return codes if selection.n_groups == selection.n_codes else f"{codes} in {plural(selection.n_groups, 'group')}"
