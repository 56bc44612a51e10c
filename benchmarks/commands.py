"""Runs a command to its end, and measures what it and its worker processes used."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

PROJECT = Path(__file__).parents[1]
_COMPILED = "[cache] data saved"  # what numba prints under NUMBA_DEBUG_CACHE


@dataclass(frozen=True)
class Usage:
    clock_seconds: float
    cpu_seconds: float
    """User and system time, with that of the workers."""
    peak_mb: float
    """Summed over the processes. A page that they share counts once."""
    output: str


def measured(arguments: Sequence[object], environment: Mapping[str, str]) -> Usage:
    """Python may keep its bytecode, as it does for a user. Raises if the command fails."""
    environment = {**os.environ, **environment, "PYTHONDONTWRITEBYTECODE": ""}
    cpu_before = _cpu_of_children()
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(list(map(str, arguments)), stdout=log, stderr=subprocess.STDOUT, env=environment)
        peak = _peak_until_exit(process)
        clock_seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read().decode(errors="replace")
    if process.returncode:
        raise RuntimeError(f"{arguments[0]} exited with {process.returncode}:\n{output[-3000:]}")
    return Usage(clock_seconds, _cpu_of_children() - cpu_before, peak / 2**20, output)


def _cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _peak_until_exit(process: psutil.Popen) -> int:
    """In bytes. Reading the memory costs time too, so a longer command is looked at less often."""
    peak = 0
    interval = 0.02
    while True:
        with suppress(psutil.TimeoutExpired):
            process.returncode = process.wait(interval)
            return peak
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True))))
        interval = min(1.2 * interval, 0.5)


@dataclass(frozen=True)
class Checkout:
    """The `rarefeat` command of a source tree, with the libraries of this environment."""

    path: Path = PROJECT
    environment: Mapping[str, str] = field(default_factory=dict)
    module: str = "ohdsi_rarefeat"

    def command(self, *arguments: object) -> Usage:
        search_path = os.pathsep.join(map(str, (self.path, self.path / "plugins")))
        environment = {"PYTHONPATH": search_path, "NUMBA_DEBUG_CACHE": "1", **self.environment}
        # Without -P, the package in the working directory would come first.
        return measured([sys.executable, "-P", "-m", self.module, *arguments], environment)

    def fresh_run(self, out: Path, *arguments: object) -> Usage:
        """`rarefeat run` into a new folder. One that had to compile a kernel, as only a first one does, is repeated."""
        usage = self.command("run", *arguments, "--out", out)
        if _COMPILED not in usage.output:
            return usage
        shutil.rmtree(out)
        return self.command("run", *arguments, "--out", out)
