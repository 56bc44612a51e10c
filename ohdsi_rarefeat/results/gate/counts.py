"""Protects tables. No count under the threshold leaves, nor a value from which one can be worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Column, Kind, Table, total_of
from ohdsi_rarefeat.results.gate.text import REMARK_WITHHELD, RareCodes, without_small_numbers

DIGITS = 4
_DERIVED: tuple[Kind, ...] = ("derived", "derived_integer", "derived_count")
DTYPES = {"text": "str", "remark": "str", "number": "float64", "derived": "float64"}  # every other kind is Int64


def significant(values: np.ndarray, digits: int) -> np.ndarray:
    """The values, rounded to some significant digits.

    >>> significant(np.array([0.012345, 678.9]), 2).tolist()
    [0.012, 680.0]
    """
    return np.array([float(f"{value:.{digits}g}") for value in values.tolist()], dtype=np.float64)


@dataclass(frozen=True)
class Gate:
    """A count from 1 to `min_cell_count` - 1 is small."""

    min_cell_count: int
    rare_codes: RareCodes = field(default_factory=RareCodes)
    rounds_every_count: bool = False
    """For tables that leave beside those of a nearly equal cohort, from which exact counts could be subtracted."""

    @classmethod
    def stricter(cls, of_study: int, of_site: int | None) -> Self:
        """The gate of a study's threshold, or of the site's if that is higher."""
        if of_site is not None and not (isinstance(of_site, int) and of_site >= 1):
            raise InputError("The minimum cell count must be a whole number of 1 or more, or be left out.")
        return cls(max(of_study, of_site or 0))

    def release(self, table: Table, frame: pd.DataFrame) -> pd.DataFrame:
        """`frame` as it may be shared: the table's columns only, in order, typed and protected."""
        _check_declared(table, frame)
        frame = frame.reset_index(drop=True)
        out = pd.DataFrame({column.name: _typed(table, column, frame) for column in table.columns}, frame.index)
        if frame.empty:
            return out
        for name in table.names_of("count"):
            out[name] = self._rounded(out[name], frame.get(total_of(name)))
        if derived := table.names_of(*_DERIVED):
            is_large_enough = frame[SMALLEST_CELL].fillna(0) >= self.min_cell_count
            if not is_large_enough.all():
                out.loc[~is_large_enough, derived] = None
        for name in table.names_of("remark"):
            out[name] = self._screened_remarks(out[name])
        self._apply_rule(table, out)
        for name in table.names_of("exact_count", "derived_count") if self.rounds_every_count else ():
            out[name] = out[name] // self.min_cell_count * self.min_cell_count
        is_unsafe = self._names_a_rare_code(table, out)
        return out[~is_unsafe].reset_index(drop=True) if is_unsafe.any() else out

    def _apply_rule(self, table: Table, out: pd.DataFrame) -> None:
        if table.rule == "chain":
            persons, removed = self.chain(out.persons, out.removed)
            out["persons"] = pd.array(persons, "Int64")
            out["removed"] = pd.array(removed, "Int64")
        elif table.rule == "partition":
            # Rows that differ only in their last key are the parts of one whole.
            wholes = [out[key] for key in table.keys[:-1]] or np.zeros(len(out))
            for name in table.names_of("exact_count"):
                for _, cells in out[name].groupby(wholes):
                    out.loc[cells.index, name] = pd.array(self.partition(cells.tolist()), "Int64")

    def _screened_remarks(self, remarks: pd.Series) -> pd.Series:
        unsafe = self.rare_codes.with_a_mention(remarks.unique())
        return remarks.map(
            lambda text: REMARK_WITHHELD if text in unsafe else without_small_numbers(text, self.min_cell_count)
        )

    def _names_a_rare_code(self, table: Table, out: pd.DataFrame) -> np.ndarray:
        find = self.rare_codes.with_an_id if table.trusted_text else self.rare_codes.with_a_mention
        found = np.zeros(len(out), dtype=bool)
        for name in table.names_of("text"):
            if name not in ("dataset", "selection", "analysis"):  # the study file gives these names
                texts = out[name].to_numpy().tolist()
                if unsafe := find(set(texts)):
                    found |= [text in unsafe for text in texts]
        return found

    def is_small(self, count: Any) -> Any:
        return (count > 0) & (count < self.min_cell_count)

    def masked(self, count: int) -> int:
        """A count as OHDSI shares it.

        >>> [Gate(5).masked(n) for n in (0, 4, 5)]
        [0, -5, 5]
        """
        return -self.min_cell_count if self.is_small(count) else count

    def chain(self, persons: Sequence[int], removed: Sequence[int]) -> tuple[list[int | None], list[int]]:
        """An attrition table. The persons left are shown only from the last small step on.

        >>> Gate(5).chain([1000, 997, 900], [0, 3, 97])
        ([None, 997, 900], [0, -5, 97])
        """
        persons = list(persons)
        start = max((step for step, n in enumerate(removed) if self.is_small(n)), default=0)
        if self.is_small(persons[-1]):
            start = persons.index(persons[-1])
        shown = [self.masked(n) if step >= start else None for step, n in enumerate(persons)]
        return shown, [self.masked(n) for n in removed]

    def partition(self, cells: Sequence[int]) -> list[int | None]:
        """Counts whose total is known. Beside a small one, the largest is withheld too.

        If that would not leave every small cell free to be any small number, all are withheld.

        >>> Gate(5).partition([177, 3, 20])
        [None, -5, 20]
        """
        k = self.min_cell_count
        small = [n for n in cells if self.is_small(n)]
        if not small:
            return list(cells)
        second, largest = sorted([0, *cells])[-2:]
        # The reader knows the sum of the hidden cells. It must allow for every small cell being k - 1.
        hidden_sum = sum(small) + largest
        least_largest = max(k, second + 1)
        if largest < k or hidden_sum < len(small) * (k - 1) + least_largest:
            return [None] * len(cells)
        return [None if n == largest else self.masked(n) for n in cells]

    def _rounded(self, counts: pd.Series, totals: pd.Series | None) -> pd.Series:
        """Rounding keeps two nearly equal sets, such as a code and its parent, from giving away their difference."""
        k = self.min_cell_count
        out = (counts // k * k).mask(self.is_small(counts).fillna(False), -k)
        if totals is not None:
            out = out.mask((self.is_small(totals.astype("Int64") - counts) & (counts >= k)).fillna(False))
        return out


def _check_declared(table: Table, frame: pd.DataFrame) -> None:
    known = {*table.names_of(), SMALLEST_CELL, *map(total_of, table.names_of("count"))}
    if unknown := [str(name) for name in frame.columns if name not in known]:
        raise InputError(f"The table {table.name!r} does not declare {', '.join(unknown)}. Declare or drop them.")
    if len(frame) and table.names_of(*_DERIVED) and SMALLEST_CELL not in frame:
        raise InputError(f"The table {table.name!r} has derived values, so it needs the column {SMALLEST_CELL}.")
    if len(frame) and (set(table.keys) - set(frame.columns) or frame[table.keys].isna().any(axis=None)):
        raise InputError(f"Every row of the table {table.name!r} needs its key: {', '.join(table.keys)}.")
    if len(frame) > 1 and (not table.keys or frame.duplicated(table.keys).any()):
        raise InputError(f"Two rows of the table {table.name!r} have one key. Mark the columns that tell them apart.")


def _typed(table: Table, column: Column, frame: pd.DataFrame) -> pd.Series:
    dtype = DTYPES.get(column.kind, "Int64")
    if column.name not in frame:
        return pd.Series("" if dtype == "str" else None, frame.index, dtype=dtype)
    values = frame[column.name]
    if pd.api.types.infer_dtype(values) in ("date", "datetime", "datetime64"):
        raise InputError(f"The column {column.name!r} of {table.name!r} holds dates, which never leave a site.")
    try:
        values = values if values.dtype == dtype else values.astype(dtype)
    except (TypeError, ValueError):
        raise InputError(f"The column {column.name!r} of {table.name!r} is not of the kind {column.kind}.") from None
    if dtype == "str":
        return values.fillna("") if values.hasnans else values
    return pd.Series(significant(values.to_numpy(), DIGITS), values.index) if column.kind in DTYPES else values
