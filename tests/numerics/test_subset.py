import numpy as np
import pytest

from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.numerics import subset
from ohdsi_rarefeat.numerics.gram import Gram
from tests.support.textbook import explained, themed_records

WIDTH, K = 24, 6


@pytest.fixture(params=range(3))
def problem(request, monkeypatch):
    monkeypatch.setattr(subset, "BLOCK_ENTRIES", 7 * WIDTH)
    X, weights = themed_records(120, WIDTH, request.param), np.random.default_rng(request.param).random(WIDTH)
    return subset.Candidates.of(Gram(presence(X)), np.arange(WIDTH), weights), lambda c: explained(X, c, weights)


def test_forward_equals_trying_every_column(problem):
    candidates, score = problem
    expected = []
    for _ in range(K):
        expected.append(max(set(range(WIDTH)) - set(expected), key=lambda j: score([*expected, j])))
    assert subset.forward(candidates, K).tolist() == expected


def test_given_columns_come_first(problem):
    assert set(subset.forward(problem[0], K, first=np.array([3, 9]))[:2]) == {3, 9}


def test_no_single_trade_improves_on_the_swaps(problem):
    candidates, score = problem
    chosen = set(subset.swap(candidates, np.arange(K), 100).tolist())
    trades = [list(chosen - {out} | {into}) for out in chosen for into in set(range(WIDTH)) - chosen]
    assert len(chosen) == K
    assert max(map(score, trades)) <= score(list(chosen)) * (1 + 1e-6)
    assert score(list(chosen)) > score(np.arange(K))
