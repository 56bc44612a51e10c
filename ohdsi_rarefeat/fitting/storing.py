"""Fits as checkpoints: arrays as they are, and the rest as JSON. Nothing is pickled."""

import json
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from pydantic import TypeAdapter

from ohdsi_rarefeat.core import checkpoints
from ohdsi_rarefeat.plugin.fits import Fit

SomeFit = TypeVar("SomeFit", bound=Fit)
_ARRAY = "__array__"


def save_fit(path: Path, fit: Fit) -> None:
    arrays: dict[str, np.ndarray] = {}

    def encoded(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            return vars(value)
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {_ARRAY: name}

    text = json.dumps(fit, default=encoded)
    checkpoints.save(path, arrays | {"json": np.frombuffer(text.encode(), dtype=np.uint8)})


def load_fit(path: Path, kind: type[SomeFit]) -> SomeFit | None:
    """What `save_fit` wrote. None if the file is missing or damaged, so that the fit is made again."""
    arrays = checkpoints.load(path)
    if arrays is None:
        return None

    def decoded(mapping: dict[str, Any]) -> Any:
        return arrays[mapping[_ARRAY]] if _ARRAY in mapping else mapping

    adapter = _adapter(cast(type, kind))
    try:
        return adapter.validate_python(json.loads(arrays["json"].tobytes(), object_hook=decoded))
    except (KeyError, ValueError):
        return None


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
