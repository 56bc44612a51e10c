"""Giving a column its CDM type, exactly or not at all."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ohdsi_rarefeat.cdm.loading.dates import DayOrder, day_order, timestamps
from ohdsi_rarefeat.core.errors import InputError

# What R, pandas, SAS, spreadsheets and database clients write for a missing value, in lower case.
_MISSING_WORDS = (
    "",
    ".",
    "\\n",
    "na",
    "<na>",
    "n/a",
    "#n/a",
    "nan",
    "nat",
    "none",
    "null",
    "(null)",
    "<null>",
    "[null]",
)
_ZERO_DATES = ("0000-00-00", "0000-00-00 00:00:00")  # MySQL's
# Text columns in which those words cannot be meant as they stand. In names and codes they can.
_FLAGS = {"standard_concept", "invalid_reason", "is_hierarchical", "defines_ancestry", "term_exists"}
_TEXT_IDS = {"domain_id", "cost_domain_id", "concept_class_id", "relationship_id", "reverse_relationship_id"}
_VOCABULARY_IDS = {"vocabulary_id", "source_vocabulary_id", "target_vocabulary_id"}
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_DATE_ADVICE = "a date. Write dates as YYYY-MM-DD: in other forms day and month could be mistaken for each other"
_EXPECTED = {
    pa.int64(): "an exact 64-bit whole number. Write all its digits and nothing else, and keep it from spreadsheets "
    "and floating-point columns, which round long ids",
    pa.float64(): "a number. Write it like 1234.5, or leave it empty",
    pa.date32(): _DATE_ADVICE,
    pa.timestamp("us"): _DATE_ADVICE,
}
# R writes 100000 as 1e+05. Spreadsheets take to exponents from twelve digits on, and then drop digits.
_EXACT_WITH_EXPONENT = 1e11
_FAILURES = (ValueError, pa.ArrowNotImplementedError)


class Converter:
    """Converts the batches of one file, in order."""

    def __init__(self, label: str) -> None:
        self.label = label
        self._rows_done = 0
        self._day_orders: dict[str, DayOrder] = {}

    def typed(self, rows: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
        """Convert the columns that `types` names. The others keep their type."""
        has_decimal_comma = (rows.schema.metadata or {}).get(b"decimal") == b","
        columns = {}
        for name, chunks in zip(rows.column_names, rows.columns, strict=True):
            column = chunks.combine_chunks()
            if pa.types.is_dictionary(column.type):
                column = column.dictionary_decode()
            wanted = types.get(name, pa.string() if pa.types.is_null(column.type) else column.type)
            if has_decimal_comma and wanted in (pa.int64(), pa.float64()):
                column = self._with_decimal_point(column, name)
            column = self._converted(column, name, wanted)
            columns[name] = _without_missing_words(column, name) if name in types else column
        self._rows_done += len(rows)
        return pa.table(columns)

    def _converted(self, column: pa.Array, name: str, wanted: pa.DataType) -> pa.Array:
        convert = partial(_convert, wanted=wanted, order=self._day_orders.get(name))
        with suppress(*_FAILURES):  # their messages quote the value
            return _without_nan(convert(column))
        may_show_order = pa.types.is_temporal(wanted) and column.type in _TEXT_TYPES and name not in self._day_orders
        if may_show_order and (order := day_order(column.cast(pa.string()))):
            self._day_orders[name] = order
            return self._converted(column, name, wanted)
        place = self._place(column, name, _first_failure(column, convert))
        raise InputError(f"{place}, which is not {_EXPECTED.get(wanted, 'text. Export the column as text')}.")

    def _with_decimal_point(self, text: pa.Array, name: str) -> pa.Array:
        row = pc.index(pc.match_substring_regex(text, r"^-?[1-9]\d{0,2}\.\d{3}$"), True).as_py()
        if row >= 0:
            raise InputError(
                f"{self._place(text, name, row)}. In a file with semicolons that point could mark thousands or "
                "decimals. Write 1234 or 1,234, or separate by commas."
            )
        return pc.replace_substring(text, ",", ".")

    def _place(self, column: pa.Array, name: str, row: int) -> str:
        """Where a value is and what shape it has, without the patient data in it."""
        letters_hidden = re.sub(r"[^\W\d]", "x", str(column[row])[:30])
        form = re.sub(r"\d", "9", letters_hidden)
        return f"{self.label}, data row {self._rows_done + row + 1:,}: {name} has a value of the form {form!r}"


def _without_missing_words(column: pa.Array, name: str) -> pa.Array:
    if name in _VOCABULARY_IDS:
        # The vocabulary of concept 0 is called None.
        return _as_null(column, [word for word in _MISSING_WORDS if word != "none"])
    if name in _FLAGS or name in _TEXT_IDS:
        return _as_null(column, _MISSING_WORDS)
    return column


def _as_null(text: pa.Array, words: Sequence[str]) -> pa.Array:
    is_missing = pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(text)), pa.array(words))
    return pc.if_else(is_missing, None, text)


def _without_nan(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column


def _convert(column: pa.Array, wanted: pa.DataType, order: DayOrder | None = None) -> pa.Array:
    if column.type == wanted:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), wanted)
    if column.type in _TEXT_TYPES:
        return _from_text(column.cast(pa.string()), wanted, order)
    if pa.types.is_temporal(wanted):
        return _to_time(column, wanted)
    if pa.types.is_floating(column.type) and wanted != pa.float64():
        return _from_floats(_without_nan(column), wanted)
    if pa.types.is_temporal(column.type) and wanted != pa.string():
        raise pa.ArrowInvalid
    return column.cast(wanted)


def _from_floats(numbers: pa.Array, wanted: pa.DataType) -> pa.Array:
    limit = 2.0**53 if numbers.type == pa.float64() else 2.0**24
    if wanted == pa.int64():
        return _whole(numbers, limit)
    # A long numeric code would otherwise be written with an exponent.
    is_code = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), limit))
    return pc.coalesce(pc.if_else(is_code, numbers, None).cast(pa.int64()).cast(wanted), numbers.cast(wanted))


def _to_time(column: pa.Array, wanted: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return pc.local_timestamp(column).cast(wanted, safe=False)
    if pa.types.is_date(column.type):
        return column.cast(wanted, safe=False)
    return _from_text(_convert(column, pa.int64()).cast(pa.string()), wanted)  # 20240131


def _from_text(text: pa.Array, wanted: pa.DataType, order: DayOrder | None = None) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        # A cast spends long on each value that fails, so it first tries a few.
        text[:: max(1, len(text) // 64)].cast(wanted)
        return text.cast(wanted)
    encoded = text.dictionary_encode()
    distinct = _as_null(pc.utf8_trim_whitespace(encoded.dictionary), _MISSING_WORDS)
    if pa.types.is_temporal(wanted):
        distinct = timestamps(_as_null(distinct, _ZERO_DATES), order)
    elif wanted == pa.int64():
        distinct = _integers(distinct)
    return distinct.cast(wanted).take(encoded.indices)


def _integers(text: pa.Array) -> pa.Array:
    """Digits are read exactly. Forms such as 12.0 and 1e+05 are read only where they cannot have been rounded."""
    plain = pc.match_substring_regex(text, r"^-?\d+$")
    limit = pc.if_else(pc.match_substring(text, "e", ignore_case=True), _EXACT_WITH_EXPONENT, 2.0**53)
    others = _whole(pc.if_else(plain, None, text).cast(pa.float64()), limit)
    return pc.coalesce(pc.if_else(plain, text, None).cast(pa.int64()), others)


def _whole(numbers: pa.Array, limit: pa.Array | float) -> pa.Array:
    if pc.any(pc.greater_equal(pc.abs(numbers), limit)).as_py():
        raise pa.ArrowInvalid
    return numbers.cast(pa.int64())


def _first_failure(column: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> int:
    first = 0
    end = len(column)
    while end - first > 1:
        middle = (first + end) // 2
        try:
            convert(column[first:middle])
            first = middle
        except _FAILURES:
            end = middle
    return first
