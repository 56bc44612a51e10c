"""The parts that every network here is built from.

Importing this module imports torch, which takes seconds: import it inside the function that trains.
Random numbers come from the caller's NumPy generator, never from torch's global state.
Gradients are written out, because on networks this small autograd's bookkeeping costs as much as the arithmetic.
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
from ohdsi_rarefeat.numerics.rows import WIDTH

HIDDEN = WIDTH
LEAK = 0.2
MASK_OFFSETS = 2**16  # dropout masks are windows on one long mask, which is quicker than drawing each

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
        with torch.inference_mode():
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
    indices = tensor(rows, np.int64)
    offsets = tensor(starts, np.int64)
    return functional.embedding_bag(
        indices, dense, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


def through_relu(gradient: Tensor, outputs: Tensor, leak: float) -> Tensor:
    """The gradient at a leaky ReLU's inputs, from that at its `outputs`."""
    return torch.ops.aten.leaky_relu_backward(gradient, outputs, leak, self_is_result=True)


class Layers:
    """Dense layers, each followed by a leaky ReLU. With `copies`, that many independent networks side by side."""

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, leak: float = LEAK, copies: int = 0) -> None:
        stack = (copies,) if copies else ()
        self.weights = [glorot(rng, *stack, *shape) for shape in pairwise(sizes)]
        self.biases = [tensor(np.zeros((*stack, 1, size))) for size in sizes[1:]]
        self.parameters = [*self.weights, *self.biases]
        self.leak = leak
        self._passed: list[tuple[Tensor, Tensor, Tensor | None]] = []

    def __call__(self, values: Tensor, dropout: "Dropout | None" = None) -> Tensor:
        self._passed = []
        for weight, bias in zip(self.weights, self.biases, strict=True):
            outputs = functional.leaky_relu_((values @ weight).add_(bias), self.leak)
            mask = dropout.mask(outputs.shape) if dropout else None
            self._passed.append((values, outputs, mask))
            values = outputs if mask is None else outputs.mul_(mask)
        return values

    def backward(self, gradient: Tensor) -> Tensor:
        """Set each parameter's `grad` from the gradient at the last call's outputs.

        Returns the gradient at the first layer's sums. Its product with `weights[0].mT` is that at the inputs.
        """
        for layer, (inputs, outputs, mask) in reversed(list(enumerate(self._passed))):
            gradient = through_relu(gradient if mask is None else gradient * mask, outputs, self.leak)
            self.weights[layer].grad = inputs.mT @ gradient
            self.biases[layer].grad = gradient.sum(dim=-2, keepdim=True)
            if layer:
                gradient = gradient @ self.weights[layer].mT
        return gradient


class Dropout:
    """Masks of up to `size` numbers, which silence a `share` of the units and scale up the others."""

    def __init__(self, share: float, size: int, rng: np.random.Generator) -> None:
        self.factors = tensor((rng.random(size + MASK_OFFSETS) >= share) / (1 - share))
        self.rng = rng

    def mask(self, shape: torch.Size) -> Tensor:
        start = int(self.rng.integers(MASK_OFFSETS))
        return self.factors[start : start + shape.numel()].view(shape)
