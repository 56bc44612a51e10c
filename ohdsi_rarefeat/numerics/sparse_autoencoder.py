"""The row-sparse autoencoder of Han et al. (2018). Importing this module imports torch."""

import numpy as np
import torch
from scipy import sparse

from ohdsi_rarefeat.numerics.batching import shuffled_rows
from ohdsi_rarefeat.numerics.gram import column_counts
from ohdsi_rarefeat.numerics.networks import HIDDEN, Layers, array, glorot, steady_torch, tensor
from ohdsi_rarefeat.numerics.optimisers import Adam, warm_then_cool

BATCH_SIZE = 256
RATE = 0.005


def encoder_norms(X: sparse.csr_array, alpha: float, beta: float, n_steps: int, rng: np.random.Generator) -> np.ndarray:
    """The norm of each column's encoder weights, in an autoencoder with one hidden layer and a linear output.

    It minimises half the squared error per record + `alpha` * the sum of those norms + `beta` / 2 * the sum of all
    squared weights.
    """
    with steady_torch():
        mean = tensor(column_counts(X) / X.shape[0])
        encoder = Layers([X.shape[1], HIDDEN], rng)
        decoder, bias = glorot(rng, HIDDEN, X.shape[1]).requires_grad_(), torch.zeros_like(mean).requires_grad_()
        optimiser = Adam([*encoder.parameters, decoder, bias], RATE)
        weight = encoder.weights[0]
        for step, rows in enumerate(shuffled_rows(X.shape[0], BATCH_SIZE, n_steps, rng)):
            batch = tensor(X[rows].toarray()).sub_(mean)  # the biases are free, so centring changes only the speed
            rebuilt = torch.addmm(bias, encoder(batch), decoder)
            error = torch.nn.functional.mse_loss(rebuilt, batch, reduction="sum") / (2 * len(rows))
            squares = weight.square().sum() + decoder.square().sum()
            (error + alpha * weight.norm(dim=1).sum() + beta / 2 * squares).backward()
            optimiser.step(warm_then_cool(step, n_steps))
        return array(weight.norm(dim=1))
