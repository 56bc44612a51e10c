"""The compiled loops of the honest forest.

A tally packs two counts into one integer, so that one addition keeps both: rows in the low half, cases in the high.
"""

from typing import NamedTuple

import numpy as np

from ohdsi_rarefeat.numerics.jit import inner_kernel, kernel

MAX_LEVELS = 256
LARGEST_UNSPLIT = 5
CHILD_SHARE = 0.05
LOW_HALF = 2**32 - 1
LEAF = -1


class LevelMatrix(NamedTuple):
    """A matrix whose values are replaced by levels: their ranks within the column."""

    n_levels: np.ndarray
    zero_level: np.ndarray
    place: np.ndarray
    """Each column's row in `dense`, or -1 for a rare column. Those are held twice, by row and by column."""
    dense: np.ndarray
    row_starts: np.ndarray
    row_columns: np.ndarray
    row_levels: np.ndarray
    column_starts: np.ndarray
    column_rows: np.ndarray
    column_levels: np.ndarray


class Nodes(NamedTuple):
    """Trees, one after another. Each starts with its root."""

    column: np.ndarray
    """`LEAF` for a leaf."""
    value: np.ndarray
    """The highest level that goes left, or a leaf's share of cases."""
    left: np.ndarray
    """Counted from the root. The right child comes next."""


class Workspace(NamedTuple):
    """What one thread changes while it grows trees."""

    random: np.ndarray
    persons: np.ndarray
    role: np.ndarray
    columns: np.ndarray
    """A permutation that starts with the current node's candidates."""
    slot: np.ndarray
    """Each rare candidate's row in `histograms`; -1 for the other columns."""
    histograms: np.ndarray
    growing: np.ndarray
    estimating: np.ndarray
    spare: np.ndarray
    tallies: np.ndarray
    """Of the current node's rows, in order."""
    tally_in_node: np.ndarray
    """By row; 0 outside the current node."""
    stack: np.ndarray


class Rules(NamedTuple):
    tally: np.ndarray
    person: np.ndarray
    case_weight: float
    n_candidates: np.ndarray
    """Equally likely numbers of candidate columns."""
    max_depth: int


@inner_kernel(forceinline=True)
def _random_below(random: np.ndarray, n: int) -> int:
    """A uniform integer from 0 to `n` - 1, by SplitMix64."""
    z = random[0] = random[0] + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((z >> np.uint64(32)) * np.uint64(n) >> np.uint64(32))  # type: ignore[return-value]


@inner_kernel(forceinline=True)
def _draw(random: np.ndarray, items: np.ndarray, k: int, n: int) -> None:
    """Move a random `k` of the first `n` items to the front."""
    for i in range(k):
        j = i + _random_below(random, n - i)
        items[i], items[j] = items[j], items[i]


@inner_kernel(forceinline=True)
def _partition(matrix: LevelMatrix, column: int, level: int, rows: np.ndarray, spare: np.ndarray) -> int:
    """Put the rows at or below `level` first, keeping their order, and count them."""
    place = matrix.place[column]
    n_left = 0
    for i in range(len(rows)):
        row = rows[i]
        if place >= 0:
            found = matrix.dense[place, row]
        else:
            found = matrix.zero_level[column]
            for entry in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
                if matrix.row_columns[entry] == column:
                    found = matrix.row_levels[entry]
        rows[n_left] = spare[i - n_left] = row  # writing both avoids a branch that nothing can predict
        n_left += found <= level
    for i in range(len(rows) - n_left):
        rows[n_left + i] = spare[i]
    return n_left


@inner_kernel(forceinline=True)
def _count_rare(matrix: LevelMatrix, work: Workspace, rows: np.ndarray, n_candidates: int, n_entries: int) -> None:
    """Add up the rare candidates' entries in a node: by column or by row, whichever reads less."""
    if n_entries * len(work.spare) > len(rows) * (len(matrix.row_columns) + 8 * len(work.spare)):
        for i in range(len(rows)):
            for entry in range(matrix.row_starts[rows[i]], matrix.row_starts[rows[i] + 1]):
                slot = work.slot[matrix.row_columns[entry]]
                if slot >= 0:
                    work.histograms[slot, matrix.row_levels[entry]] += work.tallies[i]
        return
    for i in range(len(rows)):
        work.tally_in_node[rows[i]] = work.tallies[i]
    for slot in range(n_candidates):
        column = work.columns[slot]
        if work.slot[column] >= 0:
            for entry in range(matrix.column_starts[column], matrix.column_starts[column + 1]):
                work.histograms[slot, matrix.column_levels[entry]] += work.tally_in_node[matrix.column_rows[entry]]
    for row in rows:
        work.tally_in_node[row] = 0


@inner_kernel(forceinline=True)
def _count(matrix: LevelMatrix, work: Workspace, rows: np.ndarray, n_candidates: int, smallest: int) -> None:
    """Fill the candidates' histograms. A column's zeros may be left out."""
    n_entries = np.int64(0)  # a literal 0 would have the callee compiled twice
    for slot in range(n_candidates):
        column = work.columns[slot]
        place = matrix.place[column]
        size = matrix.column_starts[column + 1] - matrix.column_starts[column]
        if place >= 0 and matrix.n_levels[column] == 2:
            upper = 0
            for i in range(len(rows)):
                upper += matrix.dense[place, rows[i]] * work.tallies[i]
            work.histograms[slot, 1] = upper
        elif place >= 0:
            for i in range(len(rows)):
                work.histograms[slot, matrix.dense[place, rows[i]]] += work.tallies[i]
        elif size >= smallest:
            work.slot[column] = slot
            n_entries += size
    if n_entries:
        _count_rare(matrix, work, rows, n_candidates, n_entries)


@inner_kernel(forceinline=True)
def _purity(tally: int, case_weight: float) -> float:
    cases = tally >> 32
    return (case_weight * cases) ** 2 / ((case_weight - 1) * cases + (tally & LOW_HALF))


@inner_kernel(forceinline=True)
def _best_split(matrix: LevelMatrix, rules: Rules, work: Workspace, rows: np.ndarray) -> tuple[int, int, int]:
    """The column and level that split `rows` best, and how many go left. The column is `LEAF` if none may."""
    total = 0
    n_rows = len(rows)
    for i in range(n_rows):
        work.tallies[i] = rules.tally[rows[i]]
        total += work.tallies[i]
    best = (LEAF, 0, 0)
    highest = 0.0
    if n_rows <= LARGEST_UNSPLIT or total == n_rows:
        return best
    smallest = int(np.ceil(CHILD_SHARE * n_rows))
    n_candidates = rules.n_candidates[_random_below(work.random, len(rules.n_candidates))]
    _draw(work.random, work.columns, n_candidates, len(work.columns))
    _count(matrix, work, rows, n_candidates, smallest)
    for slot in range(n_candidates):
        column = work.columns[slot]
        left = 0
        uncounted = total
        work.slot[column] = -1
        if matrix.place[column] < 0 or matrix.n_levels[column] == 2:
            for level in range(matrix.n_levels[column]):
                uncounted -= work.histograms[slot, level]
            if uncounted == total:
                continue  # every row has the same level
            implied = matrix.zero_level[column] * (matrix.place[column] < 0)
            work.histograms[slot, implied] += uncounted
        for level in range(matrix.n_levels[column]):
            if work.histograms[slot, level]:
                left += work.histograms[slot, level]
                work.histograms[slot, level] = 0
                if smallest <= left & LOW_HALF <= n_rows - smallest:
                    purity = _purity(left, rules.case_weight) + _purity(total - left, rules.case_weight)
                    if purity > highest:
                        best, highest = (np.int64(column), level, left & LOW_HALF), purity  # type: ignore[assignment]
    return best


@inner_kernel(forceinline=True)
def _push(stack: np.ndarray, top: int, entry: tuple[int, int, int, int, int, int]) -> int:
    for i in range(len(entry)):
        stack[top, i] = entry[i]
    return top + 1


@inner_kernel(forceinline=True)
def _halve(rules: Rules, work: Workspace, n_drawn: int) -> tuple[int, int]:
    """Share the drawn persons' rows between growing and estimating, and count each side."""
    _draw(work.random, work.persons, (n_drawn + 1) // 2, n_drawn)
    for i in range(len(work.persons)):
        work.role[work.persons[i]] = (i >= (n_drawn + 1) // 2) + (i >= n_drawn)
    n_growing = n_estimating = 0
    for row in range(len(rules.person)):
        work.growing[n_growing] = work.estimating[n_estimating] = row
        n_growing += work.role[rules.person[row]] == 0
        n_estimating += work.role[rules.person[row]] == 1
    return n_growing, n_estimating


@inner_kernel(forceinline=True)
def _grow_tree(matrix: LevelMatrix, rules: Rules, work: Workspace, nodes: Nodes, root: int, splits: np.ndarray) -> int:
    """Write a tree from `root` on and return its size.

    If a split leaves one side without estimation rows, the other side takes the node's place. That spares pruning.
    """
    n_growing, n_estimating = _halve(rules, work, len(work.persons) // 2)
    zero = np.int64(0)
    top = _push(work.stack, zero, (root, zero, zero, n_growing, zero, n_estimating))
    size = 1
    while top:
        top -= 1
        node, depth, start, stop, first, last = work.stack[top]
        column = LEAF
        if depth < rules.max_depth:
            column, level, n_left = _best_split(matrix, rules, work, work.growing[start:stop])
        if column == LEAF:
            cases = 0
            for row in work.estimating[first:last]:
                cases += rules.tally[row] >> 32
            nodes.column[node], nodes.value[node], nodes.left[node] = LEAF, cases / (last - first), 0
            continue
        _partition(matrix, column, level, work.growing[start:stop], work.spare)
        middle = first + _partition(matrix, column, level, work.estimating[first:last], work.spare)
        left = right = node
        if first < middle < last:
            nodes.column[node], nodes.value[node], nodes.left[node] = column, level, size
            if depth < len(splits):
                splits[depth, column] += 1
            left, right = root + size, root + size + 1
            depth += 1
            size += 2
        if middle < last:
            top = _push(work.stack, top, (right, depth, start + n_left, stop, middle, last))
        if first < middle:
            top = _push(work.stack, top, (left, depth, start, start + n_left, first, middle))
    return size


@kernel
def grow(
    matrix: LevelMatrix, rules: Rules, work: Workspace, nodes: Nodes, roots: np.ndarray, splits: np.ndarray
) -> None:
    """Grow `len(roots) - 1` trees, and count their splits by depth and column. Two trees share each half-sample."""
    for tree in range(len(roots) - 1):
        if tree % 2 == 0:
            _draw(work.random, work.persons, len(work.persons) // 2, len(work.persons))
        roots[tree + 1] = roots[tree] + _grow_tree(matrix, rules, work, nodes, roots[tree], splits)


@kernel
def add_leaf_values(
    matrix: LevelMatrix, nodes: Nodes, roots: np.ndarray, rows: np.ndarray, spare: np.ndarray, totals: np.ndarray
) -> None:
    """Add each tree's answer for each of `rows` to `totals`."""
    for root in roots[:-1]:
        stack = [(root, 0, len(rows))]
        while stack:
            node, start, stop = stack.pop()
            column = np.int64(nodes.column[node])
            left = root + nodes.left[node]
            if column == LEAF:
                for i in range(start, stop):
                    totals[rows[i]] += nodes.value[node]
            elif start < stop:
                middle = start + _partition(matrix, column, int(nodes.value[node]), rows[start:stop], spare)
                stack.append((left + 1, middle, stop))
                stack.append((left, start, middle))
