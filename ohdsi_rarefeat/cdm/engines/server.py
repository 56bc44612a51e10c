"""A database server reached through SQLAlchemy."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import sqlalchemy
from sqlalchemy.engine import URL

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import BAD_VALUE, BATCH_ROWS, Engine, first_line
from ohdsi_rarefeat.core.errors import DatabaseError


class Server(Engine):
    def __init__(self, url: URL, dialect: Dialect, **connect_args: Any) -> None:
        if "@" in (url.host or ""):  # the rest of a password, which messages would show as the host
            raise DatabaseError("The database URL holds more than one @. Write an @ in a password as %40.")
        self.dialect = dialect
        self.label = url._replace(password=None).set(query={}).render_as_string()
        self._secrets = _secrets(url)
        self._cursor: Any = None
        try:
            engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=connect_args)
            self.connection = engine.raw_connection()
        except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
            raise DatabaseError(
                f"The driver for {url.drivername}:// is not installed ({first_line(error)}). Install it with pip."
            ) from None
        except Exception as error:
            raise DatabaseError(
                f"Cannot connect to {self.label}: {self._scrubbed(error)}. Check the address, the user and the password."
            ) from None

    def batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        self._cursor = cursor = self.connection.cursor()
        try:
            cursor.execute(sql)
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield pa.record_batch([pa.array(column) for column in zip(*rows, strict=True)], schema.names)
        finally:
            cursor.close()

    def cancel(self) -> None:
        # The DB-API has no cancel call. Drivers put theirs on the connection or on the cursor.
        for owner in (self.connection.driver_connection, self._cursor):
            if hasattr(owner, "cancel"):
                owner.cancel()

    def explain(self, error: Exception) -> str:
        kinds = {kind.__name__ for kind in type(error).__mro__}  # every DB-API driver uses these names
        line = self._scrubbed(error)
        if kinds & {"DataError", "ArrowInvalid"}:
            return BAD_VALUE
        if re.search("permission|privilege|denied|not authorized", line, re.IGNORECASE):
            return f"{line}. Ask for the SELECT right on the CDM's and the vocabulary's tables."
        if kinds & {"OperationalError", "InterfaceError"} or "connection" in line:
            return f"the connection was lost or the server stopped the query ({line}). Run the command again."
        return f"{line}."

    def close(self) -> None:
        self.connection.invalidate()  # closes without a rollback, which a lost connection would fail

    def _scrubbed(self, error: Exception) -> str:
        text = str(getattr(error, "orig", None) or error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return first_line(Exception(text))


def _secrets(url: URL) -> list[str]:
    keyed = (
        values for key, values in url.normalized_query.items() if re.search("(?i)pass|pwd|token|secret|key|odbc", key)
    )
    return [secret for secret in (url.password, *(value for values in keyed for value in values)) if secret]
