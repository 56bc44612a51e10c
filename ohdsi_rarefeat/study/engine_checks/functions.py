"""Checks of single functions, so that a failure names its cause."""

from functools import partial

from ohdsi_rarefeat.cdm.engines.base import Engine
from ohdsi_rarefeat.study.engine_checks.example import Check, example

_NUMBER = 123.4567


def function_checks(engine: Engine) -> list[Check]:
    expressions = example().expressions.items()
    return [
        *(Check(name, partial(_value, engine, each.sql), each.answer) for name, each in expressions),
        Check("A number as text", partial(_number_as_text, engine), _NUMBER),
        Check("A long list of ids", partial(_in_long_list, engine), "1"),
    ]


def _value(engine: Engine, expression: str, **parameters: str) -> str:
    dialect = engine.dialect
    [(value,)] = engine.texts(dialect.select_constants(f"{dialect.fill(expression, **parameters)} AS found"), 1)
    return value


def _number_as_text(engine: Engine) -> float:
    number = engine.dialect.fill(f"CAST({_NUMBER} AS FLOAT)")
    return round(float(_value(engine, "@text", text=engine.dialect.digits(number))), 9)


def _in_long_list(engine: Engine) -> str:
    """The last id is the one that does not fit in the engine's longest list."""
    ids = range(1 + (engine.dialect.traits.longest_list or 1000))
    last, beyond = (engine.dialect.among(str(number), ids) for number in (ids[-1], ids[-1] + 1))
    return _value(engine, "CASE WHEN @beyond THEN 2 WHEN @last THEN 1 ELSE 0 END", last=last, beyond=beyond)
