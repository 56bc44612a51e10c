"""Stands in for an engine that the tests cannot run: sqlglot reads its SQL, and DuckDB runs what that means."""

import duckdb
import sqlglot
from sqlglot import exp

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import Dialect
from ohdsi_rarefeat.cdm.engines.base import Engine, first_line

READ_AS = {
    "bigquery": "bigquery",
    "databricks": "databricks",
    "duckdb": "duckdb",
    "oracle": "oracle",
    "postgresql": "postgres",
    "redshift": "redshift",
    "snowflake": "snowflake",
    "spark": "spark",
    "sql server": "tsql",
    "synapse": "tsql",
}


class EmulatedEngine(Engine):
    """`statements` holds what it was sent, as text and parsed."""

    label = "the emulated database"
    needs_self_test = True

    def __init__(self, dialect):
        self.dialect = Dialect.named(dialect)
        self.statements = {}
        self.connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        self.connection.execute("PRAGMA disable_optimizer; CREATE TABLE dual AS SELECT 'X' AS dummy")

    def batches(self, sql, schema):
        return self.connection.sql(self._for_duckdb(sql)).to_arrow_reader()

    def execute(self, statement):
        self.connection.execute(self._for_duckdb(statement))

    def explain(self, error):
        return first_line(error)

    def close(self):
        self.connection.close()

    def _for_duckdb(self, sql):
        self.statements[sql] = sqlglot.parse_one(sql, read=READ_AS[self.dialect.name])
        statement = self.statements[sql].copy()
        for node in reversed(list(statement.walk())):
            if (plain := _plainer(node)) is not node:
                node.replace(plain)
        return statement.sql("duckdb", copy=False, unsupported_level=sqlglot.ErrorLevel.IGNORE)


def emulated_cdm(dialect):
    """It has no tables, so a query that reads one fails."""
    engine = EmulatedEngine(dialect)
    return Cdm(engine, Catalog.assumed(engine.dialect, "cdm", "cdm"))


def _plainer(node):
    """What sqlglot does not carry over to DuckDB."""
    if isinstance(node, exp.Collate):  # a binary one, as DuckDB's own is
        return node.this
    if isinstance(node, exp.Table) and node.this.name.upper() == "STRING_SPLIT":
        return sqlglot.select(exp.Explode(this=node.this).as_("value")).subquery()
    if isinstance(node, exp.Convert):  # of a number, with all its digits
        return exp.cast(node.expression, "VARCHAR")
    if isinstance(node, exp.DateTrunc):  # Oracle's, to the day
        return exp.cast(node.this, "DATE")
    if isinstance(node, exp.Substring):  # Oracle's takes any type
        return exp.cast(node.this, "VARCHAR")
    if isinstance(node, exp.DataType) and node.is_type("DECIMAL") and not node.expressions:  # a floating NUMBER
        return exp.DataType.build("DOUBLE")
    return node
