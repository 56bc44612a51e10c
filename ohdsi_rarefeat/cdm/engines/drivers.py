"""From a URL to a SQLAlchemy engine, and what is said when that cannot connect."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import first_line, without_secrets
from ohdsi_rarefeat.core.errors import DatabaseError, RarefeatError

_EXTRAS = {
    "bigquery": "bigquery",
    "databricks": "databricks",
    "mssql": "sqlserver",
    "oracle": "oracle",
    "oracle+oracledb": "oracle",
    "redshift": "redshift",
    "snowflake": "snowflake",
}
"""By the start of a URL, the extra that installs its driver."""


def engine_for(url: sqlalchemy.URL, dialect: Dialect) -> sqlalchemy.Engine:
    """An engine without a pool. It has not connected yet."""
    arguments: dict[str, str | int] = {}
    if dialect.name == "postgresql":
        url = url.set(drivername="postgresql+psycopg2")
        arguments = {"application_name": "rarefeat", "client_encoding": "UTF8"}
        if "connect_timeout" not in url.query:
            arguments["connect_timeout"] = 30
    elif url.drivername == "oracle":  # before 2.1, SQLAlchemy would look for cx_Oracle
        url = url.set(drivername="oracle+oracledb")
    elif url.drivername in ("mssql", "mssql+pyodbc"):
        arguments = {"autocommit": True}  # Synapse refuses the rollback that SQLAlchemy sends on connecting
    elif dialect.name == "snowflake":  # its driver would probe the metadata addresses of three clouds
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
    with connecting(url):
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=arguments)


@contextmanager
def connecting(url: sqlalchemy.URL) -> Iterator[None]:
    """Turns a failure to load the driver or to log in into a message without secrets."""
    try:
        yield
    except RarefeatError:
        raise
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        extra = _EXTRAS.get(url.drivername)
        remedy = f'Run: pip install "ohdsi-rarefeat[{extra}]"' if extra else "Install it with pip."
        raise DatabaseError(
            f"The driver for {url.drivername}:// cannot be loaded ({first_line(error)}). {remedy}"
        ) from None
    except Exception as error:
        raise DatabaseError(
            f"Cannot connect to {label_of(url)}: {scrubbed(error, url)}. Check the address, user and password."
        ) from None


def label_of(url: sqlalchemy.URL) -> str:
    """The URL without its password and its options, which may hold another."""
    return url._replace(password=None).set(query={}).render_as_string()


def scrubbed(error: Exception, url: sqlalchemy.URL) -> str:
    """The first line of a driver's message, without the URL's secrets."""
    options = url.normalized_query
    keyed = (options[key] for key in options if re.search("(?i)pass|pwd|token|secret|key|odbc|credentials_", key))
    secrets = [url.password, *(value for values in keyed for value in values)]
    return first_line(without_secrets(getattr(error, "orig", None) or error, filter(None, secrets)))
