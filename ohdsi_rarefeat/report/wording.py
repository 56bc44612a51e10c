"""Phrases that several sections share."""

from ohdsi_rarefeat.report.formats import Number, interval, number, p_value, plural
from ohdsi_rarefeat.report.run import Row

SIGNIFICANT = 0.05
DIRECTIONS = {1: "\N{BLACK UP-POINTING TRIANGLE} raises risk", -1: "\N{BLACK DOWN-POINTING TRIANGLE} lowers risk"}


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


def term_name(row: Row) -> str:
    """With its code, since two vocabularies may give their codes one name."""
    return f"{row.feature_id.partition(':')[2]} {row.term}" if row.feature_id else row.term


def short_name(group: Row) -> tuple[str, str]:
    """A name that only lists the first codes is cut to one of them, and the words for the rest."""
    if group.n_codes > 1 and group.group_name.startswith(f"{group.code_name}; "):
        return group.code_name, f"and {plural(group.n_codes - 1, 'more code')}"
    return group.group_name, ""


def codes_of(group: Row) -> str:
    """A group's one code, or how many it has."""
    if group.n_codes == 1:
        return f"{group.vocabulary} {group.code}"
    return plural(group.n_codes, "code") if group.n_codes else ""


def stability_of(group: Row) -> str:
    return "" if group.stability is None else f"chosen in {number(group.stability, '.0%')} of replicates"


def analyses(n: int) -> str:
    return plural(n, "analysis", "analyses")


def size_of(selection: Row) -> str:
    """Such as "130 codes in 16 groups"."""
    codes = plural(selection.n_codes, "code")
    return codes if selection.n_groups == selection.n_codes else f"{codes} in {plural(selection.n_groups, 'group')}"
