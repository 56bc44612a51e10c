"""Checks on the arrays that the statistics take."""

import numpy as np
from numpy.typing import ArrayLike

from ohdsi_rarefeat.core.errors import InputError


def numbers(values: ArrayLike, name: str, length: int | None = None, *, allow_nan: bool = False) -> np.ndarray:
    """`values` as a float64 vector, of `length` if that is given."""
    try:
        vector = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"`{name}` must hold numbers. Convert it, and drop the rows where it is missing.") from None
    _check_shape(vector, name, length)
    if not allow_nan and np.isnan(vector).any():
        raise InputError(f"`{name}` holds NaN. Drop the rows where it is missing.")
    return vector


def flags(values: ArrayLike, name: str, length: int | None = None) -> np.ndarray:
    """`values` as a boolean vector."""
    vector = numbers(values, name, length)
    if ((vector != 0) & (vector != 1)).any():
        raise InputError(f"`{name}` must be binary. Code it as 0 or 1.")
    return vector == 1


def labelled_scores(y: ArrayLike, scores: ArrayLike, name: str = "scores") -> tuple[np.ndarray, np.ndarray]:
    """Which rows are cases, and a score for each row."""
    is_case = flags(y, "y")
    return is_case, numbers(scores, name, len(is_case))


def row_weights(weights: ArrayLike | None, length: int) -> np.ndarray:
    """A weight above 0 for each row. Without any, every row has 1."""
    if weights is None:
        return np.ones(length)
    vector = numbers(weights, "weights", length)
    if not (np.isfinite(vector) & (vector > 0)).all():
        raise InputError("`weights` must be above 0. Drop the censored rows, whose weight is 0.")
    return vector


def group_of_row(labels: ArrayLike, name: str, length: int) -> np.ndarray:
    """Each row's label as a number from 0."""
    labels = np.asarray(labels)
    _check_shape(labels, name, length)
    try:
        if not (labels != labels).any():
            return np.unique(labels, return_inverse=True)[1]
    except TypeError:
        pass
    raise InputError(f"`{name}` holds missing values or mixed types. Give every row a label of one type.")


def person_of_row(person_ids: ArrayLike | None, length: int) -> np.ndarray:
    """Each row's person as a number from 0. Without ids, each row is a person."""
    return np.arange(length) if person_ids is None else group_of_row(person_ids, "person_ids", length)


def _check_shape(vector: np.ndarray, name: str, length: int | None) -> None:
    if vector.ndim != 1:
        raise InputError(f"`{name}` has shape {vector.shape}. Give a one-dimensional array.")
    if length is not None and len(vector) != length:
        raise InputError(f"`{name}` has {len(vector)} values but the first argument has {length}. Give one for each.")
