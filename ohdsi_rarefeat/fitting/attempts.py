"""Calls a method so that its failure costs a study only that method's results."""

import errno
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ohdsi_rarefeat.core.errors import NotEstimableError, PluginError
from ohdsi_rarefeat.core.parallel import is_lost_worker
from ohdsi_rarefeat.fitting.storing import SomeFit
from ohdsi_rarefeat.plugin.adapters import RefusedError
from ohdsi_rarefeat.plugin.fits import FAILED, NOT_ESTIMABLE, Measurement

SEE_THE_LOG = "The message is in private/run.log."


def attempt(work: Callable[[], SomeFit], kind: type[SomeFit], culprit: str) -> SomeFit:
    """The fit that `work` returns, timed, or else one that says why there is none.

    `culprit` names the methods involved, as in "the model 'ann'".
    """
    start = time.perf_counter()
    try:
        fit = work()
    except RefusedError as error:
        fit = kind(NOT_ESTIMABLE, [f"{error.summary} {SEE_THE_LOG}"], trace=traceback.format_exc())
    except NotEstimableError as error:
        fit = kind(NOT_ESTIMABLE, [str(error)])
    except Exception as error:
        if _stops_the_run(error):
            raise
        detail = str(error) if isinstance(error, PluginError) else SEE_THE_LOG
        note = f"{culprit[0].upper()}{culprit[1:]} raised {type(error).__name__}. {detail}"
        fit = kind(FAILED, [note], trace=traceback.format_exc())
    fit.seconds = time.perf_counter() - start
    return fit


def _stops_the_run(error: Exception) -> bool:
    is_disk_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
    return isinstance(error, MemoryError) or is_disk_full or is_lost_worker(error)


def as_measurement(values: Mapping[str, Any] | None) -> Measurement:
    """What an evaluation returned, in a form that a checkpoint can hold."""
    arrays = {name: np.asarray(value) for name, value in (values or {}).items()}
    if any(array.dtype.kind not in "biuf" for array in arrays.values()):
        raise PluginError("An evaluation must measure numbers, or arrays of numbers.")
    return Measurement(values={name: array if array.ndim else array.item() for name, array in arrays.items()})
