"""The 64-64 network that rebuilds all codes from a few. Importing this module imports torch.

Every matrix here is binary, with its columns sorted commonest first.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ohdsi_rarefeat.numerics.code_layer import CodeLayer
from ohdsi_rarefeat.numerics.gram import column_counts, smoothed_prevalence
from ohdsi_rarefeat.numerics.networks import HIDDEN, Adam, Layers, batches, steady_torch, tensor, warm_then_cool

BATCH_SIZE = 256
RATE = 0.01
DECAY = 0.0
DROPOUT = 0.1
SCORED_ROWS = 512


class Decoder:
    """Two hidden layers and an output for each column of `X`, whose loss counts `weights` times."""

    def __init__(
        self, n_inputs: int, X: sparse.csr_array, weights: np.ndarray, rate: float, rng: np.random.Generator
    ) -> None:
        self.hidden = Layers([n_inputs, HIDDEN, HIDDEN], rng)
        self.output = CodeLayer(smoothed_prevalence(column_counts(X), X.shape[0]), weights)
        self.optimisers = [
            Adam([*self.hidden.parameters, self.output.bias], rate),
            Adam([self.output.weight], rate, DECAY),
        ]

    def learn(self, inputs: Tensor, present: sparse.csr_array, factor: float, dropout: float = 0) -> None:
        """One step at `factor` times the learning rate. The gradient also reaches whatever made `inputs`."""
        self.output.backward(self.hidden(inputs, dropout), present)
        for optimiser in self.optimisers:
            optimiser.step(factor)


def held_out_scores(
    train: sparse.csr_array, test: sparse.csr_array, columns: np.ndarray, n_steps: int, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """Train on `columns`. Returns the total cross-entropy on `test`, and each column's number of errors there."""
    with steady_torch():
        decoder = Decoder(len(columns), train, np.ones(train.shape[1]), RATE, rng)
        inputs = train[:, columns]
        for step, rows in enumerate(batches(train.shape[0], BATCH_SIZE, n_steps, rng)):
            decoder.learn(tensor(inputs[rows].toarray()), train[rows], warm_then_cool(step, n_steps), DROPOUT)
        loss, errors = 0.0, np.zeros(test.shape[1])
        with torch.no_grad():
            for start in range(0, test.shape[0], SCORED_ROWS):
                present = test[start : start + SCORED_ROWS]
                scores = decoder.output.score(decoder.hidden(tensor(present[:, columns].toarray())), present)
                loss, errors = loss + scores[0], errors + scores[1]
    return loss, errors
