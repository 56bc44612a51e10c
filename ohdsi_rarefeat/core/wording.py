"""Phrases that messages, tables and reports share."""

from collections.abc import Sequence


def first_few(names: Sequence[str], most: int = 3, separator: str = "; ", *, total: int | None = None) -> str:
    """The first names, and how many are left out. With a `total`, `names` need hold only those first ones.

    >>> first_few(["a", "b", "c", "d"])
    'a; b; c and 1 more'
    """
    n_more = (len(names) if total is None else total) - most
    shown = separator.join(names[:most])
    return f"{shown} and {n_more:,} more" if n_more > 0 else shown
