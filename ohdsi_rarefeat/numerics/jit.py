"""How every kernel is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from ohdsi_rarefeat import __version__


def inner_kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """A `kernel` that only others call, and that allocates nothing.

    numba then need not count the references to its arrays, which can take longer than the work itself. Nor does it
    compile the wrappers for a call from Python.
    """
    return kernel(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` that releases the GIL and keeps its machine code on disk wherever a folder is writable.

    Use it bare, or with numba's options: `@kernel(fastmath=True)`.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    # An upgrade leaves the cache in place, and numba fails on an index that names a class which is gone.
    function.__qualname__ += "_" + __version__.replace(".", "_")
    compiler: Any = numba.njit
    try:
        return compiler(cache=True, **options)(function)
    except RuntimeError:  # numba finds no writable cache folder
        return compiler(**options)(function)
