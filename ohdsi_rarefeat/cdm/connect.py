"""From an address to an open CDM."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias, cast, runtime_checkable

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.cdm.engines.spark import Spark, SparkConnect
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import user_path

if TYPE_CHECKING:
    import sqlalchemy

URL_FORM = "Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @ in the password."
_OTHER_WAYS = {
    "duckdb": "Give the path of the file.",
    "spark": "Use Spark Connect, as in sc://HOST:15002.",
    "sqlserver": "Start it with mssql://.",
    "synapse": "Start it with mssql://.",
}


class SparkSession(Protocol):
    """Stands for pyspark's, which is an optional dependency."""

    def sql(self, query: str, /) -> object: ...


@runtime_checkable
class SqlAlchemyEngine(Protocol):
    """Stands for SQLAlchemy's, which a DuckDB file does not need to have imported."""

    def raw_connection(self) -> object: ...


Address: TypeAlias = str | os.PathLike[str] | SqlAlchemyEngine | SparkSession
"""Where a database is: a DuckDB file, a URL, a SQLAlchemy engine or a SparkSession."""

CdmLike: TypeAlias = Cdm | Address
"""A database, open already or given by its address."""


def connect(
    cdm: Address | None = None,
    *,
    cdm_schema: str | None = None,
    vocabulary_schema: str | None = None,
) -> Cdm:
    """Open an OMOP database. Nothing is ever written to it.

    Parameters
    ----------
    cdm : str, path, sqlalchemy.Engine or SparkSession, optional
        A DuckDB file, a SQLAlchemy or `sc://` URL, a SQLAlchemy engine or a SparkSession. An engine or a session stays
        usable. By default, the address in `RAREFEAT_CDM`.
    cdm_schema : str, optional
        The schema of the clinical tables. It may be `database.schema`.
    vocabulary_schema : str, optional
        The schema of the vocabulary tables, if that is not `cdm_schema`.

    Returns
    -------
    Cdm
        The open database. Close it, or use it in a `with` block.
    """
    engine = _engine(os.environ.get("RAREFEAT_CDM", "") if cdm is None else cdm)
    try:
        return Cdm(engine, Catalog.discover(engine, cdm_schema, vocabulary_schema))
    except BaseException:
        engine.close()
        raise


@contextmanager
def opened(cdm: CdmLike | None) -> Iterator[Cdm]:
    """An open database for the length of a `with` block.

    An address is opened as by `connect`, and closed when the block ends. A `Cdm` is its owner's and stays open.
    """
    if isinstance(cdm, Cdm):
        yield cdm
    else:
        with connect(cdm) as database:
            yield database


def _engine(cdm: object) -> Engine:
    if any(kind.__name__ == "SparkSession" for kind in type(cdm).__mro__):  # Connect's is a separate class
        return Spark(cdm)
    if isinstance(cdm, SqlAlchemyEngine):
        source = cast("sqlalchemy.Engine", cdm)
        return _server(source.url, source)
    if not isinstance(cdm, str | os.PathLike):
        raise InputError(
            f"The address is of type {type(cdm).__name__}. "
            "Give a DuckDB file, a URL, a SQLAlchemy engine or a SparkSession."
        )
    address = os.fspath(cdm).removeprefix("duckdb:///")
    if not address:
        raise InputError("No database was given. Pass --cdm with a DuckDB file or a URL, or set RAREFEAT_CDM.")
    if address.startswith("sc://"):
        return SparkConnect(address)
    if url := url_of(address):
        return _server(url)
    from ohdsi_rarefeat.cdm.engines.duckdb_file import DuckDbFile

    return DuckDbFile(user_path(address))


def url_of(address: str) -> "sqlalchemy.URL | None":
    """An address as a URL, or None if it is the path of a file. No error quotes a password."""
    if address.startswith("jdbc:"):
        raise InputError(f"JDBC addresses are not supported. {URL_FORM}")
    if "://" not in address:
        if re.search(r":.*@|(password|pwd|token)\s*=", address, re.IGNORECASE) and not Path(address).exists():
            raise InputError(f"The database address is neither a file nor a URL. {URL_FORM}")
        return None
    import sqlalchemy

    if re.match(r"[^:]*://[^:/]*:[^@]*@.*@", address):  # messages would show the rest of a password as host or database
        raise InputError("The database URL has an @ in or after its password. Write each but the host's as %40.")
    try:
        return sqlalchemy.make_url(address)
    except (sqlalchemy.exc.ArgumentError, ValueError):  # the message would quote the password
        raise InputError(f"The database URL cannot be read. {URL_FORM}") from None


def _server(url: "sqlalchemy.URL", source: "sqlalchemy.Engine | None" = None) -> Engine:
    """A connection from the caller's engine, or else from one made for the URL."""
    from ohdsi_rarefeat.cdm.engines.drivers import engine_for
    from ohdsi_rarefeat.cdm.engines.postgres import Postgres
    from ohdsi_rarefeat.cdm.engines.server import Server

    backend = url.get_backend_name()
    dialect = Dialect.named(backend)
    if backend in _OTHER_WAYS:
        raise InputError(f"{backend}:// is not an address that can be opened. {_OTHER_WAYS[backend]}")
    kind = Postgres if dialect.name == "postgresql" else Server
    return kind(source or engine_for(url, dialect), dialect)
