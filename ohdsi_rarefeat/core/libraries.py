"""Libraries that only some methods need, and that a plain install leaves out."""

import os
import sys
from collections.abc import Iterable
from importlib.util import find_spec

from ohdsi_rarefeat.core.errors import MissingLibraryError

CPU_EXTRAS = {"torch": "torch", "xgboost": "xgboost-cpu"}
"""For each optional library, this project's smallest extra that installs it."""


def missing(libraries: Iterable[str]) -> list[str]:
    """Those of the libraries that are not installed. None of them is imported.

    >>> missing(["json", "no_such_library"])
    ['no_such_library']
    """
    return sorted({name for name in libraries if find_spec(name) is None})


def install_command(libraries: Iterable[str]) -> str:
    """What installs the libraries. Its double quotes work in every shell, cmd.exe included.

    >>> print(install_command(["xgboost", "lightgbm", "torch"]))
    pip install "ohdsi-rarefeat[torch,xgboost-cpu]" lightgbm
    """
    names = sorted(libraries)
    extras = ",".join(CPU_EXTRAS[name] for name in names if name in CPU_EXTRAS)
    ours = [f'"ohdsi-rarefeat[{extras}]"'] if extras else []
    return " ".join(["pip install", *ours, *(name for name in names if name not in CPU_EXTRAS)])


def require(libraries: Iterable[str], user: str) -> None:
    """Raise `MissingLibraryError` unless every library is installed. `user` names what needs them."""
    if absent := missing(libraries):
        raise MissingLibraryError(
            f"{user} cannot run without {' and '.join(absent)}. Install with: {install_command(absent)}"
        )


def keep_openmp_runtimes_apart() -> None:
    """On macOS, torch and XGBoost each load an OpenMP runtime, and the process crashes once either starts threads.

    Both only ever compute on one thread here, so the limit costs nothing. It must be set before they are loaded.
    See https://github.com/dmlc/xgboost/issues/11500.
    """
    if sys.platform == "darwin" and not missing(["torch", "xgboost"]):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
