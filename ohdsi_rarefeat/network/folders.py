"""The paths that the commands of a network study take."""

import os
from collections.abc import Iterable
from pathlib import Path

from ohdsi_rarefeat.core.files import user_path

PathLike = str | os.PathLike[str]


def as_paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    """One path or several."""
    return [user_path(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]
