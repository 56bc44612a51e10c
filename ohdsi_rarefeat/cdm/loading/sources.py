"""Finding the files under a folder or in a zip."""

import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.progress import stage

MAX_FILES = 100_000


class File(NamedTuple):
    name: PurePosixPath  # as the user knows it, starting with the name of the source
    path: Path


def find_files(source: Path, scratch: Path) -> list[File]:
    """Every visible file, in order of name. Zips are unpacked into `scratch`."""
    try:
        found = _walk(source) if source.is_dir() else [File(PurePosixPath(source.name), source)]
        files: list[File] = []
        for file in found:
            files += _unpack(file, scratch) if file.name.suffix.lower() == ".zip" else [file]
            _check_count(len(files), source.name)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or source}: {error.strerror or error}.") from None
    return sorted(files)


def _check_count(count: int, name: object) -> None:
    if count > MAX_FILES:
        raise InputError(f"{name} holds over {MAX_FILES:,} files. Name the CDM's own folder, or export fewer parts.")


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def _walk(source: Path) -> Iterator[File]:
    def fail(error: OSError) -> None:
        raise error

    root = PurePosixPath(source.resolve().name)
    seen = set()
    for top, folders, names in os.walk(source, onerror=fail, followlinks=True):
        here = Path(top)
        seen.add(here.resolve())
        folders[:] = sorted(name for name in folders if not _is_hidden(name) and (here / name).resolve() not in seen)
        for name in names:
            if not _is_hidden(name):
                yield File(root / here.relative_to(source).as_posix() / name, here / name)


def _unpack(archive: File, scratch: Path) -> list[File]:
    try:
        with ZipFile(archive.path) as opened:
            return list(_extract(opened, archive.name, Path(mkdtemp(dir=scratch))))
    except (BadZipFile, zlib.error, EOFError):
        raise InputError(f"{archive.name} is damaged or is not a zip file. Download or copy it again.") from None
    except (NotImplementedError, RuntimeError):
        raise InputError(
            f"{archive.name} has a password or an unusual compression. Unpack it, and load the folder."
        ) from None


def _extract(archive: ZipFile, label: PurePosixPath, folder: Path) -> Iterator[File]:
    members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
    _check_count(len(members), label)
    if (size := sum(member.file_size for member in members)) > shutil.disk_usage(folder).free:
        raise InputError(f"{label} unpacks to {size / 1e9:,.1f} GB. Write the database to a disk with more room.")
    with stage(f"Unpacking {label.name}", len(members)) as advance:
        for number, member in enumerate(members):
            name = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
            if not any(_is_hidden(part) for part in name.parts if part != ".."):
                if name.suffix.lower() == ".zip":
                    raise InputError(f"{label} holds another zip, {name}. Unpack {label}, and load the folder.")
                # Numbering the copies keeps a member's name from deciding where it is written.
                with archive.open(member) as packed, (folder / str(number)).open("wb") as copy:
                    shutil.copyfileobj(packed, copy)
                yield File(label / name, folder / str(number))
            advance()
