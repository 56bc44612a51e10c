"""A database server reached through SQLAlchemy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import sqlalchemy
from sqlalchemy.engine import URL

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import BAD_VALUE, BATCH_ROWS, QUOTES_A_VALUE, Engine, first_line, without_secrets
from ohdsi_rarefeat.core.errors import DatabaseError

_EXTRAS = {"mssql": "sqlserver", "redshift": "redshift", "snowflake": "snowflake", "databricks": "databricks"}
_NO_TEMPORARY_TABLES = (
    "an ATLAS cohort needs temporary tables, and this user may not make any ({cause}). Ask for that right (TEMP), or "
    "generate the cohort in ATLAS and name its cohort table in the study file, which needs only SELECT."
)


class Server(Engine):
    def __init__(self, url: URL, dialect: Dialect, **connect_args: Any) -> None:
        self.dialect = dialect
        self.label = url._replace(password=None).set(query={}).render_as_string()
        self._secrets = _secrets(url)
        self._cursor: Any = None
        try:
            engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=connect_args)
            self.connection: Any = engine.raw_connection()
        except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
            extra = _EXTRAS.get(url.get_backend_name()) if "+" not in url.drivername else None
            remedy = f"Run: pip install 'ohdsi-rarefeat[{extra}]'" if extra else "Install it with pip."
            raise DatabaseError(
                f"The driver for {url.drivername}:// cannot be loaded ({first_line(error)}). {remedy}"
            ) from None
        except Exception as error:
            raise DatabaseError(
                f"Cannot connect to {self.label}: {self._scrubbed(error)}. Check the address, user and password."
            ) from None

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
        line = self._scrubbed(error)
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

    def _scrubbed(self, error: Exception) -> str:
        return first_line(without_secrets(getattr(error, "orig", None) or error, self._secrets))


def _secrets(url: URL) -> list[str]:
    keyed = (
        values for key, values in url.normalized_query.items() if re.search("(?i)pass|pwd|token|secret|key|odbc", key)
    )
    return [secret for secret in (url.password, *(value for values in keyed for value in values)) if secret]
