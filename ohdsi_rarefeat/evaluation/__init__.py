"""Turns a run's patient-level pieces into exact aggregates. Only the gate may let them out."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ohdsi_rarefeat.core.tables import Table

Rows = Iterator[tuple[str | Table, pd.DataFrame | list[dict[str, Any]]]]
"""Pieces of tables: a built-in table's name or a plugin's table, and some of its rows."""
