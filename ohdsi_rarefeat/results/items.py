"""Reads the rows of a results table back as the items of an expression."""

from typing import Protocol

from ohdsi_rarefeat.core.expressions import Item


class ItemRow(Protocol):
    """A row of `selected_groups` or `consensus_groups`, with None for what is missing."""

    feature_id: str
    vocabulary: str
    code: str
    code_name: str
    with_descendants: int | None
    is_excluded: int | None


def item_of(row: ItemRow) -> Item:
    """It has a window only if the data set has several, as in its `feature_id`."""
    window = row.feature_id.removeprefix(f"{row.vocabulary}:{row.code}")
    return Item(
        vocabulary=row.vocabulary,
        code=row.code,
        window=window[2:-1] if window.startswith(" (") else "",
        with_descendants=bool(row.with_descendants),
        excluded=bool(row.is_excluded),
        name=row.code_name,
    )
