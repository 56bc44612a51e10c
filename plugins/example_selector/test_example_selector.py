import numpy as np

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.testing import check_selector


def test_keeps_the_contract():
    check_selector(rf.make_selector("example_selector"))


def test_finds_a_planted_code():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 30)) < 0.05
    y = rng.random(1000) < np.where(X[:, 7], 0.7, 0.1)
    selector = rf.make_selector("example_selector").fit(X, y)
    assert 7 in selector.groups_[0]
