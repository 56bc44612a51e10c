"""Reads files that users name, and JSON that may come from anyone. Each limit acts before its cost is paid."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ohdsi_rarefeat.core.errors import InputError

MAX_FILE_BYTES = 5_000_000
MAX_MODEL_BYTES = 50_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 50


@dataclass(frozen=True)
class JsonLimits:
    """The most that a document may hold. Memory follows the number of values, not the size of the file."""

    size: int
    """In bytes."""
    values: int
    containers: int
    """Lists and objects, which take several times the memory of other values."""


STUDY_JSON = JsonLimits(MAX_FILE_BYTES, values=MAX_VALUES, containers=MAX_VALUES)
"""For JSON that becomes part of a study, such as an ATLAS definition."""
MODEL_JSON = JsonLimits(MAX_MODEL_BYTES, values=4_000_000, containers=1_500_000)
"""Boosted trees, the densest of the built-in models, stay under both counts at the largest size."""


def read_file(path: Path, kind: str, most: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file of up to `most` bytes. `kind` is what the messages call it."""
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the {kind} {path}: {getattr(error, 'strerror', error)}. Check the path."
        ) from None
    if len(content) > most:
        raise InputError(f"{path} is over {most:,} bytes, which no {kind} needs. Is it the right file?")
    return content


def read_model_file(path: Path) -> bytes:
    return read_file(path, "saved model", MAX_MODEL_BYTES)


def parse_json(content: bytes, source: str, limits: JsonLimits, *, advice: str) -> Any:
    """The document in `content`, or an `InputError` that names `source` and ends with `advice`.

    >>> parse_json(b'{"groups": [[0, 1]]}', "model.json", MODEL_JSON, advice="Get a fresh copy.")
    {'groups': [[0, 1]]}
    """
    if excess := _excess(content, limits):
        raise InputError(f"{source} has over {excess}, which is more than can be read. {advice}")
    too_deep = InputError(f"{source} is nested more than {MAX_DEPTH} levels deep. {advice}")
    try:
        document = json.loads(content)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise InputError(f"{source} is not JSON (line {error.lineno}: {error.msg}). {advice}") from None
    except UnicodeDecodeError:
        raise InputError(f"{source} is not JSON, or is not saved as UTF-8. {advice}") from None
    except ValueError:
        raise InputError(f"{source} has a number with thousands of digits. {advice}") from None
    if _depth(document) > MAX_DEPTH:
        raise too_deep
    return document


def _excess(content: bytes, limits: JsonLimits) -> str | None:
    """Every value follows a comma or an opening bracket. Those inside text count too, which spares a parse."""
    if len(content) > limits.size:
        return f"{limits.size:,} bytes"
    containers = content.count(b"[") + content.count(b"{")
    if containers > limits.containers:
        return f"{limits.containers:,} lists and objects"
    if containers + content.count(b",") > limits.values:
        return f"{limits.values:,} values"
    return None


def _depth(document: object) -> int:
    """How many lists and objects lie inside one another."""
    depth = 0
    level = [document]
    while containers := [value for value in level if isinstance(value, dict | list)]:
        depth += 1
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return depth
