"""Whether torch and XGBoost train on a GPU. A site chooses that, so it is no part of a study's design."""

import ctypes
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Literal, get_args

from ohdsi_rarefeat.core.errors import InputError, suggest

Device = Literal["auto", "cpu", "cuda"]

_chosen: ContextVar[Device] = ContextVar("device", default="auto")


def chosen_device() -> Device:
    """That of the innermost `on_device` block, or else "auto"."""
    return _chosen.get()


@contextmanager
def on_device(device: Device | None) -> Iterator[None]:
    """Choose where the fits inside a `with` block train.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"} or None
        "auto" takes a CUDA GPU if there is one, "cpu" never does, and "cuda" insists on one. None changes nothing.

    Examples
    --------
    >>> with on_device("cpu"):
    ...     uses_gpu(["torch"])
    False
    """
    if device not in (None, *get_args(Device)):
        raise InputError(f"There is no device {device!r}. {suggest(str(device), get_args(Device))}")
    token = _chosen.set(device or _chosen.get())
    try:
        yield
    finally:
        _chosen.reset(token)


def uses_gpu(libraries: Iterable[str]) -> bool:
    """Whether any of the libraries trains on a GPU now. Only torch and XGBoost are known to.

    Raises
    ------
    InputError
        If the device is "cuda" and one of the two finds no GPU.
    """
    device = chosen_device()
    able = sorted(_GPU_PROBES.keys() & set(libraries))
    if device == "cpu" or not able:
        return False
    if device == "auto":
        return _has_driver() and any(_GPU_PROBES[name]() for name in able)
    if unable := [name for name in able if not _GPU_PROBES[name]()]:
        raise InputError(
            f"The device is cuda, but no GPU is visible to {' or '.join(unable)}. "
            "Check the driver with nvidia-smi and install a CUDA build of the library, or choose the device auto."
        )
    return True


@cache
def _has_driver() -> bool:
    """Spares a machine without a GPU the seconds that importing torch takes."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def _torch_finds_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


@cache
def _xgboost_finds_gpu() -> bool:
    """XGBoost has no call for this, but it falls back to the CPU, with a warning, when it finds no GPU."""
    import xgboost

    if not xgboost.build_info().get("USE_CUDA"):
        return False
    try:
        with xgboost.config_context(verbosity=0):
            probe = xgboost.DMatrix([[0.0], [1.0]], label=[0, 1], nthread=1)
            booster = xgboost.train({"device": "cuda", "nthread": 1}, probe, 1)
    except xgboost.core.XGBoostError:
        return False
    return json.loads(booster.save_config())["learner"]["generic_param"]["device"] != "cpu"


_GPU_PROBES: dict[str, Callable[[], bool]] = {"torch": _torch_finds_gpu, "xgboost": _xgboost_finds_gpu}
