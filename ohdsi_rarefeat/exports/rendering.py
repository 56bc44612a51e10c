"""Fills in the SQL and R files under `templates/`. Only numbers and checked names go into them."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from ohdsi_rarefeat.cdm.dialect import Dialect


def render(template: str, /, **facts: object) -> bytes:
    return _environment().get_template(template).render(facts).encode("utf-8")


def as_it_is(name: str) -> bytes:
    """A file that is the same in every export."""
    return (files(__package__) / "templates" / name).read_bytes()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"listed": _listed, "exact": _exact}
    return environment


def _listed(values: Iterable[str | int]) -> str:
    return ", ".join(map(Dialect("sql server").literal, values))


def _exact(number: float) -> str:
    """With every digit, and with an exponent, without which databases read a decimal of few digits."""
    return f"{number:.16e}"
