"""Recognises a site and its counts in a later round, so that two rounds cannot be subtracted from each other."""

import hashlib
from collections.abc import Mapping

import pandas as pd

from ohdsi_rarefeat.core.tables import Kind
from ohdsi_rarefeat.results.schema import built_in

COUNTED = ("attrition", "cohort_characteristics", "splits", "common_codes")
"""The tables whose counts show whether a cohort has changed."""
_COUNTS: tuple[Kind, ...] = ("exact_count", "derived_count", "count")


def counts_digest(tables: Mapping[str, pd.DataFrame]) -> str:
    """A digest of counts that have passed the gate. It tells nothing that they do not."""
    counts = [
        [None if pd.isna(value) else int(value) for value in tables[name][column]]
        for name in COUNTED
        for column in built_in(name).names_of(*_COUNTS)
    ]
    return _digest(repr(counts))


def source_digest(name: str, holder: str) -> str:
    """What a database calls itself. Unlike its default id, this survives a refresh. Empty if it has no name."""
    return _digest(repr((name, holder))) if name else ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
