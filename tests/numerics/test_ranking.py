import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from ohdsi_rarefeat.numerics.ranking import precision_recall_area


def area_by_quadrature(y, scores):
    def precision(x, hits, passed, rows_per_hit):
        return (hits + x) / (passed + rows_per_hit * x)

    area = 0
    for level in set(scores[y == 1]):
        hits, above, tied = y[scores == level].sum(), scores > level, (scores == level).sum()
        area += quad(precision, 0, hits, args=(y[above].sum(), above.sum(), tied / hits))[0]
    return area / y.sum()


@given(st.lists(st.tuples(st.booleans(), st.integers(-6, 6) | st.just(np.inf) | st.just(-np.inf)), max_size=60))
def test_area_is_the_integral_of_precision(rows):
    y, scores = np.array([(True, 0), *rows], dtype=float).T.copy()
    assert precision_recall_area(y, scores) == pytest.approx(area_by_quadrature(y, scores), abs=1e-9)


def test_no_case_gives_nan():
    assert np.isnan(precision_recall_area(np.zeros(3), np.arange(3.0)))


def test_another_kernel_can_call_it():
    reversed_area = numba.njit(lambda y, scores: precision_recall_area(y, -scores))
    assert reversed_area(np.array([1.0, 0.0]), np.array([0.0, 1.0])) == 1
