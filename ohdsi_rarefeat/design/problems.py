"""Pydantic's findings about a study file, in plain words."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from ohdsi_rarefeat.core.errors import suggest
from ohdsi_rarefeat.design.settings import Study

SHOWN = 8


def explain(error: ValidationError) -> str:
    """What follows "The file has"."""
    problems = [_problem(dict(found)) for found in error.errors()]
    # A list whose only item is wrong is also reported as too short.
    problems = [text for text in problems if "after validation" not in text] or problems
    count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
    return f"{count}:" + "".join(f"\n  {text}" for text in problems[:SHOWN])


def _problem(found: dict[str, Any]) -> str:
    path = [str(part) for part in found["loc"] if not str(part).startswith(("(", "["))]
    kind, text = found["type"], found["msg"].removeprefix("Value error, ")
    if path == ["format_version"]:
        text = "this release reads format 1. Upgrade ohdsi-rarefeat"
    elif kind == "extra_forbidden":
        text = f"unknown key. {suggest(path[-1], _keys_beside(path))}"
    elif kind == "missing":
        text = "this key is required"
    elif kind in ("tuple_type", "list_type"):
        text = "give a list, as in [a, b]"
    elif kind in ("model_type", "dict_type"):
        text = "give keys and values, as in {key: value}"
    elif kind.startswith("date_"):
        text = "write the date as YYYY-MM-DD"
    elif kind == "string_pattern_mismatch":
        allowed = "letters, digits, dots and dashes" if "codes" in path else "a letter, then letters, digits, _ or -"
        text = f"{str(found['input'])[:60]!r} is not allowed. Use {allowed}, 50 at most"
    return f"{'.'.join(path)}: {text}".removeprefix(": ").rstrip(".") + ("" if text.endswith("?") else ".")


def _keys_beside(path: list[str]) -> set[str]:
    models: list[type[BaseModel]] = [Study]
    for part in path[:-1]:  # parts that name no field are keys of a mapping or positions in a list
        models = [
            m for model in models if part in model.model_fields for m in _models_in(model.model_fields[part].annotation)
        ] or models
    return {name for model in models for name in model.model_fields}


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _models_in(inner)
