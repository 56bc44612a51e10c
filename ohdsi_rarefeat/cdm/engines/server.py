"""A database server reached through SQLAlchemy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import sqlalchemy

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import BAD_VALUE, BATCH_ROWS, QUOTES_A_VALUE, Engine
from ohdsi_rarefeat.cdm.engines.drivers import connecting, label_of, scrubbed

_SYNAPSE_EDITION = "6"
_NO_TEMPORARY_TABLES = (
    "an ATLAS cohort needs temporary tables, and this user may not make any ({cause}). Ask for that right (TEMP), or "
    "generate the cohort in ATLAS and name its cohort table in the study file, which needs only SELECT."
)


class Server(Engine):
    """One connection of a SQLAlchemy engine. It never goes back to the engine's pool, so neither do its settings."""

    needs_self_test = True

    def __init__(self, source: sqlalchemy.Engine, dialect: Dialect) -> None:
        self.dialect = dialect
        self.url = source.url
        self.label = label_of(source.url)
        self._cursor: Any = None
        with connecting(source.url):
            self.connection: Any = source.raw_connection()
            try:
                self._start_session(source.dialect)
            except BaseException:
                self.close()
                raise

    def _start_session(self, driver: sqlalchemy.Dialect) -> None:
        if self.dialect.name == "sql server":
            # Synapse makes no table inside a transaction.
            driver.set_isolation_level(self.connection.dbapi_connection, "AUTOCOMMIT")
            if self.texts(self.dialect.render("engine_edition"), 1) == [(_SYNAPSE_EDITION,)]:
                self.dialect = Dialect("synapse")
        elif self.dialect.name == "oracle":
            self.execute(self.dialect.render("oracle_session"))

    def default_schema(self) -> str:
        if self.dialect.name == "bigquery":
            return self.url.database or ""
        return super().default_schema()

    def batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with self._running(sql) as cursor:
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield pa.record_batch([pa.array(column) for column in zip(*rows, strict=True)], schema.names)

    def execute(self, statement: str) -> None:
        with self._running(statement):
            if self.dialect.has_temporary_tables:
                self.connection.commit()

    @contextmanager
    def _running(self, sql: str) -> Iterator[Any]:
        self._cursor = cursor = self.connection.cursor()
        if self.dialect.name == "oracle":
            cursor.arraysize = 10_000  # its driver would ask the server for 100 rows at a time
        try:
            cursor.execute(sql)
            yield cursor
        finally:
            self._cursor = None
            with suppress(Exception):  # the connection may be lost, and Databricks has no transaction to end
                cursor.close()
                self.connection.rollback()  # an open transaction would hold its locks for the whole study

    def cancel(self) -> None:
        # The DB-API has no cancel call. Drivers put theirs on the connection or on the cursor, and Snowflake in SQL.
        driver = self.connection.driver_connection
        with suppress(Exception):  # the query may have just ended
            if self.dialect.name == "snowflake":
                driver.cursor().execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(driver.session_id)})")
            else:
                (driver if hasattr(driver, "cancel") else self._cursor).cancel()

    def explain(self, error: Exception) -> str:
        kinds = {kind.__name__ for kind in type(error).__mro__}  # every DB-API driver uses these names
        line = scrubbed(error, self.url)
        if kinds & {"DataError", "ArrowInvalid"} or QUOTES_A_VALUE.search(str(error)):
            return BAD_VALUE
        if re.search("temp(orary )?table|read-only transaction|during recovery", line, re.IGNORECASE):
            return _NO_TEMPORARY_TABLES.format(cause=line)
        if re.search("permission|privilege|denied|not authorized", line, re.IGNORECASE):
            return f"{line}. Ask for the SELECT right on the CDM's and the vocabulary's tables."
        if kinds & {"OperationalError", "InterfaceError"} or "connection" in line:
            return f"the connection was lost or the server stopped the query ({line}). Run the command again."
        return f"{line}."

    def close(self) -> None:
        self.connection.invalidate()  # closes without a rollback, which a lost connection would fail
