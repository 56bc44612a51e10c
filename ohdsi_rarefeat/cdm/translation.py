"""Translates the small part of OHDSI-SQL that the templates under `sql/` use.

OHDSI's SqlRender takes a second to load and apply, leaves `%` as it is on Oracle and BigQuery, which lack it, and never
ends on some templates for BigQuery. So it translates only ATLAS's scripts, and the tests hold this module against it.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_TOKEN = re.compile(r"'[^']*'|\w*\(|%\s*@?\w+|[@\w.]+|\s+|.", re.DOTALL)
_TOP = re.compile(r"(\s*SELECT) TOP (\d+)(.*?)\s*", re.DOTALL)


@dataclass(frozen=True)
class Syntax:
    """How an engine writes what OHDSI-SQL, which is SQL Server's, writes in its own way. What is not listed stays."""

    functions: Mapping[str, str] = field(default_factory=dict)
    """By name, a pattern in which `{0}` is the first argument. The unit of DATEADD and DATEDIFF is always DAY."""
    casts: Mapping[str, str] = field(default_factory=dict)
    """By type without its length, a pattern in which `{0}` is the value."""
    remainder: str = "{0} % {1}"
    first_rows: str = "LIMIT {0}"
    """What ends a subquery in place of its TOP. If empty, TOP stays."""


def translate(text: str, syntax: Syntax) -> str:
    """OHDSI-SQL without comments, in another syntax.

    >>> oracle = Syntax(functions={"LEN": "LENGTH({0})"}, remainder="MOD({0}, {1})")
    >>> translate("SELECT (LEN(a) + 1) % 7, 'LEN(a)'", oracle)
    "SELECT MOD((LENGTH(a) + 1), 7), 'LEN(a)'"
    """
    return ",".join(_items(iter(_TOKEN.findall(text)), syntax)).strip()


def _items(tokens: Iterator[str], syntax: Syntax) -> list[str]:
    """What stands between the commas, translated, up to the parenthesis that closes the list."""
    items: list[list[str]] = [[]]
    for token in tokens:
        if token == ")":
            break
        if token == ",":
            items.append([])
        elif token.endswith("("):
            items[-1].append(_call(token[:-1], _items(tokens, syntax), syntax))
        elif token.startswith("%"):
            dividend = _pop_dividend(items[-1])
            items[-1].append(syntax.remainder.format(dividend, token[1:].strip()))
        else:
            items[-1].append(token)
    return ["".join(item) for item in items]


def _pop_dividend(terms: list[str]) -> str:
    while terms[-1].isspace():
        terms.pop()
    dividend = terms.pop()
    if "".join(terms).rstrip().endswith(("*", "/")):
        raise ValueError(f"Put the product that ends in {dividend} in parentheses, since it stands before a %.")
    return dividend


def _call(name: str, arguments: list[str], syntax: Syntax) -> str:
    """A function call, or without a name anything else in parentheses."""
    inside = ",".join(arguments)
    if name in ("DATEADD", "DATEDIFF") and arguments[0] != "DAY":
        raise ValueError(f"{name} is translated only for DAY.")
    if name in syntax.functions:
        return syntax.functions[name].format(*(argument.strip() for argument in arguments))
    if name == "CAST":
        value, _, kind = inside.rpartition(" AS ")
        if pattern := syntax.casts.get(kind.partition("(")[0]):
            return pattern.format(value)
    if syntax.first_rows and (top := _TOP.fullmatch(inside)):
        select, n_rows, rest = top.groups()
        return f"{name}({select}{rest} {syntax.first_rows.format(n_rows)})"
    return f"{name}({inside})"
