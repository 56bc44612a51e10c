"""A 64-64 ReLU classifier on sparse rows, with its epochs cross-validated. Importing this module imports torch.

The folds' networks and the final one train side by side on the same batches. A fold's network gives its held-out
rows a weight of 0. One pass then does the work of six, because most of a small network's time is overhead per step.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ohdsi_rarefeat.numerics.networks import HIDDEN, Layers, array, glorot, sparse_product, steady_torch, tensor
from ohdsi_rarefeat.numerics.optimisers import Adam

PATIENCE = 10  # epochs in a row that do not lower the held-out loss by MIN_GAIN of itself
MIN_GAIN = 1e-4
SCORED_ROWS = 4096


@dataclass(frozen=True)
class Trained:
    layers: list[tuple[np.ndarray, np.ndarray]]
    """The weights and biases of the network that saw every row, after the best epoch."""
    n_epochs: int
    losses: np.ndarray
    """The mean held-out cross-entropy after each epoch that was run."""


class Ensemble:
    """Independent networks with the same inputs."""

    def __init__(self, n_inputs: int, copies: int, prevalence: float, rate: float, rng: np.random.Generator) -> None:
        self.first = glorot(rng, copies, n_inputs, HIDDEN).transpose(0, 1).reshape(n_inputs, copies * HIDDEN)
        self.first_bias = tensor(np.zeros((copies, 1, HIDDEN))).requires_grad_()
        self.second = Layers([HIDDEN, HIDDEN], rng, leak=0, copies=copies)
        self.last = glorot(rng, copies, HIDDEN, 1).requires_grad_()
        self.last_bias = tensor(np.full((copies, 1, 1), logit(prevalence))).requires_grad_()
        self.sparse_optimiser = Adam([self.first], rate)
        self.optimiser = Adam([self.first_bias, *self.second.parameters, self.last, self.last_bias], rate)

    def log_odds(self, sums: Tensor) -> Tensor:
        """Networks by rows, from the rows' product with the first layer."""
        hidden = torch.relu(sums.view(len(sums), -1, HIDDEN).transpose(0, 1) + self.first_bias)
        return torch.baddbmm(self.last_bias, self.second(hidden), self.last)[:, :, 0]

    def learn(self, X: sparse.csr_array, y: Tensor, trains_on: Tensor) -> None:
        """One step. `trains_on` is networks by rows: 1 for a training row and 0 for a held-out one."""
        sums = sparse_product(X, self.first).requires_grad_()
        loss = binary_cross_entropy_with_logits(self.log_odds(sums), y.expand_as(trains_on), trains_on, reduction="sum")
        (loss / len(y)).backward()
        self.optimiser.step()
        used, places = np.unique(X.indices, return_inverse=True)
        by_input = sparse.csc_array((X.data, places, X.indptr), shape=(len(used), len(y))).tocsr()
        if len(used) and sums.grad is not None:
            self.sparse_optimiser.step_rows(tensor(used, np.int64), sparse_product(by_input, sums.grad))

    @torch.no_grad()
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
            for rows in np.array_split(rng.permutation(len(y)), -(-len(y) // batch_size)):
                index = tensor(rows, np.int64)
                networks.learn(X[rows], targets[index], trains_on[:, index])
            losses.append(networks.held_out_loss(X, targets, trains_on))
            if not best_epoch or losses[-1] < (1 - MIN_GAIN) * losses[best_epoch - 1]:
                best_epoch = len(losses)
                layers = networks.final_layers()
    return Trained(layers, best_epoch, np.array(losses))
