import numpy as np
import pytest
from scipy.stats import bernoulli

from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.numerics.reconstruction import reconstruct


@pytest.fixture(scope="module")
def records():
    """Column 2 is the exclusive or of columns 1 and 3, column 0 is noise, and column 4 is never seen."""
    a, b, noise = (np.random.default_rng(0).random((5000, 3)) < [0.3, 0.6, 0.2]).T
    X = np.column_stack([noise, a, a ^ b, b, np.zeros(5000)])
    return X[:3000], X[3000:]


def test_it_reaches_the_entropy_that_is_left(records):
    result = reconstruct(*records, [1, 3], seed=0)
    test = records[1]
    assert result.cross_entropy == pytest.approx(-bernoulli.logpmf(test[:, 0], 0.2).mean(), abs=0.03)
    assert result.column_accuracy == pytest.approx([1 - test[:, 0].mean(), 1, 1, 1, 1])


def test_the_baseline_knows_only_the_training_rows():
    train, test = [[1, 0], [1, 0], [0, 0]], [[0, 1], [0, 0], [0, 0], [1, 0]]
    result = reconstruct(train, test, [], seed=0)
    assert result.mode_accuracy.tolist() == [0.25, 0.75]
    assert result.cross_entropy == result.mode_cross_entropy
    assert result.mode_cross_entropy == pytest.approx(-bernoulli.logpmf(test, [2.5 / 4, 0.5 / 4]).sum() / 4)


def test_only_the_seed_and_the_set_of_columns_matter(records):
    first, same, other = (
        reconstruct(*records, c, seed=s, effort=0.1) for c, s in [([1, 3], 0), ([3, 1, 3], 0), ([1, 3], 1)]
    )
    assert first.cross_entropy == same.cross_entropy != other.cross_entropy


def test_nothing_is_learned_from_the_test_rows(records):
    train, test = records
    whole, left, right = (
        reconstruct(train, part, [1], seed=0, effort=0.1) for part in (test, test[:1000], test[1000:])
    )
    assert whole.cross_entropy == pytest.approx((left.cross_entropy + right.cross_entropy) / 2, rel=1e-5)


def test_bad_input_is_named(records):
    train, test = records
    for columns in ([5], [-1], [0.5], [True, False]):
        with pytest.raises(InputError, match="from 0 to 4"):
            reconstruct(train, test, columns, seed=0)
    with pytest.raises(InputError, match="5 columns"):
        reconstruct(train, test[:, :3], [0], seed=0)
    with pytest.raises(NotEstimableError, match="test records"):
        reconstruct(train, test[:0], [0], seed=0)
