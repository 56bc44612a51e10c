"""How a check states a rule, and words its breach."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import clone

from ohdsi_rarefeat.core.errors import InputError, PluginError
from ohdsi_rarefeat.plugin.base import Method

SomeMethod = TypeVar("SomeMethod", bound=Method)


class Breach(Exception):
    """A rule is broken. The message says which."""


def require(holds: object, rule: str) -> None:
    if not holds:
        raise Breach(rule)


@contextmanager
def given(description: str, may_refuse: bool = False) -> Iterator[None]:
    """Any error in the block is a breach, but for an `InputError` where the plugin may refuse its input."""
    try:
        yield
    except Breach as breach:
        raise Breach(f"given {description}, {breach}") from breach.__cause__
    except Exception as error:
        if not (may_refuse and isinstance(error, InputError)):
            advice = ". Return a result, or raise NotEstimableError" if may_refuse else ""
            what = f"{type(error).__name__}: {str(error).rstrip('.')}"
            raise Breach(f"given {description}, it raised {what}{advice}") from error


@contextmanager
def blaming(cls: type, kind: type) -> Iterator[None]:
    """Turn a breach in the block into the `PluginError` that the user sees."""
    try:
        require(issubclass(cls, kind), f"it must be a subclass of {kind.__name__}")
        with warnings.catch_warnings(action="ignore"):  # degenerate data is meant to provoke them
            yield
    except Breach as breach:
        raise PluginError(f"{cls.__name__} breaks the contract: {breach}.") from breach.__cause__


@contextmanager
def checking(method: SomeMethod | type[SomeMethod], kind: type[SomeMethod]) -> Iterator[SomeMethod]:
    """Like `blaming`, and gives a seeded copy of the method."""
    with blaming(method if isinstance(method, type) else type(method), kind):
        with given("its own parameters"):
            copy = clone(method() if isinstance(method, type) else method)
        if copy.get_params().get("random_state", 0) is None:
            copy.set_params(random_state=0)
        yield copy


def matrix_state(matrix: sparse.csr_array) -> tuple[object, ...]:
    return matrix.shape, matrix.data.tobytes(), matrix.indices.tobytes(), matrix.indptr.tobytes()


def global_random_state() -> tuple[object, ...]:
    _, words, position, *_ = np.random.get_state()  # noqa: NPY002
    return np.asarray(words).tobytes(), position, random.getstate()
