"""Digests of everything that a fit depends on, so that a checkpoint is used only while it is still right."""

import hashlib
import json
import sys
import uuid
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.dataset import Dataset

if TYPE_CHECKING:
    from ohdsi_rarefeat.design.plan import Recipe

_SPARSE_PARTS = ("indptr", "indices", "data")
FITTING_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "torch", "xgboost", "xgboost-cpu")


def digest(*parts: Any) -> str:
    """Of arrays, bytes and anything that fits in JSON."""
    found = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = np.ascontiguousarray(part).data
        elif not isinstance(part, bytes):
            part = json.dumps(part, sort_keys=True, default=repr).encode()
        found.update(hashlib.sha256(part).digest())
    return found.hexdigest()[:32]


def of_dataset(data: Dataset) -> str:
    frames = (data.rows, data.covariates.reset_index(), data.hierarchy.nodes, data.hierarchy.mappings)
    hashed = (pd.util.hash_pandas_object(frame, index=False).to_numpy() for frame in frames)
    matrices = [each for each in (data.X, data.hierarchy.parents, data.background) if each is not None]
    arrays = (getattr(matrix, part) for matrix in matrices for part in _SPARSE_PARTS)
    return digest(*hashed, *arrays, data.X.shape, list(data.covariates), vars(data.hierarchy.crosswalk))


class Software:
    """Digests of source code. A version number alone would miss the edits of someone who is writing a method."""

    def __init__(self) -> None:
        self._packages: dict[str, str] = {}
        self.core = digest(self.of_module(__name__), versions(FITTING_LIBRARIES))

    def of_recipe(self, recipe: "Recipe | None") -> Any:
        if recipe is None or recipe.entry is None:
            return None
        entry = recipe.entry
        return [
            entry.name,
            entry.origin,
            self.of_module(entry.cls.__module__),
            recipe.parameters,
            recipe.with_ancestors,
        ]

    def of_module(self, module: str) -> str:
        """Of the whole package that holds a module."""
        name = module.partition(".")[0]
        if name not in self._packages:
            file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
            sources = sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]
            # A class from a notebook or a script may depend on anything there, so it is always fitted afresh.
            is_known = name != "__main__" and file.is_file()
            self._packages[name] = digest(*(path.read_bytes() for path in sources)) if is_known else uuid.uuid4().hex
        return self._packages[name]


def versions(distributions: Iterable[str]) -> list[str]:
    """Empty for one that is not installed."""
    return [_version(name) for name in distributions]


def _version(distribution: str) -> str:
    try:
        return version(distribution)
    except ModuleNotFoundError:
        return ""
