"""A run's output folder: one run at a time, and earlier results stay whole until the new ones are."""

from __future__ import annotations

import errno
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from ohdsi_rarefeat.core.errors import InputError, RarefeatError
from ohdsi_rarefeat.core.files import replacing, write_text
from ohdsi_rarefeat.results.bundle import MANIFEST, load_results

_WARNING = "This folder holds patient-level data: checkpoints, predictions, spill and the log. Do not share it.\n"


class RunFolder:
    def __init__(self, path: Path, study_name: str) -> None:
        self.path, self.study_name = path, study_name
        self.private, self.results = path / "private", path / "results"
        self.checkpoints, self.spill = self.private / "checkpoints", self.private / "spill"

    @classmethod
    @contextmanager
    def opened(cls, path: Path, study_name: str) -> Iterator[RunFolder]:
        """Holds the folder's lock, and keeps `private/status.json` true."""
        folder = cls(path, study_name)
        with _plain_disk_errors(path):
            folder._check_owner()
            folder.private.mkdir(parents=True, exist_ok=True)
            folder.private.chmod(0o700)
            with folder._locked():
                folder._set_status("running")
                try:
                    folder._recover()
                    yield folder
                except BaseException as error:
                    with suppress(OSError):
                        folder._set_status("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
                    raise
                folder._set_status("complete")

    def log(self, text: str) -> None:
        with (self.private / "run.log").open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {text}\n")

    def has_complete_results(self) -> bool:
        try:
            return bool(load_results(self.results).study.status[0] == "complete")
        except InputError:
            return self.results.exists()

    def publish(self, results: Mapping[str, bytes], beside: Mapping[str, bytes]) -> None:
        """Replace `results/`, and the files beside it. All is written first, so a full disk changes nothing."""
        draft, earlier = self.private / "draft", self.private / "earlier"
        for name, content in ({f"results/{name}": each for name, each in results.items()} | dict(beside)).items():
            with replacing(draft / name) as file:
                file.write(content)
        if self.results.exists():
            shutil.copytree(self.results, draft / "results", ignore=self._our_files(), dirs_exist_ok=True)
            self.results.rename(earlier)
        (draft / "results").rename(self.results)
        for figure in self._earlier_figures():  # they may show what a stricter threshold now withholds
            figure.unlink(missing_ok=True)
        for name in beside:
            (self.path / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(self.path / name)
        self._recover()

    def _earlier_figures(self) -> list[Path]:
        """Those that the present report names. Any other file in `figures/` is the user's."""
        report = self.path / "report.html"
        text = report.read_bytes() if report.is_file() else b""
        return [path for path in self.path.glob("figures/*.svg") if f"figures/{path.name}".encode() in text]

    def _our_files(self) -> Callable[[str, list[str]], list[str]]:
        """For `copytree`, so that what a user has added to `results/` stays there."""
        listed = [MANIFEST]
        with suppress(OSError, ValueError, KeyError):
            listed += json.loads((self.results / MANIFEST).read_text(encoding="utf-8"))["files"]
        draft = self.private / "draft" / "results"

        def ours(folder: str, names: list[str]) -> list[str]:
            paths = {name: (Path(folder) / name).relative_to(self.results) for name in names}
            return [name for name, path in paths.items() if path.as_posix() in listed or (draft / path).is_file()]

        return ours

    def _recover(self) -> None:
        """Finish or undo whatever a killed run left half done."""
        if (self.private / "earlier").exists() and not self.results.exists():
            (self.private / "earlier").rename(self.results)
        for name in ("earlier", "draft", "spill"):
            shutil.rmtree(self.private / name, ignore_errors=True)
        for leftover in self.private.glob(".*.part"):
            leftover.unlink()
        write_text(self.private / "README.txt", _WARNING)

    def _check_owner(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a folder for the results.")
        owner = self._owner()
        is_ours = owner is not None or (self.private / "run.lock").exists()
        taken = [name for name in ("results", "report.html", "figures", "private") if any(_files_in(self.path / name))]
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
