"""Hands a network a few rows of a binary matrix at a time. SciPy's own row slicing would take a third of each step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.numerics.gram import Structure, structure
from ohdsi_rarefeat.numerics.jit import kernel


class Batch(NamedTuple):
    """Some rows: their input columns as a dense array, and all their presences, listed both ways."""

    inputs: np.ndarray
    row_starts: np.ndarray
    codes_by_row: np.ndarray
    code_starts: np.ndarray
    rows_by_code: np.ndarray


class Records:
    """A binary matrix, of which a network reads the distinct columns `inputs`.

    >>> batch = Records(sparse.csr_array([[1, 0, 1], [0, 1, 1]]), np.array([2, 0])).take(np.array([1, 0]))
    >>> batch.inputs.tolist(), batch.codes_by_row.tolist(), batch.rows_by_code.tolist()
    ([[1.0, 0.0], [1.0, 1.0]], [1, 2, 0, 2], [1, 0, 0, 1])
    """

    def __init__(self, X: sparse.csr_array, inputs: np.ndarray) -> None:
        self.structure = structure(X)
        self.sizes = np.diff(X.indptr)
        self.n_inputs = len(inputs)
        self.slots = np.full(X.shape[1], -1)
        self.slots[inputs] = np.arange(len(inputs))

    def take(self, rows: np.ndarray) -> Batch:
        row_starts = np.zeros(len(rows) + 1, dtype=np.int64)
        np.cumsum(self.sizes[rows], out=row_starts[1:])
        codes, owners = np.empty((2, row_starts[-1]), dtype=np.int64)
        inputs = np.zeros((len(rows), self.n_inputs), dtype=np.float32)
        code_starts = np.zeros(len(self.slots) + 1, dtype=np.int64)
        _gather(self.structure, rows, self.slots, (inputs, row_starts, codes, code_starts, owners))
        return Batch(inputs, row_starts, codes, code_starts, owners)


def shuffled_rows(n_rows: int, size: int, n_steps: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """`n_steps` batches of exactly `size` rows, from one shuffle of the rows after another."""
    waiting = np.empty(0, dtype=np.int64)
    for _ in range(n_steps):
        while len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(n_rows)])
        rows, waiting = waiting[:size], waiting[size:]
        yield rows


@kernel
def _gather(matrix: Structure, rows: np.ndarray, slots: np.ndarray, batch: tuple[np.ndarray, ...]) -> None:
    """Fill the arrays of a `Batch`, given its `row_starts`."""
    starts, columns = matrix
    inputs, row_starts, codes, code_starts, owners = batch
    # Copying first lets the processor fetch many rows at once. Unsigned indices spare a test for negative ones.
    for i in range(len(rows)):
        offset = np.int64(starts[rows[i]]) - row_starts[i]
        for entry in range(row_starts[i], row_starts[i + 1]):
            codes[np.uint64(entry)] = columns[np.uint64(offset + entry)]
    for code in codes:
        code_starts[np.uint64(code)] += 1
    for code in range(len(slots)):
        code_starts[code + 1] += code_starts[code]
    # Each code's entry now marks its end. Filling backwards moves it to its start.
    for i in range(len(rows) - 1, -1, -1):
        for entry in range(row_starts[i], row_starts[i + 1]):
            code = np.uint64(codes[np.uint64(entry)])
            code_starts[code] -= 1
            owners[np.uint64(code_starts[code])] = i
            if slots[code] >= 0:
                inputs[i, np.uint64(slots[code])] = 1
