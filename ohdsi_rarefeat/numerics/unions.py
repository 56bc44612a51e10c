"""Local search for the union of a few parts, less a few others, whose presence best explains a residual.

A part is a set of columns. A union's members are the columns in an included part and in no excluded one, and it is
present in the rows that have any member. Move `2 * part` includes a part or takes that back, and move `2 * part + 1`
does the same for its exclusion. One pass over the rows scores every move.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.numerics.gram import structure
from ohdsi_rarefeat.numerics.jit import kernel

MAX_MOVES = 60


class Family(NamedTuple):
    """The parts that one union may combine. It numbers its own rows, columns and parts."""

    rows: np.ndarray
    """The rows of the whole matrix that have any of the family's columns."""
    row_starts: np.ndarray
    row_columns: np.ndarray
    column_starts: np.ndarray
    column_parts: np.ndarray
    lengths: np.ndarray
    """How many lines each part takes to write down."""

    @staticmethod
    def of(X: sparse.csc_array, parts: sparse.csc_array, lengths: np.ndarray) -> "Family":
        """Lay out `parts`, which is columns of `X` by parts."""
        columns, by_column = _filled_rows(parts)
        rows, by_row = _filled_rows(X[:, columns])
        return Family(rows, *structure(by_row), *structure(by_column), lengths.astype(np.int64))


def _filled_rows(X: sparse.csc_array) -> tuple[np.ndarray, sparse.csr_array]:
    """The rows that hold anything, and the matrix of those alone."""
    by_row = X.tocsr()
    rows = np.flatnonzero(np.diff(by_row.indptr))
    starts = np.append(by_row.indptr[rows], by_row.nnz)
    return rows, sparse.csr_array((by_row.data, by_row.indices, starts), shape=(len(rows), X.shape[1]))


class Target(NamedTuple):
    """What a union should explain by weighted least squares, beside a constant."""

    weights: np.ndarray
    total_weight: float
    pull: np.ndarray
    """Each row's weight times its residual, summing to 0. The union is sought where this is positive."""


class Limits(NamedTuple):
    """What keeps a union short."""

    included: int
    """The most included lines. A longer part may stand alone."""
    excluded: int
    line_cost: float
    """The squares that each line must explain."""


@kernel
def improve(family: Family, target: Target, limits: Limits, chosen: np.ndarray) -> np.ndarray:
    """Make the best move until none gains. Returns the rows in which the union is then present.

    `chosen` has a flag for each move, and is changed in place. If nothing is included yet, the best part is.
    """
    pull, weights = target.pull[family.rows], target.weights[family.rows]
    for n_moves in range(MAX_MOVES + 1):
        is_member, flip_starts, flips = _flips(family, chosen)
        is_present, changes = _changes(family, is_member, flip_starts, flips, pull, weights)
        move = _best_move(family.lengths, changes, target.total_weight, limits, chosen)
        if move < 0 or n_moves == MAX_MOVES:
            break
        chosen[move] = not chosen[move]
    return family.rows[is_present]


@kernel
def _flips(family: Family, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each column is a member, and the moves that would change that, as compressed lists."""
    n_columns = len(family.column_starts) - 1
    is_member = np.empty(n_columns, np.bool_)
    starts = np.zeros(n_columns + 1, np.uint64)
    flips = np.empty(len(family.column_parts), np.uint32)
    n_flips = 0
    for column in range(n_columns):
        parts = family.column_parts[family.column_starts[column] : family.column_starts[column + 1]]
        n_including = n_excluding = 0
        for part in parts:
            n_including += chosen[2 * part]
            n_excluding += chosen[2 * part + 1]
        is_member[column] = n_including > 0 and n_excluding == 0
        for part in parts:
            if n_excluding > 0:
                flips_column = n_including > 0 and n_excluding == 1 and chosen[2 * part + 1]
                flips[n_flips] = 2 * part + 1
            elif n_including == 0 or chosen[2 * part]:
                flips_column = n_including <= 1
                flips[n_flips] = 2 * part
            else:
                flips_column = True
                flips[n_flips] = 2 * part + 1
            n_flips += flips_column
        starts[column + 1] = n_flips
    return is_member, starts, flips


@kernel
def _changes(
    family: Family,
    is_member: np.ndarray,
    flip_starts: np.ndarray,
    flips: np.ndarray,
    pull: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Where the union is present, and how each move changes its summed pull and weight. The last row holds the sums.

    A move gains a row without members by flipping any of its columns. It loses a row by flipping all its members.
    """
    n_moves = 2 * len(family.lengths)
    changes = np.zeros((n_moves + 1, 2))
    last_row = np.full(n_moves, -1)
    n_flipped = np.zeros(n_moves, np.int64)
    is_present = np.empty(len(pull), np.bool_)
    for row in range(len(pull)):
        entries = range(family.row_starts[row], family.row_starts[row + 1])
        n_members = 0
        for entry in entries:
            n_members += is_member[family.row_columns[entry]]
        is_present[row] = n_members > 0
        sign = -1.0 if n_members else 1.0
        changes[n_moves, 0] += is_present[row] * pull[row]
        changes[n_moves, 1] += is_present[row] * weights[row]
        for entry in entries:
            column = family.row_columns[entry]
            if n_members and not is_member[column]:
                continue
            for at in range(flip_starts[column], flip_starts[column + 1]):
                move = flips[at]
                n_flipped[move] = n_flipped[move] + 1 if last_row[move] == row else 1
                last_row[move] = row
                if n_flipped[move] == max(n_members, 1):
                    changes[move, 0] += sign * pull[row]
                    changes[move, 1] += sign * weights[row]
    return is_present, changes


@kernel
def _best_move(
    lengths: np.ndarray, changes: np.ndarray, total_weight: float, limits: Limits, chosen: np.ndarray
) -> int:
    """The allowed move that gains most after the cost of its lines, or -1. The first of equal moves wins."""
    used = np.zeros(2, np.int64)
    for move in range(len(chosen)):
        used[move % 2] += chosen[move] * lengths[move // 2]
    pull, weight = changes[-1, 0], changes[-1, 1]
    best = -1
    best_score = _squares(pull, weight, total_weight) if used[0] else -np.inf
    for move in range(len(chosen)):
        added = -lengths[move // 2] if chosen[move] else lengths[move // 2]
        lines = used[move % 2] + added
        may_exclude = used[0] > 0 and lines <= limits.excluded
        may_include = used[0] == 0 or 0 < lines <= limits.included
        allowed = may_exclude if move % 2 else may_include
        score = _squares(pull + changes[move, 0], weight + changes[move, 1], total_weight) - limits.line_cost * added
        if allowed and score > best_score + 1e-9:
            best = move
            best_score = score
    return best


@kernel
def _squares(pull: float, weight: float, total_weight: float) -> float:
    """The squares that a positive effect explains in rows with this summed pull and weight."""
    spread = weight * (1 - weight / total_weight)
    return max(pull, 0.0) ** 2 / spread if spread > 1e-9 * total_weight else 0.0
