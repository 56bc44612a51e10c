"""From an address to an open CDM."""

import os
import re
from pathlib import Path

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.core.errors import InputError

URL_FORM = "Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @ in the password."


def connect(
    cdm: str | os.PathLike[str] | None = None, *, cdm_schema: str | None = None, vocabulary_schema: str | None = None
) -> Cdm:
    """Open a DuckDB file or a SQLAlchemy URL, by default the one in `RAREFEAT_CDM`. Nothing is ever written to it.

    A schema may be `database.schema`. The vocabulary is looked for in `cdm_schema` unless told otherwise.
    """
    address = os.fspath(cdm) if cdm is not None else os.environ.get("RAREFEAT_CDM")
    if not address:
        raise InputError("No database was given. Pass --cdm with a DuckDB file or a URL, or set RAREFEAT_CDM.")
    engine = _engine(address)
    try:
        return Cdm(engine, Catalog.discover(engine, cdm_schema, vocabulary_schema))
    except BaseException:
        engine.close()
        raise


def _engine(address: str) -> Engine:
    address = address.removeprefix("duckdb:///")
    if "://" in address:
        return _server(address)
    if re.search(r":.*@|(password|pwd)\s*=", address, re.IGNORECASE) and not Path(address).exists():
        raise InputError(f"The database address is neither a file nor a URL. {URL_FORM}")
    from ohdsi_rarefeat.cdm.engines.duckdb_file import DuckDbFile

    return DuckDbFile(Path(address).expanduser())


def _server(address: str) -> Engine:
    import sqlalchemy

    from ohdsi_rarefeat.cdm.engines.postgres import Postgres
    from ohdsi_rarefeat.cdm.engines.server import Server

    try:
        url = sqlalchemy.make_url(address)
    except (sqlalchemy.exc.ArgumentError, ValueError):  # the message would quote the password
        raise InputError(f"The database URL cannot be read. {URL_FORM}") from None
    dialect = Dialect.named(url.get_backend_name())
    return Postgres(url) if dialect.name == "postgresql" else Server(url, dialect)
