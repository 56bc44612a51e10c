"""How well a few columns stand for all of them: the evaluation of Ghasemi and Lee (2024)."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.matrices import column_counts, presence
from ohdsi_rarefeat.numerics.gram import commonest_first, smoothed_prevalence

# The records drawn in training, by the number of training rows: linear in between, and level beyond.
# Judge a change on real records, since simulated ones need half as many.
DRAWS_BY_ROWS = {3500: 26_000, 10_000: 75_000, 100_000: 680_000, 660_000: 1_500_000}
BATCH_SIZES = ((200_000, 1024), (20_000, 512), (0, 256))  # from this many rows on
Matrix: TypeAlias = ArrayLike | sparse.sparray


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Held-out results of the network, and of a baseline that knows only each column's training prevalence."""

    cross_entropy: float
    """Per record, in natural logarithms, summed over the columns."""
    mode_cross_entropy: float
    column_accuracy: np.ndarray
    """Per column, the share of test rows on which the network is right."""
    mode_accuracy: np.ndarray
    """The same for the column's commoner value in training."""


def reconstruct(
    X_train: Matrix, X_test: Matrix, columns: ArrayLike, *, seed: int | None, effort: float = 1
) -> Reconstruction:
    """Train a fresh 64-64 network with dropout 0.1 to rebuild every column from `columns`, and test it.

    Values count only as present or absent. `effort` multiplies the training steps. Here column 0 determines column 1:

    >>> X = [[1, 0], [0, 1]] * 10
    >>> result = reconstruct(X, X, [0], seed=0)
    >>> result.column_accuracy.tolist(), result.mode_accuracy.tolist()
    ([1.0, 1.0], [0.5, 0.5])
    """
    from ohdsi_rarefeat.numerics.decoder import held_out_scores

    train, test = presence(X_train), presence(X_test)
    columns = _checked_columns(train, test, columns)
    counts = column_counts(train)
    prevalence = smoothed_prevalence(counts, train.shape[0])
    share = column_counts(test) / test.shape[0]
    mode_loss = float(-share @ np.log(prevalence) - (1 - share) @ np.log1p(-prevalence))
    mode_accuracy = np.where(prevalence > 0.5, share, 1 - share)
    if not len(columns):
        return Reconstruction(mode_loss, mode_loss, mode_accuracy.copy(), mode_accuracy)
    order = commonest_first(counts)
    place = np.argsort(order)
    batch_size = next(size for least, size in BATCH_SIZES if train.shape[0] >= least)
    n_draws = np.interp(train.shape[0], list(DRAWS_BY_ROWS), list(DRAWS_BY_ROWS.values()))
    n_steps = math.ceil(effort * n_draws / batch_size)
    train = train[:, order]
    test = test[:, order]
    loss, errors = held_out_scores(train, test, place[columns], batch_size, n_steps, np.random.default_rng(seed))
    return Reconstruction(loss / test.shape[0], mode_loss, 1 - errors[place] / test.shape[0], mode_accuracy)


def _checked_columns(train: sparse.csr_array, test: sparse.csr_array, columns: ArrayLike) -> np.ndarray:
    """The distinct columns in rising order, so that the result depends only on the set."""
    width = train.shape[1]
    columns = np.unique(columns)
    if test.shape[1] != width:
        raise InputError(f"The training rows have {width} columns and the test rows {test.shape[1]}. Give the same.")
    if not train.shape[0] or not test.shape[0]:
        raise NotEstimableError("Reconstruction needs both training and test records. Widen the cohort.")
    if columns.size and not (columns.dtype.kind in "iu" and 0 <= columns[0] <= columns[-1] < width):
        raise InputError(f"Give the selected columns as indices from 0 to {width - 1}.")
    return columns.astype(np.int64)
