"""Lets the workers of one test run share what is slow to make."""

import os
import shutil

from filelock import FileLock


def made_once(tmp_path_factory, name, fill):
    """A folder that `fill(folder)` has written, in whichever worker asked first. Tests must not change it."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    folder = common / f"shared_{name}"
    finished = folder.with_suffix(".finished")
    with FileLock(folder.with_suffix(".lock")):
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            finished.touch()
    return folder
