"""Lists columns on Spark and Databricks, where only Unity Catalog has an information schema."""

from collections.abc import Collection, Iterator
from itertools import takewhile

from ohdsi_rarefeat.cdm.engines.base import Engine


def spark_columns(
    engine: Engine, catalog: str | None, schema: str | None, tables: Collection[str]
) -> Iterator[tuple[str, ...]]:
    """Schema, table, column and type. Each table costs a query, so only the named ones, in lower case, are read."""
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
