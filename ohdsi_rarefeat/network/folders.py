"""Writes a folder of generated files, and never over a file that someone has edited or put there."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.folders import finish_replacing, replace_files

RECORD = ".rarefeat.json"
DRAFT = ".rarefeat-draft"
PathLike = str | os.PathLike[str]


def as_paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    """One path or several."""
    return [user_path(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]


def write_folder(out: PathLike, files: Mapping[str, bytes], *, overwrite: bool) -> None:
    """Files that an earlier call wrote are replaced, or deleted if they are no longer wanted. Others stay."""
    out = user_path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder.")
    finish_replacing(out, out / DRAFT)
    untouched = {name for name, digest in _recorded(out).items() if _is_as_written(out, name, digest)}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    wanted = (name for name in files if name not in untouched and (out / name).exists())
    at_risk = [name for name in wanted if not _is_as_written(out, name, digests[name])]
    if at_risk and not overwrite:
        raise InputError(
            f"{out} has files that were edited or that rarefeat did not write: {', '.join(at_risk[:5])}. "
            "Name another folder, or pass --overwrite to replace them."
        )
    record = json.dumps({"format_version": 1, "files": digests}, indent=1).encode()
    replace_files(out, {**files, RECORD: record}, untouched, out / DRAFT)


def _recorded(out: Path) -> dict[str, str]:
    try:
        return dict(json.loads((out / RECORD).read_bytes())["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _is_as_written(out: Path, name: str, digest: str) -> bool:
    path = out / name
    inside = path.resolve().is_relative_to(out.resolve())
    return inside and path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest
