"""What sets each engine's SQL apart."""

from dataclasses import dataclass, replace
from typing import Literal

from ohdsi_rarefeat.cdm.translation import Syntax


@dataclass(frozen=True)
class Traits:
    """One engine's ways. In a pattern, `{}` is the SQL that it is applied to."""

    syntax: Syntax
    quotes: tuple[str, str] = ('"', '"')
    default_schema: str = "current_schema()"
    from_one_row: str = ""
    """The FROM clause that a SELECT of constants needs."""
    constant_rows: Literal["values", "union", "array"] = "values"
    """How a query writes a table out."""
    exact_text: str = "{}"
    """Makes text that compares as equal also look the same."""
    all_digits: str = "CAST({} AS VARCHAR(100))"
    """A number as text, in OHDSI-SQL."""
    longest_list: int | None = None
    """The most values that one IN list is given."""
    split_ids: str = ""
    """A subquery for ids that are given as one text with commas. A long list of them is then one constant."""
    split_codes: str = ""
    """The same for codes."""
    temporary: str | None = "CREATE TEMPORARY TABLE {name} AS\n{select}"
    """None where a user who may only read has no temporary tables."""
    temporary_prefix: str = ""
    keeps_matches: bool = False
    """Whether the rows that a cohort's rules look for go into a temporary table, for which no right is needed."""


_COMMON_FUNCTIONS = {
    "COUNT_BIG": "COUNT({0})",
    "DATEFROMPARTS": "DATE '{0:0>4}-{1:0>2}-{2:0>2}'",  # the templates give it only numbers
    "GETDATE": "CURRENT_DATE",
    "LEN": "LENGTH({0})",
    "YEAR": "EXTRACT(YEAR FROM {0})",
}
_DATES_AS_NUMBERS = _COMMON_FUNCTIONS | {"DATEADD": "({2} + {1})", "DATEDIFF": "({2} - {1})"}

_DUCKDB = Traits(
    Syntax(_DATES_AS_NUMBERS, casts={"FLOAT": "CAST({0} AS DOUBLE)"}),
    # It takes ten times as long to plan a list of thousands as to run it.
    split_ids="SELECT CAST(UNNEST(STRING_SPLIT('{}', ',')) AS BIGINT)",
    split_codes="SELECT UNNEST(STRING_SPLIT('{}', ','))",
)
_POSTGRESQL = Traits(
    Syntax(_DATES_AS_NUMBERS, casts={"FLOAT": "CAST({0} AS NUMERIC)"}),
    temporary="CREATE TEMPORARY TABLE {name} AS\n{select};\nANALYZE {name}",
)
_SPARK = Traits(
    Syntax(
        _COMMON_FUNCTIONS | {"DATEADD": "DATE_ADD({2}, {1})", "DATEDIFF": "DATEDIFF({2}, {1})"},
        casts={
            "DATE": "COALESCE(TRY_CAST({0} AS DATE), TO_DATE(CAST({0} AS STRING), 'yyyyMMdd'))",
            "FLOAT": "CAST({0} AS DOUBLE)",
            "VARCHAR": "CAST({0} AS STRING)",
        },
    ),
    quotes=("`", "`"),
    temporary="CREATE OR REPLACE TEMPORARY VIEW {name} AS\n{select}",
)
_SQL_SERVER = Traits(
    Syntax(first_rows=""),
    quotes=("[", "]"),
    default_schema="SCHEMA_NAME()",
    # It ignores trailing spaces, and by default case.
    exact_text="RTRIM(CAST({} AS NVARCHAR(1000))) COLLATE Latin1_General_BIN2",
    all_digits="CONVERT(VARCHAR(100), {}, 3)",  # CAST keeps six digits of a float
    # A query with many thousands of constants fails with error 8623 or 8632.
    longest_list=1000,
    split_ids="SELECT CAST(value AS BIGINT) FROM STRING_SPLIT('{}', ',')",
    temporary="{select}",
    temporary_prefix="#",
    keeps_matches=True,  # it would run a WITH query again for each use of its name
)
_SYNAPSE = replace(_SQL_SERVER, constant_rows="union", all_digits="CONVERT(VARCHAR(100), {}, 2)")
_REDSHIFT = Traits(
    Syntax(_COMMON_FUNCTIONS),
    constant_rows="union",
    exact_text="RTRIM({})",  # it ignores trailing spaces
)
_SNOWFLAKE = Traits(Syntax(_COMMON_FUNCTIONS), longest_list=10_000)
_BIGQUERY = Traits(
    Syntax(
        _COMMON_FUNCTIONS
        | {
            "DATEADD": "DATE_ADD({2}, INTERVAL {1} DAY)",
            "DATEDIFF": "DATE_DIFF({2}, {1}, DAY)",
        },
        casts={
            "BIGINT": "CAST({0} AS INT64)",
            "FLOAT": "CAST({0} AS FLOAT64)",
            "INT": "CAST({0} AS INT64)",
            "VARCHAR": "CAST({0} AS STRING)",
        },
        remainder="MOD({0}, {1})",
    ),
    quotes=("`", "`"),
    from_one_row=" FROM UNNEST([1])",  # needed only before a WHERE
    constant_rows="array",  # many subqueries would make a query "too complex"
    longest_list=10_000,  # a query may have about a million characters
    temporary=None,
)
_ORACLE = Traits(
    Syntax(
        _DATES_AS_NUMBERS | {"GETDATE": "TRUNC(SYSDATE)"},
        casts={
            "BIGINT": "CAST({0} AS NUMBER(19))",
            "DATE": "TRUNC(CAST({0} AS DATE))",  # its dates have a time of day
            "FLOAT": "CAST({0} AS NUMBER)",
            "VARCHAR": "TO_CHAR(SUBSTR({0}, 1, 1000))",  # CAST fails on a long CLOB
        },
        remainder="MOD({0}, {1})",
        first_rows="FETCH FIRST {0} ROWS ONLY",
    ),
    default_schema="SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')",
    from_one_row=" FROM DUAL",
    constant_rows="union",
    all_digits="TO_CHAR({})",
    longest_list=1000,  # ORA-01795
    temporary=None,
)

TRAITS = {
    "duckdb": _DUCKDB,
    "postgresql": _POSTGRESQL,
    "spark": _SPARK,
    "sql server": _SQL_SERVER,
    "synapse": _SYNAPSE,
    "redshift": _REDSHIFT,
    "snowflake": _SNOWFLAKE,
    "bigquery": _BIGQUERY,
    "oracle": _ORACLE,
}
