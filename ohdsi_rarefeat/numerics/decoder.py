"""The 64-64 network that rebuilds all codes from a few. Importing this module imports torch.

Every matrix here is binary, with its columns sorted commonest first.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ohdsi_rarefeat.core.matrices import first_equal_column, from_pairs
from ohdsi_rarefeat.numerics.batching import Batch, Records, shuffled_rows
from ohdsi_rarefeat.numerics.code_layer import CodeLayer
from ohdsi_rarefeat.numerics.gram import column_counts, smoothed_prevalence
from ohdsi_rarefeat.numerics.networks import HIDDEN, Layers, steady_torch, tensor
from ohdsi_rarefeat.numerics.optimisers import Adam, Soap, warm_then_cool

RATE = 0.03
HIDDEN_PACE = 3  # the hidden layers' learning rate over the output layer's
INPUT_GAIN = 2  # Glorot's scale assumes inputs of unit variance, and these are mostly 0
PRIOR_PRECISION = 10  # of each output weight: it keeps rare codes from being memorised
DROPOUT = 0.1
SCORED_ROWS = 512


class Decoder:
    """Two hidden layers and an output for each column of `X`, whose loss counts `weights` times.

    A `plain` one is trained by Adam alone, on exact gradients and without a prior.
    """

    def __init__(
        self,
        n_inputs: int,
        X: sparse.csr_array,
        weights: np.ndarray,
        rate: float,
        rng: np.random.Generator,
        plain: bool = False,
    ) -> None:
        self.hidden = Layers([n_inputs, HIDDEN, HIDDEN], rng)
        self.output = CodeLayer(smoothed_prevalence(column_counts(X), X.shape[0]), weights, sampled=not plain)
        self.optimisers: list[Adam | Soap]
        if plain:
            self.optimisers = [Adam([*self.hidden.parameters, self.output.weight, self.output.bias], rate)]
            return
        self.hidden.weights[0].detach().mul_(INPUT_GAIN)
        self.optimisers = [
            Adam([self.output.weight], rate, PRIOR_PRECISION / X.shape[0], memory=0.99),
            Adam([self.output.bias], rate, memory=0.99),
            *(Soap(*layer, HIDDEN_PACE * rate) for layer in zip(self.hidden.weights, self.hidden.biases, strict=True)),
        ]

    def learn(self, inputs: Tensor, batch: Batch, factor: float, dropout: float = 0) -> None:
        """One step at `factor` times the learning rate. The gradient also reaches whatever made `inputs`."""
        self.output.backward(self.hidden(inputs, dropout), batch)
        for optimiser in self.optimisers:
            optimiser.step(factor)


def held_out_scores(
    train: sparse.csr_array,
    test: sparse.csr_array,
    columns: np.ndarray,
    batch_size: int,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """Train on `columns`. Returns the total cross-entropy on `test`, and each column's number of errors there."""
    with steady_torch():
        decoder = Decoder(len(columns), train, np.ones(train.shape[1]), RATE, rng)
        records = Records(train, columns)
        centre = tensor(column_counts(train)[columns] / train.shape[0])
        for step, rows in enumerate(shuffled_rows(train.shape[0], batch_size, n_steps, rng)):
            batch = records.take(rows)
            decoder.learn(tensor(batch.inputs).sub_(centre), batch, warm_then_cool(step, n_steps), DROPOUT)
        return _scores(decoder, centre, test, test[:, columns])


@torch.no_grad()
def _scores(
    decoder: Decoder, centre: Tensor, test: sparse.csr_array, inputs: sparse.csr_array
) -> tuple[float, np.ndarray]:
    """Records with equal inputs get equal risks, so each pattern is computed once."""
    _, firsts, pattern, n_records = np.unique(
        first_equal_column(inputs.T), return_index=True, return_inverse=True, return_counts=True
    )
    present = from_pairs(pattern, np.arange(len(pattern)), (len(firsts), len(pattern))) @ test
    loss = 0.0
    errors = np.zeros(test.shape[1])
    for start in range(0, len(firsts), SCORED_ROWS):
        block = slice(start, start + SCORED_ROWS)
        hidden = decoder.hidden(tensor(inputs[firsts[block]].toarray()).sub_(centre))
        block_loss, block_errors = decoder.output.score(hidden, n_records[block], present[block])
        loss += block_loss
        errors += block_errors
    return loss, errors
