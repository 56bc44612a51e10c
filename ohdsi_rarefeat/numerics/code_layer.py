"""A sigmoid output layer with a unit for each of thousands of mostly rare codes. Importing it imports torch.

The cross-entropy's gradient at a unit is (risk - presence). Presences are sparse, so their part is cheap and exact.
Risks are dense, but a rare code's are tiny: each batch computes them on a share of its rows and scales them up,
which leaves the gradient unbiased and makes a step cost about as much as a thousand codes would.
"""

import math

import numpy as np
import torch
from scipy import sparse
from scipy.special import logit
from torch import Tensor
from torch.nn import functional

from ohdsi_rarefeat.numerics.batching import Batch
from ohdsi_rarefeat.numerics.networks import HIDDEN, array, summed_rows, tensor

TIERS = ((0.008, 4), (0.0015, 16), (0.0002, 64))  # below this prevalence, risks are computed on one row in this many
MIN_EXACT = 128
SCORED_CODES = 256  # a block of logits then stays in the processor's cache


class CodeLayer:
    """Predicts codes, sorted commonest first, from the last hidden layer.

    `weights` multiply each code's loss. Without `sampled` the gradient is exact.
    """

    def __init__(self, prevalence: np.ndarray, weights: np.ndarray, sampled: bool = True) -> None:
        self.weight = tensor(np.zeros((len(prevalence), HIDDEN)))
        self.bias = tensor(logit(prevalence))
        self.loss_weights = None if (weights == 1).all() else tensor(weights)
        self.tiers = [(max(int((prevalence >= floor).sum()), MIN_EXACT), one_in) for floor, one_in in TIERS if sampled]

    def score(self, hidden: Tensor, n_records: np.ndarray, present: sparse.csr_array) -> tuple[float, np.ndarray]:
        """The exact, unweighted cross-entropy summed over the records, and each code's number of errors.

        A row of `hidden` stands for `n_records` records, of which `present` counts those with each code.
        """
        by_code = present.tocsc()
        repeats = tensor(n_records)
        codes = np.repeat(np.arange(len(self.bias)), np.diff(by_code.indptr))
        places = tensor(codes % SCORED_CODES * len(hidden) + by_code.indices, np.int64)
        loss = hidden.new_zeros((), dtype=torch.float64)
        n_predicted = []
        at_present = []
        for start in range(0, len(self.bias), SCORED_CODES):
            stop = min(start + SCORED_CODES, len(self.bias))
            logits = torch.addmm(self.bias[start:stop, None], self.weight[start:stop], hidden.T)
            at_present.append(logits.take(places[by_code.indptr[start] : by_code.indptr[stop]]))
            loss += functional.softplus(logits).sum(dim=0) @ repeats
            n_predicted.append(logits.gt_(0) @ repeats)
        # The sums so far treat every code as absent. Correct them where it is present.
        found = array(torch.cat(at_present)).astype(np.float64)
        corrections = np.bincount(codes, np.where(found > 0, -by_code.data, by_code.data), len(self.bias))
        return float(loss) - found @ by_code.data, array(torch.cat(n_predicted)) + corrections

    def backward(self, hidden: Tensor, batch: Batch) -> None:
        """Send back the gradient of the weighted cross-entropy per record, for a batch in random order."""
        values = hidden.detach()
        n_rows = len(hidden)
        weights = self.loss_weights
        scaled = self.weight if weights is None else self.weight * weights[:, None]
        shares = values / n_rows
        to_hidden = summed_rows(scaled, batch.row_starts, batch.codes_by_row).neg_()
        to_weight = summed_rows(-shares, batch.code_starts, batch.rows_by_code)
        to_bias = tensor(-np.diff(batch.code_starts))
        for codes, n_blocks in self._blocks(n_rows):
            # The b-th block of rows meets only the b-th block of codes.
            rows = values.view(n_blocks, -1, HIDDEN)
            shape = (n_blocks, -1, HIDDEN)
            risks = torch.baddbmm(self.bias[codes].view(n_blocks, -1, 1), self.weight[codes].view(shape), rows.mT)
            risks.sigmoid_()
            to_hidden.view(shape).baddbmm_(risks.mT, scaled[codes].view(shape), alpha=n_blocks)
            to_weight[codes].view(shape).baddbmm_(risks, shares.view(shape), alpha=n_blocks)
            to_bias[codes].add_(risks.sum(dim=2).view(-1), alpha=n_blocks)
        self.weight.grad, self.bias.grad = to_weight, to_bias.div_(n_rows)
        if weights is not None:
            to_weight.mul_(weights[:, None])
            to_bias.mul_(weights)
        hidden.backward(to_hidden.div_(n_rows))

    def _blocks(self, n_rows: int) -> list[tuple[slice, int]]:
        """Each tier's codes, and a number of blocks that divides both them and the rows."""
        blocks = []
        stop = len(self.bias)
        for rank, one_in in [*reversed(self.tiers), (0, 1)]:
            n_blocks = math.gcd(one_in, n_rows)
            if (size := (stop - rank) // n_blocks * n_blocks) > 0:
                blocks.append((slice(stop - size, stop), n_blocks))
                stop -= size
        return blocks
