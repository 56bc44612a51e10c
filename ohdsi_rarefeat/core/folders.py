"""Replaces a set of generated files in a folder, so that old and new ones never lie side by side."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import remove, replacing, user_path, write_text
from ohdsi_rarefeat.core.systems import require_closed, when_closed

RECORD = ".rarefeat.json"
DRAFT = ".rarefeat-draft"
_OBSOLETE = "obsolete.json"
_READY = "ready.json"


def write_folder(
    out: str | os.PathLike[str], files: Mapping[str, bytes], *, overwrite: bool, record: str = RECORD
) -> None:
    """Files that an earlier call wrote are replaced, or deleted if they are no longer wanted. Others stay.

    The file `record` lists what was written. A file that someone has edited or put there needs `overwrite`.
    """
    out = user_path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder.")
    finish_replacing(out, out / DRAFT)
    untouched = {name for name, digest in _recorded(out / record).items() if _is_as_written(out, name, digest)}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    wanted = (name for name in files if name not in untouched and (out / name).exists())
    at_risk = [name for name in wanted if not _is_as_written(out, name, digests[name])]
    if at_risk and not overwrite:
        raise InputError(
            f"{out} has files that were edited or that rarefeat did not write: {', '.join(at_risk[:5])}. "
            "Name another folder, or pass --overwrite to replace them."
        )
    listing = json.dumps({"format_version": 1, "files": digests}, indent=1).encode()
    replace_files(out, {**files, record: listing}, untouched, out / DRAFT)


def _recorded(record: Path) -> dict[str, str]:
    try:
        return dict(json.loads(record.read_bytes())["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _is_as_written(out: Path, name: str, digest: str) -> bool:
    path = out / name
    inside = path.resolve().is_relative_to(out.resolve())
    return inside and path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest


def replace_files(folder: Path, files: Mapping[str, bytes], earlier: Iterable[str], draft: Path) -> None:
    """Put `files` in the place of the `earlier` ones. Any other file in `folder` stays.

    Everything is first written to the folder `draft`, so a full disk or a file that is open in Excel changes nothing.
    Then every earlier file goes, and only then do the new ones come, in the order given.
    After a kill, `finish_replacing` completes the job.
    """
    finish_replacing(folder, draft)
    try:
        for name, content in files.items():
            with replacing(draft / "files" / name) as file:
                file.write(content)
        write_text(draft / _OBSOLETE, json.dumps([*earlier, *files]))
        for name in _names_in(draft / _OBSOLETE):
            require_closed(folder / name)
        write_text(draft / _READY, json.dumps(list(files)))
    finally:
        finish_replacing(folder, draft)


def finish_replacing(folder: Path, draft: Path) -> None:
    """Complete a replacement whose draft is whole, and discard one whose draft is not."""
    if (draft / _READY).is_file():
        if (draft / _OBSOLETE).is_file():
            for name in _names_in(draft / _OBSOLETE):
                remove(folder / name)
            (draft / _OBSOLETE).unlink()
        for name in _names_in(draft / _READY):
            if (draft / "files" / name).is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                when_closed(folder / name, partial((draft / "files" / name).replace, folder / name))
    shutil.rmtree(draft, ignore_errors=True)


def _names_in(listing: Path) -> list[str]:
    """Names come from files that a user can edit, so one that leads out of the folder is passed over."""
    names = json.loads(listing.read_bytes())
    return [name for name in names if not Path(name).anchor and ".." not in Path(name).parts]
