"""The 64-64 network that rebuilds all codes from a few. Importing this module imports torch.

Every matrix here is binary. Scoring is quickest if the columns are sorted commonest first.
"""

import numpy as np
from scipy import sparse
from torch import Tensor

from ohdsi_rarefeat.core.matrices import column_counts, from_pairs
from ohdsi_rarefeat.numerics.batching import Batch, Records, shuffled_rows
from ohdsi_rarefeat.numerics.code_layer import CodeLayer
from ohdsi_rarefeat.numerics.networks import HIDDEN, Dropout, Layers, steady_torch, tensor
from ohdsi_rarefeat.numerics.optimisers import Adam, Soap, warm_then_cool

RATE = 0.06
HIDDEN_PACE = 1.4  # the hidden layers' learning rate over the output layer's
INPUT_GAIN = 2  # Glorot's scale assumes inputs of unit variance, and these are mostly 0
PRIOR_PRECISION = 12  # of each code's own weights: it keeps rare codes from being memorised
BETAS = (0.6, 0.99)  # in a run this short, Adam's usual momentum lags behind
DROPOUT = 0.1
SCORED_ROWS = 16_384


class Decoder:
    """Two hidden layers and an `output` layer, trained on `n_rows` records.

    A `plain` one is trained by Adam alone, on exact gradients, without a prior and without shared weights.
    """

    def __init__(
        self, n_inputs: int, output: CodeLayer, n_rows: int, rate: float, rng: np.random.Generator, plain: bool = False
    ) -> None:
        self.hidden = Layers([n_inputs, HIDDEN, HIDDEN], rng)
        self.output = output
        self.sampling = None if plain else rng
        self.optimisers: list[Adam | Soap]
        if plain:
            self.optimisers = [Adam([*self.hidden.parameters, output.own, output.bias], rate)]
            return
        self.hidden.weights[0].mul_(INPUT_GAIN)
        self.optimisers = [
            Adam([output.own], rate, PRIOR_PRECISION / n_rows, betas=BETAS),
            Adam([output.shared, output.bias], rate, betas=BETAS),
            *(Soap(*layer, HIDDEN_PACE * rate) for layer in zip(self.hidden.weights, self.hidden.biases, strict=True)),
        ]

    def backward(self, inputs: Tensor, batch: Batch, dropout: Dropout | None = None) -> Tensor:
        """Set every parameter's `grad`. Returns the gradient at the first layer's sums."""
        return self.hidden.backward(self.output.backward(self.hidden(inputs, dropout), batch, self.sampling))

    def step(self, factor: float) -> None:
        """One step at `factor` times the learning rate."""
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
        output = CodeLayer(train, np.ones(train.shape[1]), columns)
        decoder = Decoder(len(columns), output, train.shape[0], RATE, rng)
        dropout = Dropout(DROPOUT, batch_size * HIDDEN, rng)
        records = Records(train, columns)
        centre = tensor(column_counts(train)[columns] / train.shape[0])
        for step, rows in enumerate(shuffled_rows(train.shape[0], batch_size, n_steps, rng)):
            batch = records.take(rows)
            decoder.backward(tensor(batch.inputs) - centre, batch, dropout)
            decoder.step(warm_then_cool(step, n_steps))
        return _scores(decoder, centre, test, test[:, columns])


def _scores(
    decoder: Decoder, centre: Tensor, test: sparse.csr_array, inputs: sparse.csr_array
) -> tuple[float, np.ndarray]:
    """Records with equal inputs get equal risks, so each pattern is computed once."""
    hashes = inputs.astype(np.uint64) @ np.random.default_rng(0).bit_generator.random_raw(inputs.shape[1])
    _, firsts, pattern, n_records = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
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
