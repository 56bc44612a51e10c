"""Phrases that several sections share."""

from collections.abc import Sequence

from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.report.formats import Number, interval, number, p_value, plural
from ohdsi_rarefeat.report.run import Row, ShownGroup
from ohdsi_rarefeat.stats.confirmation import ERROR_RATE

SIGNIFICANT = 0.05
MOST_SPELLED_OUT = 3
DIRECTIONS = {1: "\N{BLACK UP-POINTING TRIANGLE} raises risk", -1: "\N{BLACK DOWN-POINTING TRIANGLE} lowers risk"}
WHAT_CONFIRMED_MEANS = (
    "Confirmed means more than chance, after correcting for the number of groups: of all reports on an outcome that no "
    f"code bears on, at most {ERROR_RATE:.0%} confirm any group."
)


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


def codes_of(items: Sequence[Item]) -> str:
    """A short expression in full, or else what it is made of.

    >>> codes_of([Item.parse("ICD10:G47 and below"), Item.parse("except ICD10:G47.3")])
    'ICD10:G47 and below, except ICD10:G47.3'
    >>> codes_of([Item.parse(f"ICD10:{text}") for text in ("G47 and below", "F33 and below", "I10", "R54")])
    '2 branches, 2 single codes'
    """
    if len(items) <= MOST_SPELLED_OUT:
        return ", ".join(map(str, sorted(items, key=lambda item: item.excluded)))
    included = [item for item in items if not item.excluded]
    n_branches = sum(item.with_descendants for item in included)
    counts = {
        ("branch", "branches"): n_branches,
        ("single code", "single codes"): len(included) - n_branches,
        ("exclusion", "exclusions"): len(items) - len(included),
    }
    return ", ".join(plural(n, *nouns) for nouns, n in counts.items() if n)


def verdict_of(finding: int | None) -> str:
    return f"confirmed: {DIRECTIONS[finding]}" if finding else ""


def ratio_of(group: ShownGroup) -> str:
    ratio = in_prose(group.ratio, "relative_risk", ".2f") if group.ratio else ""
    return f"risk ratio {ratio}" if ratio else ""


def stability_of(group: ShownGroup) -> str:
    return "" if group.stability is None else f"chosen in {number(group.stability, '.0%')} of replicates"


def analyses(n: int) -> str:
    return plural(n, "analysis", "analyses")


def size_of(selection: Row) -> str:
    """Such as "130 codes in 16 groups"."""
    codes = plural(selection.n_codes, "code")
    return codes if selection.n_groups == selection.n_codes else f"{codes} in {plural(selection.n_groups, 'group')}"
