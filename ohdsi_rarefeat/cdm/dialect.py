"""Turns the OHDSI-SQL under `sql/` into one engine's SQL.

A template is translated first and filled in afterwards. The translator therefore never sees a name or a value, so
it cannot alter one, and a long list of ids costs it nothing.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from ohdsi_rarefeat.core.errors import InputError, suggest

_QUOTES = {
    "duckdb": '""',
    "postgresql": '""',
    "spark": "``",
    "sql server": "[]",
    "redshift": '""',
    "snowflake": '""',
}
_ALIASES = {"postgres": "postgresql", "databricks": "spark", "mssql": "sql server", "sqlserver": "sql server"}
_PARAMETER = re.compile(r"@([a-z_]+)")
NEVER, ALWAYS = "1 = 0", "1 = 1"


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
        if key not in _QUOTES:
            raise InputError(f"There is no translation to {name!r}. {suggest(key, [*_QUOTES, 'databricks'])}")
        return cls(key)

    def render(self, template: str, /, **parameters: str | int) -> str:
        """The file `sql/TEMPLATE.sql`, translated and filled in."""
        return self.fill(_read(template), **parameters)

    def fill(self, text: str, /, **parameters: str | int) -> str:
        """OHDSI-SQL, translated. Parameters must already be SQL of this dialect."""
        return _PARAMETER.sub(lambda match: str(parameters[match[1]]), translate(text, self.name))

    def quote(self, *names: str) -> str:
        """A dotted name whose parts stay names, whatever they hold."""
        opening, closing = _QUOTES[self.name]
        return ".".join(opening + name.replace(closing, closing * 2) + closing for name in names)

    def literal(self, value: str | int) -> str:
        if not isinstance(value, str):
            return str(int(value))
        if re.search(r"[\\'\x00-\x1f]", value):  # engines disagree on how these are escaped
            raise InputError(f"{value!r} cannot be used in a query. Remove its quotes, backslashes and line breaks.")
        return f"'{value}'"

    def among(self, column: str, values: Iterable[str] | Iterable[int]) -> str:
        """A test that `column` is one of `values`, of which there may be none."""
        listed = ", ".join(self.literal(value) for value in sorted(set(values)))
        return f"{column} IN ({listed})" if listed else NEVER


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


@cache
def translate(text: str, dialect: str) -> str:
    """OHDSI-SQL in another dialect, by the Python port of OHDSI's SqlRender."""
    from circe import sqlrender  # takes a second to import

    return str(sqlrender.translate(text, dialect)).strip()


@cache
def _read(template: str) -> str:
    text = (files("ohdsi_rarefeat") / "sql" / f"{template}.sql").read_text(encoding="utf-8")
    return re.sub(r"(?m)^\s*--.*\n", "", text)  # comments may name parameters
