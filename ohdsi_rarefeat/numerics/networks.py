"""The parts that every network here is built from.

Importing this module imports torch, which takes seconds: import it inside the function that trains.
Random numbers come from the caller's NumPy generator, never from torch's global state.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from threading import Lock

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from ohdsi_rarefeat.core.devices import uses_gpu

HIDDEN = 64
LEAK = 0.2

_lock = Lock()
_threads_found: list[int] = []


def device() -> torch.device:
    """Where the networks train, by the choice in `core.devices`."""
    return torch.device("cuda" if uses_gpu(["torch"]) else "cpu")


def tensor(values: np.ndarray, dtype: type = np.float32) -> Tensor:
    """`values` on the device. On a CPU the two may share memory."""
    return torch.from_numpy(np.require(values, dtype, ["C", "W"])).to(device())


@contextmanager
def steady_torch() -> Iterator[None]:
    """Compute on one thread, so that a seed gives one result on any number of cores.

    Denormal numbers become 0 meanwhile: cold softmaxes and idle Adam moments are full of them, and they are slow.
    """
    was_flushing = bool(torch.tensor(1e-30, dtype=torch.float32, device="cpu") * 1e-10 == 0)
    with _lock:
        # A new thread inherits the last count that was set, so overlapping fits all restore what the first one found.
        found = torch.get_num_threads()
        _threads_found.append(_threads_found[0] if _threads_found else found)
        torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(was_flushing)
        with _lock:
            torch.set_num_threads(_threads_found.pop())


def array(values: Tensor) -> np.ndarray:
    """A NumPy copy."""
    return values.detach().cpu().numpy().copy()


def glorot(rng: np.random.Generator, *shape: int) -> Tensor:
    """Starting weights for a layer whose last two sizes are its inputs and outputs."""
    return tensor((2 * rng.random(shape, dtype=np.float32) - 1) * (6 / sum(shape[-2:])) ** 0.5)


def sparse_product(X: sparse.csr_array, dense: Tensor) -> Tensor:
    """`X @ dense`."""
    return summed_rows(dense, X.indptr, X.indices, tensor(X.data))


def summed_rows(dense: Tensor, starts: np.ndarray, rows: np.ndarray, weights: Tensor | None = None) -> Tensor:
    """For each stretch of `rows` between two `starts`, the sum of those rows of `dense`."""
    indices, offsets = tensor(rows, np.int64), tensor(starts, np.int64)
    return functional.embedding_bag(
        indices, dense, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class Layers:
    """Dense layers, each followed by a leaky ReLU. With `copies`, that many independent networks side by side."""

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, leak: float = LEAK, copies: int = 0) -> None:
        stack = (copies,) if copies else ()
        self.weights = [glorot(rng, *stack, *shape).requires_grad_() for shape in pairwise(sizes)]
        self.biases = [tensor(np.zeros((*stack, 1, size))).requires_grad_() for size in sizes[1:]]
        self.parameters = [*self.weights, *self.biases]
        self.leak = leak
        self.rng = rng

    def __call__(self, values: Tensor, dropout: float = 0) -> Tensor:
        for weight, bias in zip(self.weights, self.biases, strict=True):
            values = functional.leaky_relu(values @ weight + bias, self.leak)
            if dropout:
                # Raw bits are several times quicker to draw than floats. Each 64 make four draws.
                draws = self.rng.bit_generator.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
                kept = draws.reshape(values.shape) >= round(dropout * 2**16)
                values = values * tensor(kept * np.float32(1 / (1 - dropout)))
        return values
