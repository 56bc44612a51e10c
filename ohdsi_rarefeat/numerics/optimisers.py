"""Update rules. Each reads and clears its parameters' `grad`. Importing this module imports torch.

They stand in for the classes of `torch.optim`, which are slow on first use, lack SOAP, and take longer over a step
that touches only a few rows of a sparse layer.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from ohdsi_rarefeat.numerics.jit import kernel

USUAL_BETAS = (0.9, 0.999)  # how much of its mean gradient, and of its mean square, Adam keeps at each step
EPSILON = 1e-8
SOAP_MOMENTUM = 0.75
SOAP_MEMORY = 0.95
SOAP_DECAY = 0.05  # without it the weights keep growing in a long run, and learning stalls
STEPS_PER_BASIS = 20
UNSETTLED_STEPS = 5  # the axes turn quickly at first, so each of these steps finds them anew
_FUSED_ADAM: dict = {"fused": True, "amsgrad": False, "maximize": False, "eps": EPSILON}


def warm_then_cool(step: int, n_steps: int) -> float:
    """A factor for the learning rate: up over the first twentieth of training, then straight down to 0.

    >>> [warm_then_cool(step, 100) for step in (0, 4, 81)]
    [0.2, 1.0, 0.2]
    """
    return min(20 * (step + 1) / n_steps, 1.0, 20 * (n_steps - step) / (19 * n_steps))


class Adam:
    """Adam, for a loss that gains `ridge` / 2 times each squared parameter.

    It calls torch's fused step directly: `torch.optim.Adam` first spends a second importing the compiler.
    """

    def __init__(
        self, parameters: Sequence[Tensor], rate: float, ridge: float = 0, betas: tuple[float, float] = USUAL_BETAS
    ) -> None:
        self.parameters = list(parameters)
        self.rate = rate
        self.ridge = ridge
        self.betas = betas
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = [parameter.new_zeros(()) for parameter in parameters]

    def step(self, factor: float = 1) -> None:
        self._update(self.parameters, [_take_gradient(p) for p in self.parameters], self.means, self.squares, factor)

    def step_rows(self, rows: Tensor, gradient: Tensor) -> None:
        """Update only these rows of the one parameter, so that a step costs what a sparse batch touches."""
        wholes = [*self.parameters, *self.means, *self.squares]
        if gradient.is_cpu:  # copying the rows out and back would take several times as long as the step
            n_steps = int(self.steps[0].add_(1))
            arrays = (each.numpy() for each in (*wholes, rows, gradient))
            _adam_in_rows(*arrays, self.rate, self.ridge, self.betas, n_steps)
            return
        parameter, mean, square = parts = [whole.index_select(0, rows) for whole in wholes]
        self._update([parameter], [gradient], [mean], [square], 1)
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)

    def _update(
        self, values: list[Tensor], gradients: list[Tensor], means: list[Tensor], squares: list[Tensor], factor: float
    ) -> None:
        momentum, memory = self.betas
        rule: dict = {"lr": self.rate * factor, "beta1": momentum, "beta2": memory, "weight_decay": self.ridge}
        adam(values, gradients, means, squares, [], self.steps, **rule, **_FUSED_ADAM)


class Soap:
    """Adam along the principal axes of one small layer's gradients (SOAP, Vyas et al. 2024).

    Codes and their ancestors are nearly collinear, so plain Adam needs more steps to reach the same loss.
    """

    def __init__(self, weight: Tensor, bias: Tensor, rate: float) -> None:
        self.weight = weight
        self.bias = bias
        self.rate = rate
        self.n_steps = 0
        shape = (len(weight) + 1, weight.shape[1])
        self.mean = weight.new_zeros(shape)
        self.square = weight.new_zeros(shape)
        self.spreads = [weight.new_zeros((size, size)) for size in shape]
        self.axes = [weight.new_ones(size).diag() for size in shape]

    def step(self, factor: float = 1) -> None:
        gradient = torch.cat([_take_gradient(self.weight), _take_gradient(self.bias)])
        for spread, side in zip(self.spreads, (gradient, gradient.T), strict=True):
            spread.addmm_(side, side.T, beta=SOAP_MEMORY)
        if self.n_steps % STEPS_PER_BASIS == 0 or self.n_steps < UNSETTLED_STEPS:
            self._turn_axes()
        self.n_steps += 1
        left, right = self.axes
        along_axes = left.T @ gradient @ right
        self.mean.lerp_(along_axes, 1 - SOAP_MOMENTUM)
        self.square.lerp_(along_axes.square_(), 1 - SOAP_MEMORY)
        scale = (self.square / (1 - SOAP_MEMORY**self.n_steps)).sqrt_().add_(EPSILON)
        # Just after the axes turn, an idle direction's scale may be far below its new mean.
        change = left @ (self.mean / scale).clamp_(-1, 1) @ right.T
        self.weight.mul_(1 - SOAP_DECAY * self.rate * factor).sub_(change[:-1], alpha=self.rate * factor)
        self.bias.sub_(change[-1:], alpha=self.rate * factor)

    def _turn_axes(self) -> None:
        """Find the axes anew, and express the mean gradient along them."""
        mean = self.axes[0] @ self.mean @ self.axes[1].T
        # In single precision the solver can fail on the many zero eigenvalues of a layer with idle units.
        self.axes = [torch.linalg.eigh(spread.double())[1].float() for spread in self.spreads]
        self.mean = self.axes[0].T @ mean @ self.axes[1]


@kernel(fastmath=True)
def _adam_in_rows(
    values: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    rate: float,
    ridge: float,
    betas: tuple[float, float],
    n_steps: int,
) -> None:
    mean_pace = np.float32(1 - betas[0])
    square_pace = np.float32(1 - betas[1])
    stride = np.float32(rate / (1 - betas[0] ** n_steps))
    correction = np.float32(1 / (1 - betas[1] ** n_steps))
    for at, row in enumerate(rows):
        value = values[row]
        mean = means[row]
        square = squares[row]
        for j in range(len(value)):
            slope = gradient[at, j] + np.float32(ridge) * value[j]
            mean[j] += mean_pace * (slope - mean[j])
            square[j] += square_pace * (slope * slope - square[j])
            value[j] -= stride * mean[j] / (np.sqrt(correction * square[j]) + np.float32(EPSILON))


def _take_gradient(parameter: Tensor) -> Tensor:
    gradient, parameter.grad = parameter.grad, None
    assert gradient is not None
    return gradient
