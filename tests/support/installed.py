"""The project's wheel, installed without a network into a fresh environment outside the checkout.

The session fixture is `clean_install`: `clean_install.run("rarefeat", "plugins")`. A test that installs something
more takes `new_install`, which is its own environment, so that no other test sees the addition.
"""

import filecmp
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.sharing import made_once

CHECKOUT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Install:
    folder: Path
    """The virtual environment."""
    wheels: Path
    """The folder that holds the project's wheel."""

    def run(self, program, *arguments, cwd=None, env=None, check=True):
        """Run one of the environment's programs, such as python or rarefeat."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "PIP_"))}
        offline = {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        done = subprocess.run(
            [self.folder / "bin" / program, *map(str, arguments)],
            cwd=cwd or self.folder,
            env=inherited | offline | (env or {}),
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def pip_install(self, *arguments, cwd=None):
        """A folder of source code is built with the hatchling that is already there."""
        options = ["--no-index", "--find-links", self.wheels, "--no-build-isolation", "--no-compile"]
        done = self.run("python", "-m", "pip", "install", *options, *arguments, cwd=cwd)
        _share_compiled_code(self.folder)
        return done


def bare_environment(folder, wheels):
    """Has every third-party package of the running environment, by link since torch is large, and none of ours."""
    venv.create(folder, symlinks=True)
    borrowed = folder / "borrowed"
    borrowed.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "rarefeat" not in path.name and path.suffix != ".pth":
            (borrowed / path.name).symlink_to(path)
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(f"{borrowed}\n")
    return Install(folder, wheels)


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """A folder with the project's wheel."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d"]
    return made_once(tmp_path_factory, "wheels", lambda out: subprocess.run([*build, out], cwd=CHECKOUT, check=True))


@pytest.fixture(scope="session")
def clean_install(tmp_path_factory, wheels):
    return _installed(tmp_path_factory, wheels)


@pytest.fixture
def new_install(tmp_path_factory, wheels):
    return _installed(tmp_path_factory, wheels)


def _installed(tmp_path_factory, wheels):
    install = bare_environment(tmp_path_factory.mktemp("venv"), wheels)
    install.pip_install("ohdsi-rarefeat")
    return install


def _share_compiled_code(environment):
    """Link the installed packages to the checkout's caches, so that a kernel is compiled once for the whole suite."""
    site = next(environment.glob("lib/*/site-packages"))
    for package, parent in {"ohdsi_rarefeat": CHECKOUT, "rarefeat_methods": CHECKOUT / "plugins"}.items():
        sources = {module: parent / module.relative_to(site) for module in (site / package).rglob("*.py")}
        if not all(source.exists() and filecmp.cmp(source, module) for module, source in sources.items()):
            continue  # it came from git, and the checkout has changed since
        for module, source in sources.items():
            shutil.copystat(source, module)  # a cache is valid only for a file of the same age
            if not (link := module.with_name("__pycache__")).exists():
                source.with_name("__pycache__").mkdir(exist_ok=True)
                link.symlink_to(source.with_name("__pycache__"))
