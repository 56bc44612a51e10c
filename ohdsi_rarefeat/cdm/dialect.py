"""Turns the OHDSI-SQL under `sql/` into one engine's SQL.

A template is translated first and filled in afterwards. The translator therefore never sees a name or a value, so
it cannot alter one, and a long list of ids costs it nothing.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

from ohdsi_rarefeat.cdm.traits import TRAITS, Traits
from ohdsi_rarefeat.cdm.translation import translate
from ohdsi_rarefeat.core.errors import InputError, suggest
from ohdsi_rarefeat.core.files import bundled

_ALIASES = {"postgres": "postgresql", "databricks": "spark", "mssql": "sql server", "sqlserver": "sql server"}
_PARAMETER = re.compile(r"@([a-z_][a-z0-9_]*)")
_SHORT_LIST = 12  # DuckDB compares each row with every item of a list, but joins a subquery
NEVER = "1 = 0"
ALWAYS = "1 = 1"


@dataclass(frozen=True)
class Dialect:
    """One engine's spelling of SQL.

    >>> Dialect.named("bigquery").fill("DATEDIFF(DAY, @first, @last)", first="a", last="b")
    'DATE_DIFF(b, a, DAY)'
    """

    name: str

    @classmethod
    def named(cls, name: str) -> "Dialect":
        key = name.strip().lower().replace("_", " ").replace("-", " ")
        key = _ALIASES.get(key, key)
        if key not in TRAITS:
            raise InputError(f"There is no translation to {name!r}. {suggest(key, [*TRAITS, 'databricks'])}")
        return cls(key)

    @property
    def traits(self) -> Traits:
        return TRAITS[self.name]

    def render(self, template: str, /, **parameters: str | int) -> str:
        """The file `sql/TEMPLATE.sql`, translated and filled in."""
        return self.fill(_read(template), **parameters)

    def fill(self, text: str, /, **parameters: str | int) -> str:
        """OHDSI-SQL, translated. Parameters must already be SQL of this dialect."""
        return _filled(_translated(text, self.name), parameters)

    def quote(self, *names: str) -> str:
        """A dotted name whose parts stay names, whatever they hold."""
        opening, closing = self.traits.quotes
        if self.name == "bigquery" and re.search(r"[`\\]", "".join(names)):  # it does not double its quote
            raise InputError(f"{'.'.join(names)!r} cannot be a name on BigQuery. Remove its backticks and backslashes.")
        return ".".join(opening + name.replace(closing, closing * 2) + closing for name in names)

    def literal(self, value: str | int) -> str:
        """A constant. Text may hold tabs and line ends, which some imports leave around a source code."""
        if not isinstance(value, str):
            return str(int(value))
        if re.search(r"[\\'\x00-\x08\x0b\x0c\x0e-\x1f]", value):  # engines disagree on how these are escaped
            raise InputError(
                f"{value!r} cannot be used in a query. Remove its quotes, backslashes and control characters."
            )
        if self.name == "bigquery":  # its quotes cannot span lines
            value = value.replace("\n", r"\n").replace("\r", r"\r")
        return f"'{value}'"

    def among(self, column: str, values: Iterable[str | int]) -> str:
        """A test that `column` is one of `values`, of which there may be none, or more than fit in one list."""
        literals = [self.literal(value) for value in sorted(set(values))]
        if not literals:
            return NEVER
        if subquery := self._split_list(literals):
            return f"{column} IN ({subquery})"
        length = self.traits.longest_list or len(literals)
        lists = (", ".join(literals[start : start + length]) for start in range(0, len(literals), length))
        return any_of(f"{column} IN ({listed})" for listed in lists)

    def _split_list(self, literals: Sequence[str]) -> str:
        """A subquery for a long list, if the engine has a use for one."""
        pattern = self.traits.split_codes if literals[0].startswith("'") else self.traits.split_ids
        if not pattern or len(literals) <= (self.traits.longest_list or _SHORT_LIST):
            return ""
        text = ",".join(literals).replace("'", "")
        has_own_commas = text.count(",") >= len(literals)
        return "" if has_own_commas else pattern.format(text)

    def exact(self, text: str) -> str:
        """A text expression whose groups and distinct values are the same in every query."""
        return self.traits.exact_text.format(text)

    def digits(self, number: str) -> str:
        """A number as text that keeps its digits."""
        return self.fill(self.traits.all_digits.format("@number"), number=number)

    def select_constants(self, columns: str) -> str:
        """A SELECT of one row that reads no table. A WHERE may follow."""
        return f"SELECT {columns}{self.traits.from_one_row}"

    def constant_rows(self, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        """What follows FROM for a table of text that the query itself holds. It needs at least one row."""
        names = [self.quote(column) for column in columns]
        first, *others = ([self.literal(value) for value in row] for row in rows)
        listed = [", ".join(row) for row in others]
        if self.traits.constant_rows == "values":
            return f"(VALUES ({'), ('.join([', '.join(first), *listed])})) AS t ({', '.join(names)})"
        typed = (self.fill("CAST(@value AS VARCHAR(100))", value=value) for value in first)
        named = ", ".join(f"{value} AS {name}" for value, name in zip(typed, names, strict=True))
        if self.traits.constant_rows == "array":
            return f"UNNEST([STRUCT({'), STRUCT('.join([named, *listed])})])"
        return f"({' UNION ALL '.join(map(self.select_constants, [named, *listed]))}) t"

    def database(self, name: str) -> str:
        """A database's name as it is stored. Snowflake stores in capitals what was created without quotes."""
        return name.upper() if self.name == "snowflake" and name.islower() else name

    def temporary(self, name: str) -> str:
        """What a query calls the temporary table `name`."""
        return self.traits.temporary_prefix + name

    def create_temporary(self, name: str, select: str, /, **parameters: str) -> str:
        """The statement that keeps the rows of one of ATLAS's SELECTs, which has `@into` after its columns."""
        if self.traits.temporary is None:
            raise InputError(
                f"An ATLAS cohort needs temporary tables, which are not used on {self.name}. Generate the cohort in "
                "ATLAS and name its cohort table in the study file, which needs only SELECT."
            )
        into = f"INTO {name}" if self.traits.temporary_prefix else ""
        select = _filled(_translated_by_sqlrender(select, self.name), parameters | {"into": into})
        return self.traits.temporary.format(name=name, select=select)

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
def _translated(text: str, dialect: str) -> str:
    return translate(text, TRAITS[dialect].syntax)


@cache
def _translated_by_sqlrender(text: str, dialect: str) -> str:
    from circe import sqlrender  # slow to import, and only an ATLAS cohort needs it

    return str(sqlrender.translate(text, dialect)).strip()


def _filled(text: str, parameters: Mapping[str, str | int]) -> str:
    return _PARAMETER.sub(lambda match: str(parameters[match[1]]), text)


@cache
def _read(template: str) -> str:
    return re.sub(r"(?m)^\s*--.*\n", "", _source(template))  # comments may name parameters


def _source(template: str) -> str:
    return (bundled("sql") / f"{template}.sql").read_text(encoding="utf-8")
