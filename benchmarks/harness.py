"""What every benchmark shares: a timed call in a process of its own, and a row of the table."""

import multiprocessing
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


@dataclass(frozen=True)
class Row:
    """One line of the table. A benchmark module yields these from `measure()`."""

    feature: str
    size: str
    seconds: float
    peak_mb: float | None = None
    peer: str = ""
    peer_seconds: float | None = None
    accuracy: str = ""
    """What was compared to show that both sides did the same job, with the measured values."""
    equal: bool = True
    """False marks the row and fails the run."""


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """The result, and the seconds on the clock."""
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def isolated(function: Callable[..., Any], *args: Any, threads: int = 1) -> tuple[Any, float]:
    """The result of a module-level function, run in a fresh process, and that process's peak memory in MB."""
    before = dict(os.environ)
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, str(threads)))
    try:
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_with_peak, function, args).result()
    finally:
        os.environ.clear()
        os.environ.update(before)


def _with_peak(function: Callable[..., Any], args: tuple) -> tuple[Any, float]:
    result = function(*args)
    # getrusage would report the parent's peak where that is higher.
    return result, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
