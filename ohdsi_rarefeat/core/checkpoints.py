"""Finished pieces of work, kept on disk so that an interrupted run can resume."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ohdsi_rarefeat.core.files import replacing

Arrays = Mapping[str, Any]
_NAMES = "__names__"

_scope: ContextVar[tuple[Path, Iterator[int]] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def kept_in(folder: Path | None) -> Iterator[None]:
    """Let resumable tasks inside this block keep their results in `folder`, which must be theirs alone."""
    token = _scope.set(None if folder is None else (folder, count()))
    try:
        yield
    finally:
        _scope.reset(token)


def next_folder() -> Path | None:
    """Where the next batch of resumable tasks keeps its results, if anywhere."""
    scope = _scope.get()
    return None if scope is None else scope[0] / str(next(scope[1]))


def save(path: Path, arrays: Arrays) -> None:
    with replacing(path, 0o600) as file:
        np.savez(file, allow_pickle=False, **arrays, **{_NAMES: np.array(sorted(arrays), dtype=str)})


def load(path: Path) -> dict[str, np.ndarray] | None:
    """What `save` wrote, or None where there is nothing whole to read."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        # The zip's checksums cover each array, but not which arrays there are or what they are called.
        return arrays if arrays.pop(_NAMES).tolist() == sorted(arrays) else None
    except MemoryError:
        raise
    except Exception:  # a flipped byte in a zip or an array's header can raise almost anything
        return None
