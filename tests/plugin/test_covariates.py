"""Covariates that have names are matched by them."""

import numpy as np
import pandas as pd
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError

RNG = np.random.default_rng(3)
X = (RNG.random((200, 3)) < 0.3) * 1.0
NAMED = pd.DataFrame(RNG.normal(size=(200, 3)), columns=["age", "weight", "visits"])
Y = NAMED.age + X[:, 0] + RNG.normal(size=200) > 1


@pytest.fixture(scope="module", params=[(rf.make_model, "logistic"), (rf.make_selector, "lasso")], ids=lambda p: p[1])
def fitted(request):
    make, name = request.param
    return make(name).fit(X, Y, covariates=NAMED)


def test_order_and_spare_columns_do_not_matter(fitted):
    by_position = fitted.decision_function(X, NAMED.to_numpy())
    shuffled = NAMED[["visits", "age", "weight"]]
    assert not np.allclose(fitted.decision_function(X, shuffled.to_numpy()), by_position)
    assert np.array_equal(fitted.decision_function(X, shuffled), by_position)
    assert np.array_equal(fitted.decision_function(X, shuffled.assign(site="north")), by_position)


def test_a_missing_or_doubled_name_is_refused(fitted):
    with pytest.raises(InputError, match="'weight' is missing"):
        fitted.decision_function(X, NAMED.rename(columns={"weight": "height"}))
    with pytest.raises(InputError, match="Several covariates are called 'age'"):
        fitted.decision_function(X, NAMED[["age", "age", "weight", "visits"]])


def test_columns_that_are_only_numbered_go_by_position(fitted):
    numbered = pd.DataFrame(NAMED.to_numpy())
    assert np.array_equal(fitted.decision_function(X, numbered), fitted.decision_function(X, NAMED))


def test_a_series_has_a_name_and_a_new_fit_forgets_it():
    model = rf.make_model("logistic").fit(X, Y, covariates=NAMED.age)
    with pytest.raises(InputError, match="'age' is missing"):
        model.predict(X, NAMED.weight)
    model.fit(X, Y, covariates=NAMED.age.to_numpy())
    assert np.array_equal(model.predict(X, NAMED.weight), model.predict(X, NAMED.weight.to_numpy()))
