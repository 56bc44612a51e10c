"""Estimates and tests as the columns of a results table."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Row


def estimate_columns(name: str, estimate: stats.Estimate) -> Row:
    return {
        name: estimate.value,
        f"{name}_lower": estimate.lower,
        f"{name}_upper": estimate.upper,
        f"{name}_standard_error": estimate.standard_error,
    }


def comparison_columns(test: stats.Comparison, smallest_cell: int) -> Row:
    return {
        "difference": test.difference,
        "standard_error": test.standard_error,
        "p_value": test.p_value,
        SMALLEST_CELL: smallest_cell,
    }


def paired_row(measure: str, first: str, second: str, test: stats.Comparison, smallest_cell: int) -> Row:
    """A row of the table `comparisons`."""
    return {"measure": measure, "analysis_a": first, "analysis_b": second} | comparison_columns(test, smallest_cell)


def welch_rows(measure: str, samples: Mapping[str, np.ndarray], n_persons: int) -> list[Row]:
    """Rows of the table `selection_comparisons`, for every two samples of features."""
    return [
        {"measure": measure, "name_a": first, "name_b": second}
        | comparison_columns(stats.welch_t_test(samples[first], samples[second]), n_persons)
        for first, second in combinations(samples, 2)
    ]
