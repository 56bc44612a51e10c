"""The row-sparse autoencoder of Han et al. (2018). Importing this module imports torch."""

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional

from ohdsi_rarefeat.core.matrices import column_counts
from ohdsi_rarefeat.numerics.batching import Batch, Records, shuffled_rows
from ohdsi_rarefeat.numerics.networks import (
    HIDDEN,
    LEAK,
    array,
    glorot,
    steady_torch,
    summed_rows,
    tensor,
    through_relu,
)
from ohdsi_rarefeat.numerics.optimisers import Adam, warm_then_cool

BATCH_SIZE = 256
RATE = 0.005


def encoder_norms(X: sparse.csr_array, alpha: float, beta: float, n_steps: int, rng: np.random.Generator) -> np.ndarray:
    """The norm of each column's encoder weights, in an autoencoder with one hidden layer and a linear output.

    It minimises half the squared error per record + `alpha` * the sum of those norms + `beta` / 2 * the sum of all
    squared weights.
    """
    with steady_torch():
        network = SparseAutoencoder(column_counts(X) / X.shape[0], rng)
        encoder = network.encoder
        optimisers = [Adam([encoder, network.decoder], RATE, beta), Adam([network.hidden_bias, network.bias], RATE)]
        records = Records(X, np.arange(0))
        for step, rows in enumerate(shuffled_rows(X.shape[0], BATCH_SIZE, n_steps, rng)):
            network.backward(records.take(rows), alpha)
            for optimiser in optimisers:
                optimiser.step(warm_then_cool(step, n_steps))
        return array(encoder.norm(dim=1))


class SparseAutoencoder:
    """It reads and rebuilds records less their `mean`. The biases are free, so centring changes only the speed."""

    def __init__(self, mean: np.ndarray, rng: np.random.Generator) -> None:
        self.mean = tensor(mean)
        self.encoder = glorot(rng, len(mean), HIDDEN)
        self.hidden_bias = tensor(np.zeros(HIDDEN))
        self.decoder = glorot(rng, HIDDEN, len(mean)).T.contiguous()
        self.bias = torch.zeros_like(self.mean)

    def backward(self, batch: Batch, alpha: float) -> None:
        """Set `grad` for half the squared error per record, plus `alpha` times the norms of the encoder's rows.

        The error is hidden @ decoder.T + bias + mean - records. Multiplied out, it needs no dense rows of codes.
        """
        by_row = (batch.row_starts, batch.codes_by_row)
        by_code = (batch.code_starts, batch.rows_by_code)
        decoder = self.decoder
        sums = summed_rows(self.encoder, *by_row).add_(self.hidden_bias - self.mean @ self.encoder)
        hidden = functional.leaky_relu_(sums, LEAK)
        shares = hidden / len(hidden)
        mean_hidden = shares.sum(dim=0)
        offset = self.bias + self.mean
        decoder.grad = summed_rows(-shares, *by_code).addmm_(decoder, hidden.T @ shares).addr_(offset, mean_hidden)
        self.bias.grad = decoder @ mean_hidden + offset - tensor(np.diff(batch.code_starts) / len(hidden))
        to_hidden = torch.addmm(offset @ decoder, hidden, decoder.T @ decoder).sub_(summed_rows(decoder, *by_row))
        to_sums = through_relu(to_hidden.div_(len(hidden)), hidden, LEAK)
        self.hidden_bias.grad = to_sums.sum(dim=0)
        to_encoder = summed_rows(to_sums, *by_code).addr_(self.mean, self.hidden_bias.grad, alpha=-1)
        norms = self.encoder.norm(dim=1, keepdim=True).clamp_min_(1e-30)
        self.encoder.grad = to_encoder.addcdiv_(self.encoder, norms, value=alpha)
