"""Local search for the union of a few parts, less a few others, whose presence best explains a residual.

A part is a set of columns. A union's members are the columns in an included part and in no excluded one, and it is
present in the rows that have any member. Move `2 * part` includes a part or takes that back, and move `2 * part + 1`
does the same for its exclusion. One pass over the rows scores every move. After a move, only the rows that have its
part are scored again. Rows with the same columns, a pattern, are scored together.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import first_equal_column
from ohdsi_rarefeat.numerics.gram import Structure, structure
from ohdsi_rarefeat.numerics.jit import kernel

MAX_MOVES = 60


class Family(NamedTuple):
    """The parts that one union may combine. It numbers its own patterns, columns and parts."""

    rows: np.ndarray
    """The rows of the whole matrix that have any of the family's columns."""
    pattern_of_row: np.ndarray
    columns_of_pattern: Structure
    patterns_of_column: Structure
    parts_of_column: Structure
    lengths: np.ndarray
    """How many lines each part takes to write down."""

    @staticmethod
    def of(X: sparse.csc_array, parts: sparse.csc_array, lengths: np.ndarray) -> "Family":
        """Lay out `parts`, which is columns of `X` by parts."""
        columns, by_column = _filled_rows(parts)
        rows, by_row = _filled_rows(X[:, columns])
        patterns, pattern_of_row = _distinct_rows(by_row)
        lists = (structure(patterns), structure(patterns.tocsc()), structure(by_column))
        return Family(rows, pattern_of_row.astype(np.uint32), *lists, lengths.astype(np.int64))


def _distinct_rows(X: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """The distinct rows of a matrix without empty ones, and which of them each row is.

    They come in order of their length and first column, so that the processor can foresee the loops over them.
    """
    first = first_equal_column(X.T)
    distinct = np.flatnonzero(first == np.arange(len(first)))
    distinct = distinct[np.lexsort((X.indices[X.indptr[distinct]], np.diff(X.indptr)[distinct]))]
    position = np.empty(len(first), np.int64)
    position[distinct] = np.arange(len(distinct))
    return X[distinct], position[first]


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


class _Union(NamedTuple):
    """Whether each column is a member, and the moves that would change that."""

    is_member: np.ndarray
    flips_of_column: Structure


class _Tally(NamedTuple):
    """Sums of pull and weight, in two columns."""

    of_pattern: np.ndarray
    changes: np.ndarray
    """How each move would change the union's sums. The last row holds those sums."""
    is_present: np.ndarray
    """For each pattern."""


@kernel
def improve(family: Family, target: Target, limits: Limits, chosen: np.ndarray) -> np.ndarray:
    """Make the best move until none gains. Returns the rows in which the union is then present.

    `chosen` has a flag for each move, and is changed in place. If nothing is included yet, the best part is.
    """
    tally = _empty_tally(family, target)
    union = _union(family, chosen)
    _count(family, union, np.arange(len(tally.is_present)), 1.0, tally)
    for _ in range(MAX_MOVES):
        move = _best_move(family.lengths, tally.changes, target.total_weight, limits, chosen)
        if move < 0:
            break
        chosen[move] = not chosen[move]
        touched = _patterns_with(family, move // 2)
        _count(family, union, touched, -1.0, tally)
        union = _union(family, chosen)
        _count(family, union, touched, 1.0, tally)
    return _present_rows(family, tally.is_present)


@kernel
def _empty_tally(family: Family, target: Target) -> _Tally:
    n_patterns = len(family.columns_of_pattern[0]) - 1
    of_pattern = np.zeros((n_patterns, 2))
    for at, row in enumerate(family.rows):
        of_pattern[family.pattern_of_row[at], 0] += target.pull[row]
        of_pattern[family.pattern_of_row[at], 1] += target.weights[row]
    return _Tally(of_pattern, np.zeros((2 * len(family.lengths) + 1, 2)), np.empty(n_patterns, np.bool_))


@kernel
def _present_rows(family: Family, is_present: np.ndarray) -> np.ndarray:
    rows = np.empty(len(family.rows), np.int64)
    n_rows = 0
    for at, row in enumerate(family.rows):
        rows[n_rows] = row
        n_rows += is_present[family.pattern_of_row[at]]
    return rows[:n_rows]


@kernel
def _patterns_with(family: Family, part: int) -> np.ndarray:
    """The patterns that have any column of a part, in order."""
    part_starts, parts = family.parts_of_column
    pattern_starts, patterns = family.patterns_of_column
    has_part = np.zeros(len(family.columns_of_pattern[0]) - 1, np.bool_)
    for column in range(len(part_starts) - 1):
        for entry in range(part_starts[column], part_starts[column + 1]):
            if parts[entry] == part:
                for at in range(pattern_starts[column], pattern_starts[column + 1]):
                    has_part[patterns[at]] = True
    return np.nonzero(has_part)[0]


@kernel
def _union(family: Family, chosen: np.ndarray) -> _Union:
    part_starts, parts = family.parts_of_column
    n_columns = len(part_starts) - 1
    is_member = np.empty(n_columns, np.bool_)
    starts = np.zeros(n_columns + 1, np.uint64)
    flips = np.empty(len(parts), np.uint32)
    n_flips = 0
    for column in range(n_columns):
        entries = range(part_starts[column], part_starts[column + 1])
        n_including = n_excluding = 0
        for entry in entries:
            n_including += chosen[2 * parts[entry]]
            n_excluding += chosen[2 * parts[entry] + 1]
        is_member[column] = n_including > 0 and n_excluding == 0
        for entry in entries:
            part = parts[entry]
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
    return _Union(is_member, (starts, flips))


@kernel
def _count(family: Family, union: _Union, patterns: np.ndarray, times: float, tally: _Tally) -> None:
    """Add some patterns to the tally, `times` being 1, or take them out, `times` being -1.

    A move gains a pattern without members by flipping any of its columns. It loses one by flipping all its members.
    """
    column_starts, columns = family.columns_of_pattern
    is_member, (flip_starts, flips) = union
    of_pattern, changes, is_present = tally
    last_pattern = np.full(len(changes), -1)
    n_flipped = np.zeros(len(changes), np.int64)
    for pattern in patterns:
        entries = range(column_starts[pattern], column_starts[pattern + 1])
        n_members = 0
        for entry in entries:
            n_members += is_member[columns[entry]]
        is_present[pattern] = n_members > 0
        pull = times * of_pattern[pattern, 0]
        weight = times * of_pattern[pattern, 1]
        sign = -1.0 if n_members else 1.0
        changes[-1, 0] += is_present[pattern] * pull
        changes[-1, 1] += is_present[pattern] * weight
        for entry in entries:
            column = columns[entry]
            if n_members and not is_member[column]:
                continue
            for at in range(flip_starts[column], flip_starts[column + 1]):
                move = flips[at]
                n_flipped[move] = n_flipped[move] * (last_pattern[move] == pattern) + 1
                last_pattern[move] = pattern
                share = sign * (n_flipped[move] == max(n_members, 1))
                changes[move, 0] += share * pull
                changes[move, 1] += share * weight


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
