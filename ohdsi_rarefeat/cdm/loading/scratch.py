"""A private folder for unfinished work, which does not outlive the process that made it."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock

from ohdsi_rarefeat.core.systems import make_private

DRAFT_NAME = "draft.duckdb"
_PREFIX = ".rarefeat-"
_LOCK_NAME = "lock"
# Its standard input closes when the parent process ends, however that happens.
_WATCHER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new folder in `parent` that only its owner can enter. It is removed when the block ends.

    If this process is killed, a watching process removes it. If both die, as in a power cut, the next call for the
    same `parent` does.
    """
    _remove_abandoned(parent)
    folder = Path(mkdtemp(prefix=_PREFIX, dir=parent)).absolute()
    try:
        make_private(folder)
        with _watcher(folder), FileLock(folder / _LOCK_NAME):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _watcher(folder: Path) -> subprocess.Popen[bytes]:
    """A session of its own spares it the signals that a terminal sends to the whole job."""
    command = [sys.executable, "-I", "-S", "-c", _WATCHER, str(folder)]
    if sys.platform == "win32":
        return subprocess.Popen(command, stdin=subprocess.PIPE, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP)
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _remove_abandoned(parent: Path) -> None:
    """A folder is locked before it gets a draft, so a draft without a lock belongs to no living process."""
    for draft in parent.glob(f"{_PREFIX}*/{DRAFT_NAME}"):
        with suppress(OSError):  # it is in use, or is another user's
            with FileLock(draft.with_name(_LOCK_NAME), blocking=False):
                pass
            shutil.rmtree(draft.parent)
