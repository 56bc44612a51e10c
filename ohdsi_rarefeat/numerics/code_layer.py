"""A sigmoid output layer with a unit for each of thousands of mostly rare codes. Importing it imports torch."""

import numpy as np
import torch
from scipy import sparse
from scipy.special import logit
from torch import Tensor
from torch.nn import functional

from ohdsi_rarefeat.core.matrices import column_counts
from ohdsi_rarefeat.numerics.batching import Batch
from ohdsi_rarefeat.numerics.case_control import Parameters, sampled_gradients, strata_of
from ohdsi_rarefeat.numerics.gram import smoothed_prevalence
from ohdsi_rarefeat.numerics.networks import HIDDEN, array, tensor
from ohdsi_rarefeat.numerics.rows import dots_at

# A block of logits then stays in the processor's cache.
SCORED_CODES = 96
SCORED_ROWS = 1024


class CodeLayer:
    """Predicts the columns of the binary matrix `X` from the last hidden layer. `weights` multiply their losses.

    A code's weights are its `own` plus a row of `shared`, that of its anchor among the columns `anchors`. Rare codes
    so learn from each other. `case_control` explains the anchors.
    """

    def __init__(self, X: sparse.csr_array, weights: np.ndarray, anchors: np.ndarray) -> None:
        self.own = tensor(np.zeros((X.shape[1], HIDDEN)))
        self.shared = tensor(np.zeros((len(anchors), HIDDEN)))
        self.bias = tensor(logit(smoothed_prevalence(column_counts(X), X.shape[0])))
        self.loss_weights = tensor(weights)
        self.strata = strata_of(X, anchors)
        self.slots = tensor(self.strata.slot, np.int64)

    def weight(self) -> Tensor:
        """Codes by hidden units."""
        return self.shared.index_select(0, self.slots).add_(self.own)

    def score(self, hidden: Tensor, n_records: np.ndarray, present: sparse.csr_array) -> tuple[float, np.ndarray]:
        """The exact, unweighted cross-entropy summed over the records, and each code's number of errors.

        A row of `hidden` stands for `n_records` records, of which `present` counts those with each code.
        """
        weight = self.weight()
        repeats = tensor(n_records)
        loss = hidden.new_zeros((), dtype=torch.float64)
        n_predicted = torch.zeros_like(self.bias)
        for codes in _blocks(len(weight), SCORED_CODES):
            for rows in _blocks(len(hidden), SCORED_ROWS):
                logits = torch.addmm(self.bias[codes, None], weight[codes], hidden[rows].T)
                if logits.amax() > 0:
                    loss += functional.softplus(logits).sum(dim=0) @ repeats[rows]
                    n_predicted[codes] += logits.gt_(0) @ repeats[rows]
                else:
                    # One logarithm serves the whole block, since a product of so few factors under 2 stays finite.
                    loss += logits.exp_().add_(1).prod(dim=0).log_() @ repeats[rows]
        # The sums so far treat every code as absent. Correct them where it is present.
        found = dots_at(present, array(hidden), array(weight)) + array(self.bias)[present.indices]
        corrections = np.bincount(present.indices, np.where(found > 0, -present.data, present.data), len(weight))
        return float(loss) - found @ present.data, array(n_predicted) + corrections

    def backward(self, hidden: Tensor, batch: Batch, rng: np.random.Generator | None) -> Tensor:
        """Set `grad` for the weighted cross-entropy per record, and return its gradient at `hidden`.

        It is estimated from a sample. It is exact without an `rng`, and on a GPU, where that is quicker.
        """
        scales = self.loss_weights / len(hidden)
        if rng is None or not hidden.is_cpu:
            return self._exact_backward(hidden, batch, scales)
        layer = Parameters(self.own.numpy(), self.shared.numpy(), self.bias.numpy())
        to_hidden, to_layer = sampled_gradients(batch, hidden.numpy(), layer, scales.numpy(), self.strata, rng)
        self.own.grad, self.shared.grad, self.bias.grad = map(torch.from_numpy, to_layer)
        return torch.from_numpy(to_hidden)

    def _exact_backward(self, hidden: Tensor, batch: Batch, scales: Tensor) -> Tensor:
        weight = self.weight()
        errors = torch.addmm(self.bias, hidden, weight.T).sigmoid_()
        rows = np.repeat(np.arange(len(hidden)), np.diff(batch.row_starts))
        errors[tensor(rows, np.int64), tensor(batch.codes_by_row, np.int64)] -= 1
        errors *= scales
        self.own.grad = errors.T @ hidden
        self.shared.grad = torch.zeros_like(self.shared).index_add_(0, self.slots, self.own.grad)
        self.bias.grad = errors.sum(dim=0)
        return errors @ weight


def _blocks(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]
