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

from ohdsi_rarefeat.numerics.networks import HIDDEN, array, sparse_product, tensor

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
        self.loss_weights = tensor(weights)
        self.tiers = [(max(int((prevalence >= floor).sum()), MIN_EXACT), one_in) for floor, one_in in TIERS if sampled]

    def score(self, hidden: Tensor, present: sparse.csr_array) -> tuple[float, np.ndarray]:
        """The exact, unweighted cross-entropy summed over the rows, and each code's number of errors."""
        loss, errors = 0.0, []
        for start in range(0, len(self.bias), SCORED_CODES):
            codes = slice(start, start + SCORED_CODES)
            logits = torch.addmm(self.bias[codes], hidden, self.weight[codes].T)
            rows, columns = (tensor(index, np.int64) for index in present[:, codes].tocoo().coords)
            logits[rows, columns] *= -1  # now the log-odds of the wrong answer
            loss += float(functional.softplus(logits).sum())
            errors.append(logits.gt_(0).sum(dim=0))
        return loss, array(torch.cat(errors))

    def backward(self, hidden: Tensor, present: sparse.csr_array) -> None:
        """Send back the gradient of the weighted cross-entropy per record, for a batch in random order."""
        values, n_rows = hidden.detach(), len(hidden)
        weights = self.loss_weights / n_rows
        scaled = self.weight * weights[:, None]
        by_code = present.T.tocsr()
        to_hidden = sparse_product(present, scaled).neg_()
        to_weight, to_bias = sparse_product(by_code, -values), tensor(-np.diff(by_code.indptr))
        for codes, n_blocks in self._blocks(n_rows):
            # The b-th block of rows meets only the b-th block of codes.
            rows, shape = values.view(n_blocks, -1, HIDDEN), (n_blocks, -1, HIDDEN)
            risks = torch.baddbmm(self.bias[codes].view(n_blocks, -1, 1), self.weight[codes].view(shape), rows.mT)
            risks.sigmoid_()
            to_hidden.view(shape).baddbmm_(risks.mT, scaled[codes].view(shape), alpha=n_blocks)
            to_weight[codes].view(shape).baddbmm_(risks, rows, alpha=n_blocks)
            to_bias[codes].add_(risks.sum(dim=2).view(-1), alpha=n_blocks)
        self.weight.grad, self.bias.grad = to_weight.mul_(weights[:, None]), to_bias.mul_(weights)
        hidden.backward(to_hidden)

    def _blocks(self, n_rows: int) -> list[tuple[slice, int]]:
        """Each tier's codes, and a number of blocks that divides both them and the rows."""
        blocks, stop = [], len(self.bias)
        for rank, one_in in [*reversed(self.tiers), (0, 1)]:
            n_blocks = math.gcd(one_in, n_rows)
            if (size := (stop - rank) // n_blocks * n_blocks) > 0:
                blocks.append((slice(stop - size, stop), n_blocks))
                stop -= size
        return blocks
