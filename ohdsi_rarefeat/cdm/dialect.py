"""Turns the OHDSI-SQL under `sql/` into one engine's SQL.

A template is translated first and filled in afterwards. The translator therefore never sees a name or a value, so
it cannot alter one, and a long list of ids costs it nothing.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from ohdsi_rarefeat.core.errors import InputError, suggest
from ohdsi_rarefeat.core.files import bundled


class _Traits(NamedTuple):
    """What OHDSI's translator does not cover."""

    quotes: tuple[str, str] = ('"', '"')
    columns: str = "columns"
    """The template that lists every column."""
    default_schema: str = "current_schema()"
    exact_text: str = "{}"
    """Makes text that compares as equal also look the same."""
    temporary: str = "CREATE TEMPORARY TABLE {name} AS\n{select}"


_TRAITS = {
    "duckdb": _Traits(),
    "postgresql": _Traits(
        columns="postgres_columns", temporary="CREATE TEMPORARY TABLE {name} AS\n{select};\nANALYZE {name}"
    ),
    # The translator would replace a temporary table by a permanent one, in whatever schema is current.
    "spark": _Traits(("`", "`"), temporary="CREATE OR REPLACE TEMPORARY VIEW {name} AS\n{select}"),
    # SQL Server and Redshift ignore trailing spaces, and SQL Server by default ignores case.
    "sql server": _Traits(
        ("[", "]"),
        default_schema="SCHEMA_NAME()",
        exact_text="RTRIM(CAST({} AS NVARCHAR(1000))) COLLATE Latin1_General_BIN2",
        temporary="{select}",
    ),
    "redshift": _Traits(columns="redshift_columns", exact_text="RTRIM({})"),
    "snowflake": _Traits(),
}
_ALIASES = {"postgres": "postgresql", "databricks": "spark", "mssql": "sql server", "sqlserver": "sql server"}
_PARAMETER = re.compile(r"@([a-z_][a-z0-9_]*)")
NEVER = "1 = 0"
ALWAYS = "1 = 1"


@dataclass(frozen=True)
class Dialect:
    """One engine's spelling of SQL.

    >>> Dialect.named("postgres").fill("DATEDIFF(DAY, @first, @last)", first="a", last="b")
    '(CAST(b AS DATE) - CAST(a AS DATE))'
    """

    name: str

    @classmethod
    def named(cls, name: str) -> "Dialect":
        key = name.strip().lower().replace("_", " ").replace("-", " ")
        key = _ALIASES.get(key, key)
        if key not in _TRAITS:
            raise InputError(f"There is no translation to {name!r}. {suggest(key, [*_TRAITS, 'databricks'])}")
        return cls(key)

    @property
    def _traits(self) -> _Traits:
        return _TRAITS[self.name]

    def render(self, template: str, /, **parameters: str | int) -> str:
        """The file `sql/TEMPLATE.sql`, translated and filled in."""
        return self.fill(_read(template), **parameters)

    def fill(self, text: str, /, **parameters: str | int) -> str:
        """OHDSI-SQL, translated. Parameters must already be SQL of this dialect."""
        return _PARAMETER.sub(lambda match: str(parameters[match[1]]), translate(text, self.name))

    def quote(self, *names: str) -> str:
        """A dotted name whose parts stay names, whatever they hold."""
        opening, closing = self._traits.quotes
        return ".".join(opening + name.replace(closing, closing * 2) + closing for name in names)

    def literal(self, value: str | int) -> str:
        if not isinstance(value, str):
            return str(int(value))
        if re.search(r"[\\'\x00-\x1f]", value):  # engines disagree on how these are escaped
            raise InputError(f"{value!r} cannot be used in a query. Remove its quotes, backslashes and line breaks.")
        return f"'{value}'"

    def among(self, column: str, values: Iterable[str | int]) -> str:
        """A test that `column` is one of `values`, of which there may be none."""
        listed = ", ".join(self.literal(value) for value in sorted(set(values)))
        return f"{column} IN ({listed})" if listed else NEVER

    def exact(self, text: str) -> str:
        """A text expression whose groups and distinct values are the same in every query."""
        return self._traits.exact_text.format(text)

    def database(self, name: str) -> str:
        """A database's name as it is stored. Snowflake stores in capitals what was created without quotes."""
        return name.upper() if self.name == "snowflake" and name.islower() else name

    def default_schema_query(self) -> str:
        return f"SELECT {self._traits.default_schema}"

    def columns_query(self, database: str | None) -> str:
        """A SELECT of schema, table, column and type for all that the session can see of a database."""
        if self._traits.columns == "redshift_columns":
            return self.render("redshift_columns", name=self.literal(database) if database else "current_database()")
        prefix = f"{self.quote(database)}." if database else ""
        # Capitals, for a SQL Server whose collation tells cases apart.
        return self.render(self._traits.columns, information_schema=f"{prefix}INFORMATION_SCHEMA")

    def temporary(self, name: str) -> str:
        """What a query calls the temporary table `name`."""
        return f"#{name}" if self.name == "sql server" else name

    def create_temporary(self, name: str, select: str, /, **parameters: str) -> str:
        """The statement that keeps a SELECT's rows for this session. `select` has `@into` after its columns."""
        into = f"INTO {name}" if self.name == "sql server" else ""
        return self._traits.temporary.format(name=name, select=self.fill(select, into=into, **parameters))

    @property
    def has_temporary_tables(self) -> bool:
        """If not, `create_temporary` makes a view, which needs those that it was built from."""
        return self.name != "spark"


def any_of(tests: Iterable[str]) -> str:
    """The tests joined by OR."""
    possible = [test for test in dict.fromkeys(tests) if test != NEVER]
    return f"({' OR '.join(possible)})" if len(possible) > 1 else next(iter(possible), NEVER)


def between(column: str, first: int | None, last: int | None) -> str:
    """A test that `column` lies in a range whose ends may be open."""
    ends = [f"{column} {sign} {end}" for sign, end in ((">=", first), ("<=", last)) if end is not None]
    return " AND ".join(ends) or ALWAYS


def parameters_of(template: str) -> set[str]:
    return set(_PARAMETER.findall(_read(template)))


def purpose_of(template: str) -> str:
    """The first sentence of the comment with which a template opens."""
    lines = takewhile(lambda line: line.startswith("--"), _source(template).splitlines())
    return " ".join(line.removeprefix("--").strip() for line in lines).partition(". ")[0].rstrip(".") + "."


@cache
def translate(text: str, dialect: str) -> str:
    """OHDSI-SQL in another dialect, by the Python port of OHDSI's SqlRender."""
    from circe import sqlrender  # slow to import, and `rarefeat init` or `merge` translates nothing

    return str(sqlrender.translate(text, dialect)).strip()


@cache
def _read(template: str) -> str:
    return re.sub(r"(?m)^\s*--.*\n", "", _source(template))  # comments may name parameters


def _source(template: str) -> str:
    return (bundled("sql") / f"{template}.sql").read_text(encoding="utf-8")
