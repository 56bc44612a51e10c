"""The concrete autoencoder of Abid, Balin and Zou (2019). Importing this module imports torch."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ohdsi_rarefeat.numerics.batching import Batch, Records, shuffled_rows
from ohdsi_rarefeat.numerics.code_layer import CodeLayer
from ohdsi_rarefeat.numerics.decoder import Decoder
from ohdsi_rarefeat.numerics.networks import array, glorot, steady_torch, tensor
from ohdsi_rarefeat.numerics.optimisers import USUAL_BETAS, Adam, warm_then_cool

BETAS = (0.6, 0.9)  # the gradients change quickly as the temperature falls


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

    `X` is binary, and `weights` multiply its columns' losses. The first `k` candidates serve as the output's anchors.
    """
    with steady_torch():
        logits = glorot(rng, k, len(candidates))
        optimiser = Adam([logits], plan.selector_rate, betas=USUAL_BETAS if plan.plain else BETAS)
        output = CodeLayer(X, weights, candidates[:k])
        decoder = Decoder(k, output, X.shape[0], plan.decoder_rate, rng, plan.plain)
        records = Records(X, candidates)
        temperatures = np.geomspace(*plan.temperatures, plan.n_steps)
        for step, rows in enumerate(shuffled_rows(X.shape[0], plan.batch_size, plan.n_steps, rng)):
            mixtures = torch.softmax(_gumbel(logits.shape, rng).add_(logits).div_(temperatures[step]), dim=1)
            logits.grad = softmax_gradient(decoder, mixtures, records.take(rows)).div_(temperatures[step])
            decoder.step(1 if plan.plain else warm_then_cool(step, plan.n_steps))
            optimiser.step()
        return array(torch.softmax(logits, dim=1))


def softmax_gradient(decoder: Decoder, mixtures: Tensor, batch: Batch) -> Tensor:
    """Set the decoder's gradients, and return the one at the softmax's inputs."""
    inputs = tensor(batch.inputs)
    to_units = decoder.backward(inputs @ mixtures.T, batch) @ decoder.hidden.weights[0].T
    weighted = (to_units.T @ inputs).mul_(mixtures)
    return weighted.addcmul_(mixtures, weighted.sum(dim=1, keepdim=True), value=-1)


def _gumbel(shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    return tensor(rng.random(shape, dtype=np.float32)).clamp_min_(1e-10).log_().neg_().log_().neg_()
