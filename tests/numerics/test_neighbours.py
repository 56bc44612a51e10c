import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.numerics.neighbours import COMMON, MAX_ROW_SIZE, TILE, nearest_neighbours, neighbour_graph
from tests.support import textbook


@given(arrays(bool, st.tuples(st.integers(4, 50), st.integers(1, 6))), st.integers(1, 3))
def test_ties_go_to_the_earlier_row(X, k):
    assert (nearest_neighbours(presence(X), k) == textbook.neighbours(X.astype(float), k)).all()


def test_common_and_rare_codes_across_tiles():
    X = (np.random.default_rng(0).random((TILE + 300, 60)) < np.geomspace(0.6, 0.001, 60)).astype(float)
    assert (neighbour_graph(presence(X), 5).toarray() == textbook.graph(X, 5)).all()


@pytest.mark.parametrize("size", [126, 127])
def test_records_at_the_limit_of_one_byte_do_not_overflow(size):
    X = np.zeros((2 * COMMON + 2, 2 * size))
    X[:COMMON, :size] = 1
    X[COMMON:-1, size:] = 1
    k = len(X) - 1
    assert (nearest_neighbours(presence(X), k) == textbook.neighbours(X, k)).all()


def test_the_largest_records_do_not_overflow_and_larger_ones_are_refused():
    X = np.zeros((4, 2 * MAX_ROW_SIZE))
    X[0, :MAX_ROW_SIZE] = X[1, MAX_ROW_SIZE:] = X[2, 1:MAX_ROW_SIZE] = 1
    assert (nearest_neighbours(presence(X), 3) == textbook.neighbours(X, 3)).all()
    with pytest.raises(InputError, match="codes per record"):
        nearest_neighbours(presence(np.ones_like(X)), 1)
