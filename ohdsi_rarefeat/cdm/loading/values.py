"""Giving a column its CDM type, exactly or not at all."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ohdsi_rarefeat.core.errors import InputError

_MISSING = pa.array(["", "na", "n/a", "nan", "nat", "<na>", "none", "null"])
_DATE_REWRITES = [
    (r"^(\d{4})[/.]?(\d\d)[/.]?(\d\d)\b", r"\1-\2-\3"),
    (r"^(\d\d)\.(\d\d)\.(\d{4})\b", r"\3-\2-\1"),  # with dots, the day always comes first
    (r"(:\d\d(\.\d+)?) ?(Z|UTC|[+-]\d\d(:?\d\d)?)$", r"\1"),  # the calendar day counts as it is written
    (r"(\.\d{6})\d+$", r"\1"),
]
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
_FAILURES = (pa.ArrowInvalid, pa.ArrowNotImplementedError)


def typed(rows: pa.Table, types: dict[str, pa.DataType], label: str, done: int) -> pa.Table:
    """Convert the columns that `types` names. `done` rows of the file came before these."""
    comma = (rows.schema.metadata or {}).get(b"decimal") == b","
    columns = {}
    for name, chunks in zip(rows.column_names, rows.columns, strict=True):
        column = chunks.combine_chunks()
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        wanted = types.get(name, pa.string() if pa.types.is_null(column.type) else column.type)
        if comma and wanted in (pa.int64(), pa.float64()):
            _check_no_thousands(column, name, label, done)
            column = pc.replace_substring(column, ",", ".")
        try:
            columns[name] = _without_nan(_convert(column, wanted))
        except _FAILURES:  # their messages quote the value
            row = _first_failure(column, wanted)
            raise InputError(
                f"{label}, data row {done + row + 1:,}: {name} has a value of the form {_form(column, row)}, "
                f"which is not {_EXPECTED.get(wanted, 'text. Export the column as text')}."
            ) from None
    return pa.table(columns)


def _check_no_thousands(text: pa.Array, name: str, label: str, done: int) -> None:
    row = pc.index(pc.match_substring_regex(text, r"^-?[1-9]\d{0,2}\.\d{3}$"), True).as_py()
    if row >= 0:
        raise InputError(
            f"{label}, data row {done + row + 1:,}: {name} has a value of the form {_form(text, row)}. In a file with "
            "semicolons that point could mark thousands or decimals. Write 1234 or 1,234, or separate by commas."
        )


def _without_nan(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column


def _convert(column: pa.Array, wanted: pa.DataType) -> pa.Array:
    if column.type == wanted:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), wanted)
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return _from_text(column.cast(pa.string()), wanted)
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


def _from_text(text: pa.Array, wanted: pa.DataType) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        # A cast spends long on each value that fails, so it first tries a few.
        text[:: max(1, len(text) // 64)].cast(wanted)
        return text.cast(wanted)
    encoded = text.dictionary_encode()
    distinct = pc.utf8_trim_whitespace(encoded.dictionary)
    distinct = pc.if_else(pc.is_in(pc.ascii_lower(distinct), _MISSING), None, distinct)
    if pa.types.is_temporal(wanted):
        for pattern, replacement in _DATE_REWRITES:
            distinct = pc.replace_substring_regex(distinct, pattern, replacement)
        distinct = distinct.cast(pa.timestamp("us"))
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


def _first_failure(column: pa.Array, wanted: pa.DataType) -> int:
    first, end = 0, len(column)
    while end - first > 1:
        middle = (first + end) // 2
        try:
            _convert(column[first:middle], wanted)
            first = middle
        except _FAILURES:
            end = middle
    return first


def _form(column: pa.Array, row: int) -> str:
    """The shape of a value, without the patient data in it."""
    return repr(re.sub(r"\d", "9", re.sub(r"[^\W\d]", "x", str(column[row])[:30])))
