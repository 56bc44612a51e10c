"""Spark SQL, through a live SparkSession or a Spark Connect server."""

import re
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import BAD_VALUE, BATCH_ROWS, QUOTES_A_VALUE, Engine, first_line, without_secrets
from ohdsi_rarefeat.core.errors import DatabaseError, InputError

_INSTALL = 'Run: pip install "ohdsi-rarefeat[spark]"'
_URL_FORM = "Write it as sc://HOST:PORT, followed by /;token=TOKEN if the server asks for one."


class Spark(Engine):
    """The caller's session. Its settings stay as they are, and it is left running."""

    dialect = Dialect("spark")

    def __init__(self, session: Any) -> None:
        if not hasattr(session, "addTag"):
            raise DatabaseError("This Spark session is too old. Use pyspark 4.0 or later.")
        self.session = session
        self.label = "the Spark session"
        self._tag = f"rarefeat-{uuid.uuid4().hex}"
        # A classic session has tags too, but another thread cannot interrupt a query by them.
        context = getattr(session, "sparkContext", None)
        self._add_tag, self._remove_tag, self._interrupt = (
            (context.addJobTag, context.removeJobTag, context.cancelJobsWithTag)
            if context
            else (session.addTag, session.removeTag, session.interruptTag)
        )

    def batches(self, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with self._tagged():
            rows = self.session.sql(sql).toArrow()
        yield from rows.to_batches(BATCH_ROWS)

    def execute(self, statement: str) -> None:
        with self._tagged():
            self.session.sql(statement)

    @contextmanager
    def _tagged(self) -> Iterator[None]:
        """Marks this thread's work, so that `cancel` spares whatever else the session is running."""
        self._add_tag(self._tag)
        try:
            yield
        finally:
            self._remove_tag(self._tag)

    def cancel(self) -> None:
        self._interrupt(self._tag)

    def explain(self, error: Exception) -> str:
        text = str(error)
        if QUOTES_A_VALUE.search(text):
            return BAD_VALUE
        if "spark.driver.maxResultSize" in text:
            return "a result is too large for Spark's driver. Raise spark.driver.maxResultSize."
        if re.search("UNAVAILABLE|RETRIES_EXCEEDED", text):
            return "the Spark Connect server does not answer. Check the address, and that the server is running."
        if re.search("UNAUTHENTICATED|PERMISSION_DENIED|INSUFFICIENT_PERMISSIONS", text):
            return "Spark refused access. Check the token, and ask for the SELECT right on the CDM's tables."
        return f"{first_line(error)}."

    def close(self) -> None:
        with suppress(Exception):  # the views of a session that has ended are already gone
            while self.temporaries:
                self.session.catalog.dropTempView(self.temporaries.pop())


class SparkConnect(Spark):
    """A session of our own on a cluster."""

    def __init__(self, url: str) -> None:
        address = re.fullmatch(r"(sc://[\w.\[\]:-]+)(?:/(;.*)?)?", url)
        if address is None:
            raise InputError(f"The Spark Connect URL cannot be read. {_URL_FORM}")
        super().__init__(_open(url))
        self.label = address[1]
        self._secrets = [unquote(each) for each in re.findall(r"(?i)(?:token|secret|auth\w*)=([^;]+)", url)]

    def explain(self, error: Exception) -> str:
        return super().explain(without_secrets(error, self._secrets))

    def close(self) -> None:
        with suppress(Exception):  # `stop` would log at length that a server is gone
            self.session.client.release_session()
        self.session.client.close()


def _open(url: str) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*pandas", FutureWarning)  # results travel as Arrow
            from pyspark.sql.connect.client.retries import DefaultPolicy
            from pyspark.sql.connect.session import SparkSession
    except ImportError as error:
        raise DatabaseError(f"The driver for sc:// cannot be loaded ({first_line(error)}). {_INSTALL}") from None
    try:
        session = SparkSession(url)  # the builder would also make it the default session of the caller's program
    except ValueError:  # the message would quote the token
        raise InputError(f"The Spark Connect URL cannot be read. {_URL_FORM}") from None
    session.client.set_retry_policies([DefaultPolicy(max_retries=4)])  # the default waits ten minutes for a typo
    return session
