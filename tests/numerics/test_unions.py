import numpy as np
import pytest
from scipy import sparse

from ohdsi_rarefeat.numerics.unions import Family, Limits, Target, improve

LIMITS = Limits(included=4, excluded=2, line_cost=0.2)


def present(X, parts, chosen):
    members = parts[:, chosen[::2]].any(axis=1) & ~parts[:, chosen[1::2]].any(axis=1)
    return X[:, members].any(axis=1)


def worth(rows, lines, target):
    """The fall in weighted squares from one mean to two, less the cost of the lines."""
    if rows.all() or not rows.any() or target.pull[rows].sum() < 0:
        return -LIMITS.line_cost * lines
    return sum(target.pull[side].sum() ** 2 / target.weights[side].sum() for side in (rows, ~rows)) - (
        LIMITS.line_cost * lines
    )


@pytest.mark.parametrize("seed", range(20))
def test_no_single_move_improves_the_union(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((300, 20)) < 0.08
    parts = np.hstack([np.eye(20, dtype=bool)[:, :12], rng.random((20, 8)) < 0.3])
    lengths = rng.integers(1, 3, 20)
    weights = rng.uniform(0.2, 1, 300)
    residual = X @ rng.normal(0.5, 1, 20)
    target = Target(weights, weights.sum(), weights * (residual - np.average(residual, weights=weights)))
    chosen = np.zeros(40, dtype=bool)
    chosen[[2 * 15, 2 * 16 + 1]] = seed % 2  # half of the searches start from a poor union

    rows = improve(Family.of(sparse.csc_array(X), sparse.csc_array(parts), lengths), target, LIMITS, chosen)

    assert rows.tolist() == np.flatnonzero(present(X, parts, chosen)).tolist()
    rivals = [chosen ^ move for move in np.eye(40, dtype=bool)]
    allowed = [each for each in [chosen, *rivals] if 0 < each[::2] @ lengths <= 4 and each[1::2] @ lengths <= 2]
    scores = [worth(present(X, parts, each), each @ np.repeat(lengths, 2), target) for each in allowed]
    assert allowed[0] is chosen and scores[0] > 0
    assert scores[0] >= max(scores) - 1e-6
