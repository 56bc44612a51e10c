"""Windows and macOS, as far as another system can stand in for them."""

import _thread
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

import pytest

from ohdsi_rarefeat.core import libraries, systems
from ohdsi_rarefeat.core.errors import RarefeatError, RarefeatWarning
from ohdsi_rarefeat.core.files import write_text
from ohdsi_rarefeat.core.folders import replace_files
from ohdsi_rarefeat.study.private_files import write_private


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(systems, "IS_WINDOWS", True)
    monkeypatch.setattr(systems, "_RETRY_SECONDS", (0, 0, 0))


@pytest.fixture
def open_elsewhere(windows, monkeypatch):
    """By path, how many more times renaming, replacing or deleting it fails, as it does on Windows."""
    refusals = {}

    def guarded(call):
        def change(*paths, **options):
            for path in map(Path, paths):
                if refusals.get(path):
                    refusals[path] -= 1
                    raise PermissionError(13, "The file is being used by another process")
            return call(*paths, **options)

        return change

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return refusals


def test_a_table_that_is_open_in_excel_is_named_and_no_earlier_file_is_lost(open_elsewhere, tmp_path):
    def publish(content):
        replace_files(tmp_path, {"a.csv": content, "b.csv": content}, [], tmp_path / "draft")

    publish(b"old")
    open_elsewhere[tmp_path / "b.csv"] = 100
    with pytest.raises(RarefeatError, match=r"b\.csv.*Excel"):
        publish(b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.csv": b"old", "b.csv": b"old"}
    open_elsewhere.clear()
    publish(b"new")
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {b"new"}


def test_a_file_that_a_virus_scanner_holds_for_a_moment_is_replaced(open_elsewhere, tmp_path):
    open_elsewhere[tmp_path / "a.csv"] = 2
    write_text(tmp_path / "a.csv", "new")
    assert (tmp_path / "a.csv").read_text() == "new"


def test_ctrl_c_ends_a_wait_that_no_signal_wakes():
    future = Future()
    give_up = threading.Timer(20, future.set_result, [None])
    give_up.start()
    threading.Timer(0.05, _thread.interrupt_main).start()  # as on Windows, this only sets a flag
    with pytest.raises(KeyboardInterrupt):
        systems.result_of(future)
    give_up.cancel()
    assert not future.done()


def test_a_private_folder_is_closed_to_others_or_else_the_user_is_told(tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    systems.make_private(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700
    tmp_path.chmod(0o755)
    monkeypatch.setattr(Path, "chmod", lambda *_: None)
    with pytest.warns(RarefeatWarning, match="Restrict it yourself"):
        systems.make_private(tmp_path)


def test_on_windows_a_private_folder_inherits_no_rights(windows, tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    with pytest.warns(RarefeatWarning, match="Restrict it yourself"):  # there is no icacls in that folder
        systems.make_private(tmp_path)
    commands = []
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command))
    systems.make_private(tmp_path)
    [[program, folder, *options]] = commands
    assert (program.name, folder) == ("icacls.exe", tmp_path)
    assert options[:3] == ["/inheritance:r", "/grant:r", "*S-1-3-4:(OI)(CI)F"]


def test_on_windows_a_private_file_is_restricted_while_it_is_still_empty(windows, tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(subprocess, "run", lambda command, **_: sizes.append(Path(command[1]).stat().st_size))
    write_private(tmp_path / "scores.csv", b"1" * 100_000)
    assert sizes == [0]


def test_a_path_in_a_hint_suits_cmd(windows):
    assert systems.shell_word(Path(r"C:\My studies\a.yaml")) == r'"C:\My studies\a.yaml"'


@pytest.mark.parametrize(("system", "limit"), [("darwin", "1"), ("linux", None)])
def test_openmp_gets_one_thread_on_macos(monkeypatch, system, limit):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(sys, "platform", system)
    libraries.keep_openmp_runtimes_apart()
    assert os.environ.get("OMP_NUM_THREADS") == limit


def test_a_checkout_has_no_symlink():
    checkout = Path(__file__).parents[2]
    assert [
        path for top in ("ohdsi_rarefeat", "plugins") for path in (checkout / top).rglob("*") if path.is_symlink()
    ] == []
