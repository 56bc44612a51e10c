"""Phrases that messages, tables and reports share."""

from collections.abc import Sequence


def first_few(names: Sequence[str], most: int = 3, separator: str = "; ") -> str:
    """The first names, and how many are left out.

    >>> first_few(["a", "b", "c", "d"])
    'a; b; c and 1 more'
    """
    n_more = len(names) - most
    shown = separator.join(names[:most])
    return f"{shown} and {n_more:,} more" if n_more > 0 else shown
