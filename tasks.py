"""The project's commands, for any system: `python tasks.py demo`. Each first installs what it needs into .venv."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if sys.platform == "win32" else "bin")
METHOD_EXTRAS = ("torch", "xgboost-cpu")
TEST_EXTRAS = (*METHOD_EXTRAS, "dev", "dask", "spark")
PYTEST = ("pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", "--no-loadscope-reorder")


def run(program: str, *arguments: str, is_silent: bool = False) -> None:
    """Run one of the environment's programs, and stop if it fails."""
    print(program, *arguments, flush=True)
    # pip compiles nothing here, so Python must keep the bytecode of what it imports, even where that is turned off.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    output = subprocess.DEVNULL if is_silent else None
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT, env=variables, stdout=output):
        sys.exit(status)


def install(*extras: str) -> None:
    """Install the project with these extras, unless that has been done since its dependencies last changed."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes())
    stamps = [VENV / "stamps" / f"{extra}-{digest.hexdigest()[:16]}" for extra in extras]
    if all(stamp.exists() for stamp in stamps):
        return
    if not any(PROGRAMS.glob("pip*")):
        venv.create(VENV, with_pip=True, symlinks=sys.platform != "win32")
    options = ["--quiet", "--no-compile", "--constraint", "constraints.txt"]
    run("python", "-m", "pip", "install", *options, "pip")  # the one that comes with Python resolves far more slowly
    run("python", "-m", "pip", "install", *options, "--editable", f".[{','.join(extras)}]")
    for stamp in stamps:
        stamp.parent.mkdir(exist_ok=True)
        stamp.touch()


def install_fakesnow() -> None:
    """Install it in a folder of its own, since it cannot share an environment with the project."""
    pins = ROOT / "tests" / "fakesnow.txt"
    folder = VENV / "fakesnow"
    installed = folder / pins.name
    if installed.exists() and installed.read_bytes() == pins.read_bytes():
        return
    shutil.rmtree(folder, ignore_errors=True)
    options = ["--quiet", "--no-compile", "--no-deps", "--target", str(folder)]
    run("python", "-m", "pip", "install", *options, "--requirement", str(pins))
    shutil.copy(pins, installed)


def demo() -> None:
    """Simulate a CDM and run both built-in studies on it."""
    install(*METHOD_EXTRAS)
    run("rarefeat", "demo", "--out", "demo")


def setup() -> None:
    """Install everything that the tests need."""
    install(*TEST_EXTRAS)
    install_fakesnow()


def lint() -> None:
    """Check the style, the types and the layers."""
    setup()
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    run("mypy")
    run("lint-imports")


def check() -> None:
    """Lint, and run the quick tests."""
    lint()
    run(*PYTEST, "-m", "not slow")


def test() -> None:
    """Lint, and run all but the longest tests."""
    setup()
    with ThreadPoolExecutor(1) as background:
        # mypy uses one core. The other compiles the bytecode that each of pytest's workers would compile for itself.
        background.submit(run, "pytest", "--collect-only", is_silent=True)
        lint()
    run(*PYTEST, "-m", "not long")


def test_long() -> None:
    """Run the longest tests."""
    setup()
    run(*PYTEST, "-m", "long")


def benchmark() -> None:
    """Measure the figures in docs/performance.md."""
    install(*TEST_EXTRAS, "benchmark")
    run("python", "-m", "benchmarks", "--write")


TASKS: dict[str, Callable[[], None]] = {
    task.__name__.replace("_", "-"): task for task in (demo, setup, lint, check, test, test_long, benchmark)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = parser.add_subparsers(dest="task", required=True)
    for name, task in TASKS.items():
        choices.add_parser(name, help=task.__doc__)
    TASKS[parser.parse_args().task]()


if __name__ == "__main__":
    main()
