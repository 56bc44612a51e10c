"""Protects means and standard deviations, which are counts in disguise.

The mean of a flag gives the number of persons who have it, and that of a score nearly so. Rounding would not do: beside
an exact total from another table, the bounds of two rounded parts can meet. So the sums get normal noise, which has no
bounds. It is drawn from a digest of the rows, so the same rows get the same noise again, and averaging gains nothing.
"""

import hashlib
from typing import NamedTuple

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.outcomes import smallest_cell

NOISE = 0.5
"""The noise's standard deviation, in persons, as a multiple of the threshold."""


class Summary(NamedTuple):
    mean: float
    sd: float
    smallest_cell: int
    """The fewest persons, other than 0, that it rests on. The gate withholds it if they are few."""


def without_extremes(values: np.ndarray, person_ids: np.ndarray, k: int) -> np.ndarray:
    """The values, drawn in to the highest and the lowest that k persons reach. An outlier would show in an SD.

    >>> without_extremes(np.array([0, 0, 1, 2, 90]), np.arange(5), k=2).tolist()
    [0, 0, 1, 2, 2]
    """
    by_person = pd.Series(values).groupby(person_ids)
    return np.clip(values, by_person.min().nsmallest(k).max(), by_person.max().nlargest(k).min())


def blurred_summary(values: np.ndarray, person_ids: np.ndarray, k: int, *, is_flag: bool) -> Summary:
    """The mean and the standard deviation of some rows' values. With k = 1 they are exact.

    The rows that differ from the median are the ones that the sums count: for a flag, those on its rarer side.
    """
    if len(values) == 0:
        return Summary(np.nan, np.nan, 0)
    median = np.quantile(values, 0.5, method="lower")
    deviations = values - median
    differs = deviations != 0
    n_differing = len(pd.unique(person_ids[differs]))
    n_others = len(pd.unique(person_ids[~differs] if is_flag else person_ids))
    total, squares = _blurred_sums(deviations, person_ids, k)
    n = len(values)
    if is_flag:
        # A count that the noise took under the threshold is mirrored back. Set to k exactly, it would give away n.
        least = min(k, n_differing)
        n_rarer = min(least + abs((-total if median else total) - least), n)
        mean = abs(median - n_rarer / n)
        variance = mean * (1 - mean)
    else:
        mean = median + total / n
        variance = max(squares - total**2 / n, 0) / max(n - 1, 1)
    return Summary(float(mean), float(np.sqrt(variance)), int(smallest_cell(n_differing, n_others)))


def _blurred_sums(deviations: np.ndarray, person_ids: np.ndarray, k: int) -> np.ndarray:
    """The sum and the sum of squares, each as if a few typical persons were added or taken away."""
    differs = deviations != 0
    terms = pd.DataFrame({"first": deviations, "second": deviations**2})[differs]
    sums = terms.sum().to_numpy()
    if k == 1 or terms.empty:
        return sums
    of_persons = terms.abs().groupby(person_ids[differs]).sum()
    typical = np.sqrt((of_persons**2).mean().to_numpy())
    draws = _secret_generator(person_ids, differs, k).standard_normal(2)
    # With the sum's sign, a flag and its opposite get the same noise, and not two that cancel.
    return sums + NOISE * k * typical * draws * [np.sign(sums[0]) or 1, 1]


def _secret_generator(person_ids: np.ndarray, differs: np.ndarray, k: int) -> np.random.Generator:
    """Seeded by who the persons are and which of them differ, which only the site knows."""
    rows = pd.DataFrame({"person": person_ids, "differs": differs, "k": k})
    digest = hashlib.blake2b(pd.util.hash_pandas_object(rows, index=False).to_numpy().tobytes()).digest()
    return np.random.default_rng(int.from_bytes(digest))
