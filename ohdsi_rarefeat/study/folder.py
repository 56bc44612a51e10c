"""A run's output folder: one run at a time, and earlier results stay whole until the new ones are."""

from __future__ import annotations

import errno
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from ohdsi_rarefeat.core.errors import InputError, RarefeatError
from ohdsi_rarefeat.core.files import write_text
from ohdsi_rarefeat.core.folders import finish_replacing, replace_files
from ohdsi_rarefeat.core.systems import make_private, require_closed
from ohdsi_rarefeat.report import report_files
from ohdsi_rarefeat.results.bundle import MANIFEST, Results, load_results
from ohdsi_rarefeat.results.contents import zip_with_contents
from ohdsi_rarefeat.study.private_files import write_private

_WARNING = "This folder holds patient-level data: checkpoints, predictions, rare codes and the log. Do not share it.\n"


class RunFolder:
    def __init__(self, path: Path, study_name: str) -> None:
        self.path = path
        self.study_name = study_name
        self.results = path / "results"
        self.private = path / "private"
        self.own_private = self.private
        self.checkpoints = self.private / "checkpoints"
        self.spill = self.private / "spill"
        self.failures: list[str] = []
        """What each failed fit of this run said."""
        self._draft = self.private / "draft"

    @classmethod
    @contextmanager
    def opened(cls, path: Path, study_name: str) -> Iterator[RunFolder]:
        """Holds the folder's lock, and keeps `private/status.json` true."""
        folder = cls(path, study_name)
        with _plain_disk_errors(path):
            folder._check_owner()
            folder.private.mkdir(parents=True, exist_ok=True)
            make_private(folder.private)
            with folder._locked():
                folder._set_status("running")
                try:
                    folder._recover()
                    for table in folder._earlier_tables():
                        require_closed(table)  # better now than after the fits
                    yield folder
                    shutil.rmtree(folder.spill, ignore_errors=True)
                except BaseException as error:
                    with suppress(OSError):
                        folder._set_status("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
                    raise
                folder._set_status("complete")

    def for_outcome(self, name: str) -> RunFolder:
        """The same folder, with a place under `private/` for one outcome's checkpoints and predictions."""
        part = copy(self)
        part.own_private = self.private / "outcomes" / name
        part.checkpoints = part.own_private / "checkpoints"
        return part

    def log(self, text: str) -> None:
        with (self.private / "run.log").open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {text}\n")

    def has_complete_results(self) -> bool:
        try:
            return bool((load_results(self.results).study.status == "complete").any())
        except InputError:
            return self.results.exists()

    def publish_results(self, results: Results) -> None:
        self.publish(results.files, report_files(results) | zip_with_contents(results))

    def publish(self, results: Mapping[str, bytes], beside: Mapping[str, bytes]) -> None:
        """Replace `results/`, and the report and the zip beside it. Files that a user has added stay.

        The earlier files may have passed a laxer threshold, so none of them is left beside a new one.
        """
        files = {f"results/{name}": content for name, content in results.items()} | dict(beside)
        other_zips = [path for path in self._earlier_zips() if path.name not in beside]
        for path in other_zips:
            write_private(self.private / "earlier_zips" / path.name, path.read_bytes())
        earlier = [*self._earlier_zips(), *self._earlier_reports(), *self._earlier_tables()]
        replace_files(self.path, files, [path.relative_to(self.path).as_posix() for path in earlier], self._draft)

    def _earlier_zips(self) -> list[Path]:
        """Those that a run wrote, each with its list of contents. Any other zip is the user's."""
        lists = list(self.path.glob("results_*_contents.txt"))
        zips = [path.with_name(path.name.removesuffix("_contents.txt") + ".zip") for path in lists]
        return [path for path in (*zips, *lists) if path.is_file()]

    def _earlier_reports(self) -> Iterator[Path]:
        """Each page, and the figures that it names. Any other file in `figures/` is the user's."""
        for report in (*self.path.glob("report.html"), *self.path.glob("outcomes/*/report.html")):
            yield report
            text = report.read_bytes()
            figures = report.parent.glob("figures/*.svg")
            yield from (path for path in figures if f"figures/{path.name}".encode() in text)

    def _earlier_tables(self) -> list[Path]:
        names = [MANIFEST]
        with suppress(OSError, ValueError, KeyError, TypeError):
            names += json.loads((self.results / MANIFEST).read_bytes())["files"]
        return [path for path in self.results.rglob("*") if path.relative_to(self.results).as_posix() in names]

    def _recover(self) -> None:
        """Finish or undo whatever a killed run left half done."""
        finish_replacing(self.path, self._draft)
        shutil.rmtree(self.spill, ignore_errors=True)
        for leftover in self.private.glob(".*.part"):
            leftover.unlink()
        write_text(self.private / "README.txt", _WARNING)

    def _check_owner(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a folder for the results.")
        owner = self._owner()
        is_ours = owner is not None or (self.private / "run.lock").exists()
        taken = [
            name
            for name in ("results", "report.html", "figures", "outcomes", "private")
            if any(_files_in(self.path / name))
        ]
        if taken and not is_ours:
            raise InputError(f"{self.path} already has a {taken[0]} that rarefeat did not write. Name another folder.")
        if owner not in (None, self.study_name) and self.results.exists():
            raise InputError(f"{self.path} holds the results of the study {owner!r}. Name another folder.")

    def _owner(self) -> str | None:
        """The study that last ran here. Its results still tell after `private/` has been deleted."""
        with suppress(FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return str(json.loads((self.private / "status.json").read_text(encoding="utf-8"))["study"])
        with suppress(InputError):
            return str(load_results(self.results).study.study_name[0])
        return None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self.private / "run.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. Wait for it, or name another folder.") from None
        try:
            yield
        finally:
            lock.release()

    def _set_status(self, state: str) -> None:
        write_text(
            self.private / "status.json", json.dumps({"format_version": 1, "study": self.study_name, "state": state})
        )


def _files_in(path: Path) -> Iterator[Path]:
    return iter([path]) if path.is_file() else path.glob("*")


@contextmanager
def _plain_disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Earlier results and finished fits are whole: free some space and run the same command again."
        elif error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EPERM):
            remedy = "Name a folder that you may write to."
        else:
            raise
        raise RarefeatError(f"Cannot write to {path}: {error.strerror}. {remedy}") from None
