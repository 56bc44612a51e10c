"""Pydantic's findings about a file, in plain words. They never repeat a value, which may be a secret."""

from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ohdsi_rarefeat.core.errors import suggest

SHOWN = 8
_ADVICE = {
    "missing": "this key is required",
    "tuple_type": "give a list, as in [a, b]",
    "list_type": "give a list, as in [a, b]",
    "model_type": "give keys and values, as in {key: value}",
    "dict_type": "give keys and values, as in {key: value}",
    "string_type": "give text, in quotes if it looks like a number",
}


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """What follows "The file has": the first few problems, a line each. `model` is what was being validated."""
    found = error.errors(include_url=False, include_context=False)
    # A list whose only item is wrong is also reported as too short.
    found = [each for each in found if "after validation" not in each["msg"]] or found
    # A misspelt key explains a missing one, so it comes first.
    found.sort(key=lambda each: each["type"] != "extra_forbidden")
    count = "a problem" if len(found) == 1 else f"{len(found):,} problems"
    return f"{count}:" + "".join(f"\n  {_problem(each, model)}" for each in found[:SHOWN])


def _problem(found: ErrorDetails, model: type[BaseModel]) -> str:
    path = [str(part)[:60] for part in found["loc"] if not str(part).startswith(("(", "["))]
    text = _advice(found, path, model).rstrip(".")
    sentence = text if text.endswith("?") else f"{text}."
    return f"{'.'.join(path)}: {sentence}" if path else sentence


def _advice(found: ErrorDetails, path: list[str], model: type[BaseModel]) -> str:
    kind = found["type"]
    if kind == "extra_forbidden":
        return f"unknown key. {suggest(path[-1], _keys_beside(path, model))}"
    if kind.startswith("date_"):
        return "write the date as YYYY-MM-DD"
    if kind == "string_pattern_mismatch":
        # Only names and codes have patterns, and neither is secret.
        allowed = "letters, digits, dots and dashes" if "codes" in path else "a letter, then letters, digits, _ or -"
        return f"{str(found['input'])[:60]!r} is not allowed. Use {allowed}, 50 at most"
    return _ADVICE.get(kind, found["msg"].removeprefix("Value error, "))


def _keys_beside(path: list[str], root: type[BaseModel]) -> set[str]:
    models = [root]
    for part in path[:-1]:
        fields = [each for model in models for name, each in model.model_fields.items() if part == (each.alias or name)]
        # A part that names no field is the key of a mapping or a position in a list.
        models = [inner for each in fields for inner in _models_in(each.annotation)] or models
    return {field.alias or name for model in models for name, field in model.model_fields.items()}


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _models_in(inner)
