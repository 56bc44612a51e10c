"""Reading CSV and TSV files as text. Nothing is guessed from the values, so a code such as 038.9 stays as it is."""

import csv
import io
from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ohdsi_rarefeat.cdm.loading.sources import File
from ohdsi_rarefeat.cdm.loading.tables import column_names
from ohdsi_rarefeat.core.errors import InputError

MAX_ROW_MB = 4
_MAX_HEADER = 100_000
_SEPARATORS = ",\t;|"
_ATHENA_TABLES = ("concept", "vocabulary", "domain", "relationship", "drug_strength")
_PROSE_COLUMNS = ("note_text", "snippet", "_description", "_syntax")
_QUOTE_ADVICE = 'A value that holds a separator or a quote must be in double quotes, with each " in it doubled.'


def read_delimited(file: File, table: str) -> Iterator[pa.Table]:
    try:
        if header := _first_line(file):
            yield from _Reader(file, table, header).batches()
    except UnicodeDecodeError:
        raise _not_utf8(file) from None
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error}. Check its permissions, or copy it again.") from None


def _open(file: File) -> pa.NativeFile:
    return pa.input_stream(file.path, compression="gzip" if file.name.suffix.lower() == ".gz" else None)


def _first_line(file: File) -> str:
    with io.TextIOWrapper(_open(file), encoding="utf-8-sig") as text:
        return text.readline(_MAX_HEADER)


def _not_utf8(file: File) -> InputError:
    return InputError(f"{file.name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, choose CSV UTF-8).")


class _Reader:
    def __init__(self, file: File, table: str, header: str) -> None:
        self.file = file
        self.separator = max(_SEPARATORS, key=header.count)
        # Athena quotes nothing, and some of its names start with a quote that never closes.
        self.quoted = self.separator != "\t" or '"' in header or not table.startswith(_ATHENA_TABLES)
        titles = next(csv.reader([header], delimiter=self.separator, skipinitialspace=True))
        self.names = column_names(titles or [""], table, str(file.name))
        self.misfit: arrow_csv.InvalidRow | None = None

    def batches(self) -> Iterator[pa.Table]:
        schema = pa.schema(dict.fromkeys(self.names, pa.string()))
        yield schema.empty_table()
        done = 0
        try:
            with _open(self.file) as stream:
                for batch in self._parse(stream, schema):
                    rows = _tidy(batch, decimal_comma=self.separator == ";")
                    self._check_quotes(rows, done)
                    done += len(rows)
                    yield rows
        except pa.ArrowInvalid as error:  # its message quotes the row
            raise self._explain(str(error)) from None

    def _parse(self, stream: pa.NativeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        reading = arrow_csv.ReadOptions(use_threads=False, block_size=MAX_ROW_MB << 20, column_names=self.names)
        parsing = arrow_csv.ParseOptions(
            delimiter=self.separator,
            quote_char=self.quoted and '"',
            newlines_in_values=self.quoted,
            invalid_row_handler=self._judge,
        )
        converting = arrow_csv.ConvertOptions(column_types=schema, null_values=["", "\\N"], strings_can_be_null=True)
        # Arrow's own skipping fails on a header that has no line end.
        for number, batch in enumerate(arrow_csv.open_csv(stream, reading, parsing, converting)):
            yield batch if number else batch.slice(1)

    def _judge(self, row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f"{_SEPARATORS} \x1a"):
            return "skip"
        self.misfit = row
        return "error"

    def _check_quotes(self, rows: pa.Table, done: int) -> None:
        """A quote that never closes can swallow whole rows and still leave the right number of values."""
        for name in self.names if self.quoted else ():
            if not name.endswith(_PROSE_COLUMNS) and _may_hold(rows[name], b"\r\n"):
                breaks = pc.count_substring_regex(rows[name], r"[\r\n]+").fill_null(0).to_numpy()
                separators = pc.count_substring(rows[name], self.separator).fill_null(0).to_numpy()
                swallows = (breaks > 0) & (separators >= breaks * (len(self.names) - 1))
                if swallows.any():
                    raise InputError(
                        f"{self.file.name}, data row {done + swallows.argmax() + 1:,}: {name} opens a quote that "
                        f"takes in the rows after it. {_QUOTE_ADVICE}"
                    )

    def _explain(self, message: str) -> InputError:
        if row := self.misfit:
            return InputError(
                f"{self.file.name}, data row {row.number - 1:,}: found {row.actual_columns} values under "
                f"{row.expected_columns} column names. Complete or remove the row. {_QUOTE_ADVICE}"
            )
        if "invalid UTF8" in message:
            return _not_utf8(self.file)
        return InputError(f"{self.file.name} has a row over {MAX_ROW_MB} MB, or an unclosed quote. {_QUOTE_ADVICE}")


def _may_hold(column: pa.ChunkedArray, characters: bytes) -> bool:
    """Searching the raw bytes is far quicker than searching value by value, and most columns stop here."""
    raw = b"".join(chunk.buffers()[2] or b"" for chunk in column.chunks)
    return any(character in raw for character in characters)


def _tidy(batch: pa.RecordBatch, *, decimal_comma: bool) -> pa.Table:
    """Trim the values and drop the rows that have none. The table's metadata says how to read its numbers."""
    rows = pa.table(batch).replace_schema_metadata({"decimal": "," if decimal_comma else "."})
    for number, column in enumerate(rows.columns):
        if _may_hold(column, b" \t\r\n\xa0"):
            trimmed = pc.utf8_trim_whitespace(column)
            rows = rows.set_column(number, rows.field(number), pc.if_else(pc.equal(trimmed, ""), None, trimmed))
    if all(column.null_count for column in rows.columns):
        return rows.filter(reduce(pc.or_, (column.is_valid() for column in rows.columns)))
    return rows
