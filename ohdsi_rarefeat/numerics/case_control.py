"""An unbiased estimate of a code layer's gradient, from each code's cases and a sample of its controls.

The cross-entropy's gradient at a unit is (risk - presence). For nearly every pair of record and code, both are close to
0, so a batch needs only a few of those pairs, scaled up. The exceptions are the records that make a code likely, such
as those with one of its ancestors. Each code therefore has an *anchor*, the input that tells most about it, and its
controls are sampled more densely among the records that have the anchor.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy
from sklearn.utils import gen_batches

from ohdsi_rarefeat.core.matrices import column_counts
from ohdsi_rarefeat.numerics.batching import Batch
from ohdsi_rarefeat.numerics.jit import inner_kernel, kernel
from ohdsi_rarefeat.numerics.rows import add_row, dot_rows, quick_exp

CONTROLS_PER_CASE = 20
UNANCHORED_SHARE = 0.5  # of a code's prevalence: the lowest risk that its sampling allows for
LONGEST_STRIDE = 128
LEAST_ERROR = 0.125  # a control's smaller error becomes either 0 or this, at random and without bias
PARTS = 2**32  # of that error. Whole parts add up several times as fast as floats
LANES = 16  # numbers in the widest vector of a processor
COUNTED_ROWS = 100_000  # enough to choose anchors by
PAIRS_AT_ONCE = 200_000  # of an anchor and a code. All pairs together can take gigabytes


class Parameters(NamedTuple):
    """A code layer's, or their gradients. A code's weights are its `own` plus those `shared` by its anchor's codes."""

    own: np.ndarray
    shared: np.ndarray
    bias: np.ndarray


class Strata(NamedTuple):
    """Each field has an entry for each code."""

    anchor: np.ndarray
    """A column of the matrix."""
    slot: np.ndarray
    """The anchor's column among a batch's inputs."""
    near_stride: np.ndarray
    """One control in this many is taken among the records with the anchor."""
    far_stride: np.ndarray
    """The same among the others."""


def sampled_gradients(
    batch: Batch, hidden: np.ndarray, layer: Parameters, scales: np.ndarray, strata: Strata, rng: np.random.Generator
) -> tuple[np.ndarray, Parameters]:
    """The gradients at `hidden` and at `layer`. The loss is each code's cross-entropy in the batch times its scale."""
    to_hidden = np.zeros_like(hidden)
    to_layer = Parameters(*map(np.zeros_like, layer))
    _add_gradients(batch, hidden, layer, scales, strata, rng.random(len(scales) + 1), to_hidden, to_layer)
    return to_hidden, to_layer


def strata_of(X: sparse.csr_array, anchors: np.ndarray) -> Strata:
    """For a binary matrix whose batches have the columns `anchors` as their first inputs.

    A code gets the anchor that divides its cases with the highest Poisson likelihood.

    >>> strata_of(sparse.csr_array([[1, 0, 0], [0, 1, 1], [0, 1, 0]]), np.array([0, 1])).anchor.tolist()
    [0, 1, 1]
    """
    X = X[:: 1 + X.shape[0] // COUNTED_ROWS]
    n_rows = X.shape[0]
    counts = column_counts(X)
    near_rows = np.maximum(counts[anchors, None], 1)
    together = (X[:, anchors].T.tocsr() @ X).tocsc()
    blocks = gen_batches(len(counts), 1 + PAIRS_AT_ONCE // len(anchors))
    found = [_best_anchors(together[:, codes].toarray(), near_rows, counts[codes], n_rows) for codes in blocks]
    slot, near_risk, far_risk = map(np.concatenate, zip(*found, strict=True))
    # A code that never comes without its anchor needs controls there too, or its risk would not fall.
    least_risk = UNANCHORED_SHARE * counts / n_rows
    near_stride = _stride(np.maximum(near_risk, least_risk))
    far_stride = _stride(np.maximum(far_risk, least_risk))
    return Strata(anchors[slot].astype(np.int64), slot, near_stride, far_stride)


def _best_anchors(
    near_cases: np.ndarray, near_rows: np.ndarray, counts: np.ndarray, n_rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each code's slot, and its risk with that anchor and without it. `near_cases` is anchors by codes."""
    near_risk = near_cases / near_rows
    far_risk = (counts - near_cases) / np.maximum(n_rows - near_rows, 1)
    likelihood = xlogy(near_cases, near_risk) + xlogy(counts - near_cases, far_risk)
    slot = np.where(near_risk > far_risk, likelihood, -np.inf).argmax(axis=0)
    codes = np.arange(len(slot))
    return slot, near_risk[slot, codes], far_risk[slot, codes]


def _stride(risk: np.ndarray) -> np.ndarray:
    return 1 / np.clip(CONTROLS_PER_CASE * risk, 1 / LONGEST_STRIDE, 1)


@kernel(fastmath=True)
def _add_gradients(
    batch: Batch,
    hidden: np.ndarray,
    layer: Parameters,
    scales: np.ndarray,
    strata: Strata,
    phases: np.ndarray,
    to_hidden: np.ndarray,
    to_layer: Parameters,
) -> None:
    """`phases` are uniform from 0 to 1: one to start each code's strides, and a last one to start `owed`."""
    own, shared, bias = layer
    to_own, to_shared, to_bias = to_layer
    weights = np.zeros_like(own[:1])
    rows = np.empty(len(hidden) + 1, dtype=np.uint64)
    errors = np.zeros(len(hidden) + LANES, dtype=np.float32)
    last_code = np.full(len(hidden), -1)
    owed = int(phases[-1] * PARTS)
    for code in range(len(bias)):
        n_cases, n_near, n_taken = _take(batch, strata, code, phases[code], rows, last_code)
        add_row(weights, 0, weights, 0, -1)  # clears it
        add_row(weights, 0, own, code, 1)
        add_row(weights, 0, shared, strata.slot[code], 1)
        # Separate loops let the processor overlap the pairs.
        for i in range(n_taken):
            errors[i] = bias[code] + dot_rows(hidden, rows[i], weights, 0)
        for i in range(-(-n_taken // LANES) * LANES):  # leftovers would take longer than a whole vector
            errors[i] = np.float32(1) / (np.float32(1) + quick_exp(-errors[i]))
        for i in range(n_cases):
            errors[i] -= np.float32(1)
        n_kept, owed = _thin(rows, errors, n_cases, (n_cases, n_near), strata.near_stride[code], owed)
        n_kept, owed = _thin(rows, errors, n_kept, (n_near, n_taken), strata.far_stride[code], owed)
        for i in range(n_kept):
            error = scales[code] * errors[i]
            to_bias[code] += error
            add_row(to_own, code, hidden, rows[i], error)
            add_row(to_hidden, rows[i], weights, 0, error)
        add_row(to_shared, strata.slot[code], to_own, code, 1)


@inner_kernel(fastmath=True, forceinline=True)
def _take(
    batch: Batch, strata: Strata, code: int, phase: float, rows: np.ndarray, last_code: np.ndarray
) -> tuple[int, int, int]:
    """Fill `rows` with a code's cases, its near controls and its far ones, and return where each ends.

    Even strides from a random phase give each control the chance 1 / stride. `last_code` holds the latest code that
    each row was a case of. Every row is written and only a control is counted, which is quicker than a branch.
    """
    starts = batch.code_starts
    n_cases = starts[code + 1] - starts[code]
    for i in range(n_cases):
        rows[i] = batch.rows_by_code[starts[code] + i]
        last_code[rows[i]] = code
    n_near = n_cases
    stride = strata.near_stride[code]
    place = starts[strata.anchor[code]] + phase * stride
    end = starts[strata.anchor[code] + 1]
    while place < end:
        row = rows[np.uint64(n_near)] = np.uint64(batch.rows_by_code[np.uint64(int(place))])
        n_near += last_code[row] != code
        place += stride
    n_taken = n_near
    slot = np.uint64(strata.slot[code])
    stride = strata.far_stride[code]
    place = phase * stride
    while place < len(last_code):
        row = rows[np.uint64(n_taken)] = np.uint64(int(place))
        n_taken += (last_code[row] != code) & (batch.inputs[row, slot] == 0)
        place += stride
    return n_cases, n_near, n_taken


@inner_kernel(fastmath=True, forceinline=True)
def _thin(
    rows: np.ndarray, errors: np.ndarray, n_before: int, span: tuple[int, int], stride: float, owed: int
) -> tuple[int, int]:
    """Scale up the errors of the controls in `span`, and keep some of them after the first `n_before` entries.

    Small errors add up in `owed`. Only the row at which they reach `LEAST_ERROR` is kept, with that error.
    """
    least = np.float32(LEAST_ERROR)
    n_kept = np.uint64(n_before)
    for i in range(np.uint64(span[0]), np.uint64(span[1])):
        error = errors[i] * np.float32(stride)
        owed += int(min(error, least) * np.float32(PARTS / LEAST_ERROR))
        rows[n_kept] = rows[i]
        errors[n_kept] = max(error, least)
        n_kept += np.uint64(owed // PARTS)
        owed %= PARTS
    return int(np.int64(n_kept)), owed
