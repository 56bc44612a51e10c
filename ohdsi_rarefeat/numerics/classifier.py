"""A 64-64 ReLU classifier on sparse rows, with its epochs cross-validated. Importing this module imports torch.

The folds' networks and the final one train side by side on the same batches. A fold's network gives its held-out
rows a weight of 0. One pass then does the work of six, because most of a small network's time is overhead per step.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.utils import gen_even_slices
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ohdsi_rarefeat.numerics.networks import (
    HIDDEN,
    Layers,
    array,
    glorot,
    sparse_product,
    steady_torch,
    summed_rows,
    tensor,
    through_relu,
)
from ohdsi_rarefeat.numerics.optimisers import Adam

PATIENCE = 10  # epochs in a row that do not lower the held-out loss by MIN_GAIN of itself
MIN_GAIN = 1e-4
SCORED_ROWS = 256  # their values then stay in the processor's cache


@dataclass(frozen=True)
class Trained:
    layers: list[tuple[np.ndarray, np.ndarray]]
    """The weights and biases of the network that saw every row, after the best epoch."""
    n_epochs: int
    losses: np.ndarray
    """The mean held-out cross-entropy after each epoch that was run."""


class Entries(NamedTuple):
    """A few rows of a CSR matrix. SciPy's own slicing and transposing would take a third of each step."""

    starts: np.ndarray
    columns: np.ndarray
    values: Tensor

    @classmethod
    def of(cls, X: sparse.csr_array, rows: slice) -> "Entries":
        starts = X.indptr[rows.start : rows.stop + 1]
        stored = slice(starts[0], starts[-1])
        return cls(starts - starts[0], X.indices[stored], tensor(X.data[stored]))

    def by_column(self) -> tuple[np.ndarray, "Entries"]:
        """The columns that have entries, and their transpose."""
        order = np.argsort(self.columns, kind="stable")
        columns = self.columns[order]
        starts = np.flatnonzero(np.diff(columns, prepend=-1, append=-1))
        rows = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return columns[starts[:-1]], Entries(starts, rows[order], self.values[tensor(order, np.int64)])


class Ensemble:
    """Independent networks with the same inputs."""

    def __init__(self, n_inputs: int, copies: int, prevalence: float, rate: float, rng: np.random.Generator) -> None:
        self.first = glorot(rng, copies, n_inputs, HIDDEN).transpose(0, 1).reshape(n_inputs, copies * HIDDEN)
        self.first_bias = tensor(np.zeros((copies, 1, HIDDEN)))
        self.second = Layers([HIDDEN, HIDDEN], rng, leak=0, copies=copies)
        self.last = glorot(rng, copies, HIDDEN, 1)
        self.last_bias = tensor(np.full((copies, 1, 1), logit(prevalence)))
        self.sparse_optimiser = Adam([self.first], rate)
        self.optimiser = Adam([self.first_bias, *self.second.parameters, self.last, self.last_bias], rate)

    def log_odds(self, sums: Tensor) -> Tensor:
        """Networks by rows, from the rows' product with the first layer."""
        return self._forward(sums)[-1]

    def _forward(self, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The values of both hidden layers, and the log-odds."""
        first = (sums.view(len(sums), -1, HIDDEN).transpose(0, 1) + self.first_bias).relu_()
        second = self.second(first)
        return first, second, (second * self.last.mT).sum(dim=2) + self.last_bias[:, 0]

    def learn(self, entries: Entries, y: Tensor, trains_on: Tensor) -> None:
        """One step. `trains_on` is networks by rows: 1 for a training row and 0 for a held-out one."""
        to_sums = self.backward(summed_rows(self.first, entries.starts, entries.columns, entries.values), y, trains_on)
        self.optimiser.step()
        if len(entries.columns):
            used, by_input = entries.by_column()
            gradient = summed_rows(to_sums, by_input.starts, by_input.columns, by_input.values)
            self.sparse_optimiser.step_rows(tensor(used, np.int64), gradient)

    def backward(self, sums: Tensor, y: Tensor, trains_on: Tensor) -> Tensor:
        """Set `grad` of the dense parameters for the cross-entropy per row, and return its gradient at `sums`."""
        first, second, log_odds = self._forward(sums)
        errors = log_odds.sigmoid_().sub_(y).mul_(trains_on).div_(len(y))[:, :, None]
        self.last.grad = (errors.mT @ second).view_as(self.last)
        self.last_bias.grad = errors.sum(dim=1, keepdim=True)
        to_first = through_relu(self.second.backward(errors * self.last.mT) @ self.second.weights[0].mT, first, 0)
        self.first_bias.grad = to_first.sum(dim=1, keepdim=True)
        return to_first.transpose(0, 1).reshape(sums.shape)

    def held_out_loss(self, X: sparse.csr_array, y: Tensor, trains_on: Tensor) -> float:
        total = 0.0
        for start in range(0, len(y), SCORED_ROWS):
            rows = slice(start, start + SCORED_ROWS)
            scores = (self.log_odds(sparse_product(X[rows], self.first)) * (1 - trains_on[:, rows])).sum(dim=0)
            total += float(binary_cross_entropy_with_logits(scores, y[rows], reduction="sum"))
        return total / len(y)

    def final_layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        weights = [self.first[:, -HIDDEN:], self.second.weights[0][-1], self.last[-1]]
        biases = [self.first_bias, self.second.biases[0], self.last_bias]
        return [(array(weight), array(bias[-1, 0])) for weight, bias in zip(weights, biases, strict=True)]


def train_classifier(
    X: sparse.csr_array,
    y: np.ndarray,
    fold: np.ndarray,
    *,
    rate: float,
    batch_size: int,
    max_epochs: int,
    rng: np.random.Generator,
) -> Trained:
    """Train until the loss on each row's own `fold` stops falling."""
    with steady_torch():
        targets = tensor(y)
        trains_on = tensor(fold != np.arange(fold.max() + 2)[:, None])
        networks = Ensemble(X.shape[1], len(trains_on), y.mean(), rate, rng)
        losses: list[float] = []
        best_epoch = 0
        while len(losses) < min(max_epochs, best_epoch + PATIENCE):
            _run_epoch(networks, X, targets, trains_on, batch_size, rng)
            losses.append(networks.held_out_loss(X, targets, trains_on))
            if not best_epoch or losses[-1] < (1 - MIN_GAIN) * losses[best_epoch - 1]:
                best_epoch = len(losses)
                layers = networks.final_layers()
    return Trained(layers, best_epoch, np.array(losses))


def _run_epoch(
    networks: Ensemble, X: sparse.csr_array, y: Tensor, trains_on: Tensor, batch_size: int, rng: np.random.Generator
) -> None:
    order = rng.permutation(len(y))
    shuffled = X[order]
    index = tensor(order, np.int64)
    y = y[index]
    trains_on = trains_on[:, index]
    for rows in gen_even_slices(len(y), -(-len(y) // batch_size)):
        networks.learn(Entries.of(shuffled, rows), y[rows], trains_on[:, rows])
