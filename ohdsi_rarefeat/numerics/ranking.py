"""The area under the precision-recall curve, as a kernel that other kernels can call."""

import numpy as np

from ohdsi_rarefeat.numerics.jit import kernel


@kernel
def precision_recall_area(y: np.ndarray, scores: np.ndarray) -> float:
    """The exact integral of the interpolated curve, as R's PRROC gives it. NaN without a case (`y` not 0).

    Recall moves only at a case's score, so only the cases are sorted: O(rows x log cases). Scores must not be NaN.

    >>> round(precision_recall_area(np.array([1.0, 0.0, 1.0]), np.array([3.0, 2.0, 1.0])), 4)
    0.7973
    """
    levels, cases = _case_levels(y, scores)
    if len(levels) == 0:
        return np.nan
    tied, above = _place_controls(y, scores, levels)
    area = cases_passed = controls_passed = 0.0
    for level in range(len(levels) - 1, -1, -1):
        controls_passed += above[level]
        area += _step_area(cases_passed, controls_passed, cases[level], tied[level])
        cases_passed += cases[level]
        controls_passed += tied[level]
    return area / cases_passed


@kernel
def area_of_levels(cases: np.ndarray, controls: np.ndarray) -> float:
    """The same area from the weight of the cases and of the controls at each distinct score, in rising order."""
    area = cases_passed = controls_passed = 0.0
    for level in range(len(cases) - 1, -1, -1):
        if cases[level] > 0:
            area += _step_area(cases_passed, controls_passed, cases[level], controls[level])
        cases_passed += cases[level]
        controls_passed += controls[level]
    return area / cases_passed


@kernel
def _case_levels(y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cases' distinct scores in rising order, and the number of cases at each."""
    levels = np.empty(len(y))
    n_cases = 0
    for row in range(len(y)):
        if y[row]:
            levels[n_cases] = scores[row]
            n_cases += 1
    _heapsort(levels, n_cases)
    cases = np.zeros(n_cases)
    n_levels = 0
    for i in range(n_cases):
        if n_levels == 0 or levels[i] != levels[n_levels - 1]:
            levels[n_levels] = levels[i]
            n_levels += 1
        cases[n_levels - 1] += 1
    return levels[:n_levels], cases[:n_levels]


@kernel
def _heapsort(values: np.ndarray, size: int) -> None:
    """Sort `values[:size]`. numba's own sort takes seconds to compile and is quadratic at worst."""
    for step in range(size + size // 2 - 1, 0, -1):
        parent, end = max(step - size, 0), min(step, size)
        if step < size:  # the heap is built, so its top is the largest value left
            values[0], values[end] = values[end], values[0]
        while 2 * parent + 1 < end:
            child = 2 * parent + 1
            if child + 1 < end and values[child + 1] > values[child]:
                child += 1
            if values[parent] >= values[child]:
                break
            values[parent], values[child] = values[child], values[parent]
            parent = child


@kernel
def _place_controls(y: np.ndarray, scores: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each level, the number of controls at it, and the number between it and the next one up."""
    tied, above = np.zeros(len(levels)), np.zeros(len(levels))
    for row in range(len(y)):
        score = scores[row]
        if y[row] or score < levels[0]:
            continue
        level, span = 0, len(levels)
        while span > 1:
            half = span >> 1
            level += half * (levels[level + half] <= score)
            span -= half
        if levels[level] == score:
            tied[level] += 1
        else:
            above[level] += 1
    return tied, above


@kernel
def _step_area(cases_passed: float, controls_passed: float, cases: float, controls: float) -> float:
    """The integral of precision over one group of tied rows, with recall counted in cases."""
    share = cases / (cases + controls)
    passed = cases_passed + controls_passed
    if passed == 0:
        return cases * share
    surplus = controls_passed - cases_passed * controls / cases
    return cases * share - surplus * share * share * np.log1p((cases + controls) / passed)
