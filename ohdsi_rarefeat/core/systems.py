"""What Windows does differently from Linux and macOS."""

import os
import shlex
import stat
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ohdsi_rarefeat.core.errors import RarefeatError, RarefeatWarning

T = TypeVar("T")

IS_WINDOWS = sys.platform == "win32"
# The owner, the system and the administrators, by the ids that are the same in every language.
_TRUSTED_ACCOUNTS = ("*S-1-3-4", "*S-1-5-18", "*S-1-5-32-544")
_RETRY_SECONDS = (0.05, 0.2, 0.75)


def result_of(future: Future[T]) -> T:
    """`future.result()` that Ctrl-C can end. On Windows, a wait without a time limit does not notice it."""
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()


def make_private(path: Path) -> None:
    """Let only its owner read a file, or a folder and all that is put in it. Warns where the disk cannot do that."""
    if not (_restricted_by_access_list(path) if IS_WINDOWS else _restricted_by_mode(path)):
        warnings.warn(
            f"{path} holds patient-level data, but its disk does not let rarefeat keep other users out. "
            "Restrict it yourself, or write to a local disk.",
            RarefeatWarning,
            stacklevel=2,
        )


def _restricted_by_mode(path: Path) -> bool:
    """Network shares and memory sticks may accept a new mode and ignore it."""
    with suppress(PermissionError):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def _restricted_by_access_list(path: Path) -> bool:
    """On Windows, chmod only sets the read-only flag."""
    rights = "(OI)(CI)F" if path.is_dir() else "F"  # full access, which a folder's files and subfolders inherit
    grants = [f"{account}:{rights}" for account in _TRUSTED_ACCOUNTS]
    icacls = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "icacls.exe")
    try:
        subprocess.run(
            [icacls, path.absolute(), "/inheritance:r", "/grant:r", *grants], capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


def when_closed(path: Path, change: Callable[[], object]) -> None:
    """Replace or delete `path` by calling `change`, which Windows refuses while another program has the file open.

    A virus scanner lets go within a moment, so this tries for a second.
    """
    for pause in (*_RETRY_SECONDS, 0):
        try:
            change()
            return
        except PermissionError:
            if not IS_WINDOWS:
                raise
            time.sleep(pause)
    raise RarefeatError(
        f"Cannot replace {path}, which is read-only or open in another program, such as Excel. "
        "Close it and run the same command again."
    )


def require_closed(path: Path) -> None:
    """Raise if `path` is open in a program that blocks its replacement. Renaming a file to itself shows that."""
    if IS_WINDOWS and path.is_file():
        when_closed(path, lambda: path.replace(path))


def shell_word(path: Path) -> str:
    """A path as the user would type it in a command."""
    return subprocess.list2cmdline([path]) if IS_WINDOWS else shlex.quote(str(path))
