"""Arithmetic on whole rows of contiguous float32 matrices that are `WIDTH` columns wide, for use inside kernels.

On so short a row, a compiled loop spends longer on checks for overlap and on leftovers than on the numbers. These hand
LLVM each row as one vector. Nothing checks the matrices' shapes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from ohdsi_rarefeat.numerics.gram import Structure, structure
from ohdsi_rarefeat.numerics.jit import kernel

WIDTH = 64
_ROW = ir.VectorType(ir.FloatType(), WIDTH)
_MATRIX = types.float32[:, ::1]
_FAST = ("fast",)
_intrinsic: Any = intrinsic  # numba supplies the first argument, which a type checker would miss


def dots_at(places: sparse.csr_array, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The entries of `a @ b.T` where `places` stores one.

    >>> ones = np.ones((2, WIDTH), dtype=np.float32)
    >>> dots_at(sparse.csr_array([[0, 1], [0, 0]]), ones, 2 * ones).tolist()
    [128.0]
    """
    if (*a.shape, *b.shape) != (places.shape[0], WIDTH, places.shape[1], WIDTH):
        raise ValueError(f"The matrices must have {WIDTH} columns, and a row for each row or column of the places.")
    return _dots_at(structure(places), a, b)


@kernel
def _dots_at(places: Structure, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    starts, columns = places
    dots = np.empty(len(columns))
    for row in range(len(a)):
        for entry in range(starts[row], starts[row + 1]):
            dots[entry] = dot_rows(a, row, b, columns[entry])
    return dots


@kernel(fastmath=True, forceinline=True)
def quick_exp(x: np.float32) -> np.float32:
    """To five digits, for `x` within 60 of 0. Unlike the C library's, a loop over it can be vectorised."""
    power = min(max(x, np.float32(-60)), np.float32(60)) * np.float32(1.442695)
    whole = np.floor(power + np.float32(0.5))
    rest = (power - whole) * np.float32(0.6931472)
    series = np.float32(1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + np.float32(coefficient)
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@_intrinsic
def dot_rows(_: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """`a[i] @ b[j]`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        left, right = (builder.load(_row(context, builder, *pair), align=4) for pair in (arguments[:2], arguments[2:]))
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _ROW])
        total = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
        return builder.call(total, [ir.FloatType()(0), builder.fmul(left, right, flags=_FAST)], fastmath=_FAST)

    return types.float32(_MATRIX, types.intp, _MATRIX, types.intp), generate


@_intrinsic
def add_row(_: Any, a: Any, i: Any, b: Any, j: Any, factor: Any) -> Any:
    """`a[i] += factor * b[j]`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        target, source = (_row(context, builder, *pair) for pair in (arguments[:2], arguments[2:4]))
        first = builder.insert_element(_ROW(ir.Undefined), arguments[4], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
        scaled = builder.fmul(factors, builder.load(source, align=4), flags=_FAST)
        builder.store(builder.fadd(builder.load(target, align=4), scaled, flags=_FAST), target, align=4)
        return context.get_dummy_value()

    return types.void(_MATRIX, types.intp, _MATRIX, types.intp, types.float32), generate


def _row(context: Any, builder: Any, matrix: Any, row: Any) -> Any:
    """A pointer to a row."""
    numbers = context.make_array(_MATRIX)(context, builder, matrix).data
    return builder.gep(builder.bitcast(numbers, _ROW.as_pointer()), [row])
