"""What every engine offers, and how a running query is cancelled."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.core.errors import DatabaseError, RarefeatError
from ohdsi_rarefeat.core.systems import result_of

T = TypeVar("T")
BATCH_ROWS = 500_000


class Engine:
    """A read-only session. Results are 64-bit integers and text, and nothing else."""

    dialect: Dialect
    label: str
    """Names the database in messages. It holds no password."""
    spans_databases = True
    """Whether a query can name a table as database.schema.table."""
    needs_self_test = False
    """Whether nothing has shown yet that the queries work here: neither the project's tests nor the self-test."""

    def batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Run a SELECT. The batches' columns are in the order of `schema` and can be cast to it."""
        raise NotImplementedError

    def execute(self, statement: str) -> None:
        """Run a statement that makes or drops a temporary table."""
        raise NotImplementedError

    def cancel(self) -> None:
        """Stop the running query. Called from another thread."""
        raise NotImplementedError

    def explain(self, error: Exception) -> str:
        """A driver's error as a cause and a remedy, without passwords and without values from the data."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def spill_to(self, folder: Path) -> None:
        """Keep any temporary files that this process writes in `folder`."""

    def data_state(self) -> str | None:
        """A text that changes whenever the data does. None where only reading the data can tell, as on a server."""
        return None

    def default_schema(self) -> str:
        return self.texts(self.dialect.select_constants(self.dialect.traits.default_schema), 1)[0][0] or ""

    def texts(self, sql: str, n_columns: int) -> list[tuple[str, ...]]:
        """A small result as rows of text."""
        schema = pa.schema({str(number): pa.string() for number in range(n_columns)})
        return list(zip(*self.table(sql, schema).to_pydict().values(), strict=True))

    @cached_property
    def temporaries(self) -> set[str]:
        """The temporary tables that this session has made. Nothing else is ever dropped."""
        return set()

    def keep(self, name: str, statement: str) -> None:
        """Make a temporary table by this statement, in place of any earlier one."""
        self.release([name])
        self.interruptibly(lambda: self.execute(statement))
        self.temporaries.add(name)

    def release(self, names: Iterable[str]) -> None:
        """Drop temporary tables. Views take no room, and stay."""
        for name in names:
            if name in self.temporaries and self.dialect.has_temporary_tables:
                self.interruptibly(partial(self.execute, f"DROP TABLE {name}"))
                self.temporaries.remove(name)

    def scan(self, sql: str, schema: pa.Schema, convert: Callable[[pa.RecordBatch], T]) -> list[T]:
        """`convert` of each batch of a query's result, so that the whole result need never be held."""
        return self.interruptibly(
            lambda: [convert(batch.rename_columns(schema.names).cast(schema)) for batch in self.batches(sql, schema)]
        )

    def table(self, sql: str, schema: pa.Schema) -> pa.Table:
        return pa.Table.from_batches(self.scan(sql, schema, lambda batch: batch), schema)

    def interruptibly(self, work: Callable[[], T]) -> T:
        """Do `work` in another thread, since a driver that waits for its server does not notice Ctrl-C."""
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(work)
            try:
                return result_of(future)
            except KeyboardInterrupt:
                while not future.done():
                    self.cancel()
                    wait([future], timeout=0.5)
                raise
            except (RarefeatError, MemoryError):
                raise
            except Exception as error:
                raise DatabaseError(f"Cannot read {self.label}: {self.explain(error)}") from None


BAD_VALUE = (
    "a date or id column holds a value that is not a date or a whole number. "
    "Fix the column's type, or export the tables and let `rarefeat load` name the column."
)
# How Spark, Snowflake, SQL Server, Redshift, BigQuery and Oracle say so, each with the value itself.
QUOTES_A_VALUE = re.compile(
    r"\[(CAST_|CANNOT_PARSE_)|' is not recognized|Conversion failed|Invalid digit, Value|Error converting text to date"
    r"|Invalid date: |Bad (int64|double) value: |ORA-01722|ORA-018\d\d"
)


def first_line(error: BaseException) -> str:
    """Later lines of a driver's message quote the query or the data."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300].rstrip(".")


def without_secrets(error: BaseException, secrets: Iterable[str]) -> Exception:
    text = str(error)
    for secret in secrets:
        text = text.replace(secret, "***")
    return Exception(text)
