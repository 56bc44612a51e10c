"""Asks each kind of database which columns its tables have."""

from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile

from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import Engine

Columns = Iterable[tuple[str, ...]]
_N_FIELDS = 4  # schema, table, column and type


def list_columns(engine: Engine, database: str | None, schema: str | None, tables: Collection[str]) -> Columns:
    """Rows of schema, table, column and type. There may be more than were asked for.

    `tables` are named in lower case, and `schema` in any. Without a schema, all that the engine can list are searched.
    """
    dialect = engine.dialect
    match dialect.name:
        case "spark":
            return _on_spark(engine, database, schema, tables)
        case "snowflake":
            return _on_snowflake(engine, database, schema, tables)
        case "bigquery":
            if not schema:  # each data set has its own information schema
                return []
            sql = dialect.render("columns", information_schema=_information_schema(dialect, database, schema))
        case "duckdb":
            sql = dialect.render("duckdb_columns")
        case "postgresql":
            sql = dialect.render("postgres_columns")
        case "redshift":
            name = dialect.literal(database) if database else "current_database()"
            sql = dialect.render("redshift_columns", name=name, test=dialect.among("LOWER(table_name)", tables))
        case "oracle":
            sql = dialect.render("oracle_columns", test=dialect.among("LOWER(table_name)", tables))
        case _:
            sql = dialect.render("columns", information_schema=_information_schema(dialect, database))
    return engine.texts(sql, _N_FIELDS)


def _information_schema(dialect: Dialect, *owners: str | None) -> str:
    """In capitals, which BigQuery needs, and so does a SQL Server whose collation tells cases apart."""
    return ".".join([*(dialect.quote(owner) for owner in owners if owner), "INFORMATION_SCHEMA"])


def _on_snowflake(engine: Engine, database: str | None, schema: str | None, tables: Collection[str]) -> Columns:
    """Snowflake refuses to list a large database (error 090030), so each query names what it wants as it is stored."""
    dialect = engine.dialect
    home = _information_schema(dialect, database)
    if schema is None:
        test = dialect.among("TABLE_NAME", [*tables, *map(str.upper, tables)])
    else:
        schemas = engine.texts(dialect.render("schemas", information_schema=home), 1)
        stored = [name for (name,) in schemas if name.lower() == schema.lower()]
        in_schema = dialect.among("TABLE_SCHEMA", stored or [schema])
        test = f"{in_schema} AND {dialect.among('LOWER(TABLE_NAME)', tables)}"
    return engine.texts(f"{dialect.render('columns', information_schema=home)} WHERE {test}", _N_FIELDS)


def _on_spark(
    engine: Engine, catalog: str | None, schema: str | None, tables: Collection[str]
) -> Iterator[tuple[str, ...]]:
    """Only Unity Catalog has an information schema. Each table costs a query, so only the named ones are read."""
    quote = engine.dialect.quote
    prefix = [catalog] if catalog else []
    for (shown,) in engine.texts(f"SHOW SCHEMAS IN {quote(catalog)}" if catalog else "SHOW SCHEMAS", 1):
        home = shown.removeprefix("`").removesuffix("`")  # Spark quotes a name that is not a plain word
        if schema is not None and home.lower() != schema.lower():
            continue
        for owner, table, _ in engine.texts(f"SHOW TABLES IN {quote(*prefix, home)}", 3):
            if owner and table.lower() in tables:  # temporary views are listed too, without an owner
                described = engine.texts(f"DESCRIBE TABLE {quote(*prefix, home, table)}", 3)
                # Sections on partitions and clustering follow the columns.
                for column, held, _ in takewhile(lambda row: row[0] and not row[0].startswith("#"), described):
                    yield home, table, column, held
