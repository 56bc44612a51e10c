"""The concrete autoencoder of Abid, Balin and Zou (2019). Importing this module imports torch."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ohdsi_rarefeat.numerics.batching import Records, shuffled_rows
from ohdsi_rarefeat.numerics.decoder import Decoder
from ohdsi_rarefeat.numerics.networks import array, glorot, steady_torch, tensor
from ohdsi_rarefeat.numerics.optimisers import Adam, warm_then_cool


@dataclass(frozen=True)
class Schedule:
    """How to train. The temperature falls geometrically from the first to the second."""

    n_steps: int
    batch_size: int
    temperatures: tuple[float, float]
    selector_rate: float
    decoder_rate: float
    plain: bool


def train_concrete(
    X: sparse.csr_array, weights: np.ndarray, candidates: np.ndarray, k: int, plan: Schedule, rng: np.random.Generator
) -> np.ndarray:
    """Units by candidates: the chance that each of `k` units reads each candidate, after training to rebuild `X`.

    `X` is binary with its columns sorted commonest first, and `weights` multiply their losses.
    """
    with steady_torch():
        logits = glorot(rng, k, len(candidates)).requires_grad_()
        optimiser = Adam([logits], plan.selector_rate)
        decoder = Decoder(k, X, weights, plan.decoder_rate, rng, plan.plain)
        records = Records(X, candidates)
        temperatures = np.geomspace(*plan.temperatures, plan.n_steps)
        for step, rows in enumerate(shuffled_rows(X.shape[0], plan.batch_size, plan.n_steps, rng)):
            mixtures = torch.softmax((logits + _gumbel(logits.shape, rng)) / temperatures[step], dim=1)
            factor = 1 if plan.plain else warm_then_cool(step, plan.n_steps)
            batch = records.take(rows)
            decoder.learn(tensor(batch.inputs) @ mixtures.T, batch, factor)
            optimiser.step()
        return array(torch.softmax(logits, dim=1))


def _gumbel(shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    return tensor(rng.random(shape, dtype=np.float32)).clamp_min_(1e-10).log_().neg_().log_().neg_()
