"""Finding the files that users name, and writing so that a crash or a full disk leaves the earlier version whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from ohdsi_rarefeat.core.systems import when_closed


def user_path(path: str | os.PathLike[str]) -> Path:
    """`path` with a leading `~` expanded. As in a shell, a `~name` that is nobody's home stays as it is.

    >>> user_path("~$draft.yaml").name
    '~$draft.yaml'
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111


def bundled(folder: str) -> Path:
    """A folder that stands beside the package in a checkout, and that the wheel copies into the package.

    >>> (bundled("cohort_definitions") / "mci_ad.yaml").is_file()
    True
    """
    package = Path(__file__).parents[1]
    in_wheel = package / Path(folder).name
    return in_wheel if in_wheel.is_dir() else package.parent / folder


def file_state(path: Path) -> tuple[int, ...]:
    """What the system changes whenever a file is written to or replaced. Empty if there is no such file.

    A program can set the time of modification back, but not that of the last change.
    """
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once the block has ended without an error. The umask applies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
        when_closed(path, partial(draft.replace, path))
    finally:
        draft.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete a file, if it is there."""
    when_closed(path, partial(path.unlink, missing_ok=True))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode("utf-8"))
