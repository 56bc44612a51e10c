"""What happened to the rows of a data set, and how many persons stand behind any part of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


def smallest_cell(*cells: Any) -> Any:
    """The smallest of some counts, or arrays of counts, passing over zeros. 0 if all are 0.

    >>> int(smallest_cell(0, 7, 3))
    3
    """
    counts = np.array(np.broadcast_arrays(*cells), dtype=np.int64)
    return np.where(counts > 0, counts, counts.max(axis=0)).min(axis=0)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The outcome of some rows. A person may have several rows, and counts are always of persons.

    >>> outcome = Outcome(np.array([1, 1, 0, np.nan]), persons=np.array([0, 0, 1, 2]))
    >>> outcome.cells()
    (1, 1)
    """

    y: np.ndarray
    """1.0 for a case, 0.0 for a non-case, and NaN where it is unknown."""
    persons: np.ndarray
    """Each row's person, as a number."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_known(self) -> np.ndarray:
        return ~np.isnan(self.y)

    @property
    def is_case(self) -> np.ndarray:
        return self.y == 1

    def take(self, rows: np.ndarray) -> Outcome:
        """The rows that a mask or a list of positions picks."""
        return Outcome(self.y[rows], self.persons[rows])

    def n_persons(self, rows: np.ndarray | None = None) -> int:
        """The persons behind these rows, or behind all."""
        return len(pd.unique(self.persons if rows is None else self.persons[rows]))

    def cells(self, rows: np.ndarray | None = None) -> tuple[int, int]:
        """The persons with a case among these rows, and the persons with a non-case."""
        part = self if rows is None else self.take(rows)
        return part.n_persons(part.y == 1), part.n_persons(part.y == 0)

    def smallest_cell(self, *row_sets: np.ndarray) -> int:
        """The smallest cell, other than 0, in the table of these sets of rows by outcome. By default, of all rows."""
        counts = [n for rows in row_sets for n in self.cells(rows)] or self.cells()
        return int(smallest_cell(*counts))
