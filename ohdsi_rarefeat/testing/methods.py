"""The checks of selectors and models."""

import json
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from ohdsi_rarefeat.plugin import Model, Selector
from ohdsi_rarefeat.plugin.offers import HasShapValues, Loadable, Predicts, Saveable
from ohdsi_rarefeat.stats import auroc, calibration
from ohdsi_rarefeat.testing.contract import Breach, checking, given, global_random_state, require
from ohdsi_rarefeat.testing.samples import CODES, Sample, awkward_samples, usual_sample
from ohdsi_rarefeat.testing.sharing import check_sharing

_WIDE = (1000, 10_000)

Result = Callable[[Any, Sample], np.ndarray]
"""Checks a fitted method, and returns what two fits with one seed must agree on."""


def check_selector(selector: Selector | type[Selector], *, allow_dense: bool = False) -> None:
    """Check valid groups, determinism, unchanged inputs, sparse input, and tiny and degenerate data.

    Parameters
    ----------
    selector : subclass or instance of Selector
        Give small settings: it is fitted about 15 times, on up to 1,000 rows. If it has the parameter
        `min_cell_count`, it is fitted 24 more times, to see that its scores do not give away a small count.
    allow_dense : bool, default False
        Whether it may make a dense copy of `X`.

    Raises
    ------
    PluginError
        At the first breach.

    Examples
    --------
    >>> from ohdsi_rarefeat import make_selector
    >>> check_selector(make_selector("prevalence", n_features=5))
    """
    with checking(selector, Selector) as method:
        _check_fitting(method, _selection, allow_dense, {"no hierarchy": replace(usual_sample(), hierarchy=None)})
        check_sharing(method)


def check_model(model: Model | type[Model], *, allow_dense: bool = False) -> None:
    """Check a model like a selector, and that it returns log-odds that rank and are about right on average.

    Parameters
    ----------
    model : subclass or instance of Model
        Give small settings: it is fitted about 15 times, on up to 1,000 rows. If it has the parameter
        `min_cell_count`, it is fitted 24 more times, to see that its scores do not give away a small count.
    allow_dense : bool, default False
        Whether it may make a dense copy of `X`.

    Raises
    ------
    PluginError
        At the first breach.
    """
    with checking(model, Model) as method:
        usual = usual_sample()
        new = usual_sample(seed=1, n_rows=1000)
        no_features = replace(usual, X=usual.X[:, :0])
        nothing = replace(no_features, covariates=usual.covariates[:, :0])
        _check_fitting(method, _scores, allow_dense, {"no features": no_features, "no inputs at all": nothing})
        fitted = usual.fit(clone(method))
        scores = _scores(fitted, new)
        require(auroc(new.y, scores).value > 0.6, "it must score cases above the others when the signal is strong")
        require(
            abs(calibration(new.y, scores).intercept.value) < 0.8,
            "it must return log-odds, corrected for any weighting or upsampling",
        )
        _check_offers(fitted, new, scores)
        check_sharing(method)


def _check_fitting(method: Selector | Model, result: Result, allow_dense: bool, others: dict[str, Sample]) -> None:
    usual = usual_sample()
    with given("ordinary data"):
        fitted = usual.fit(clone(method))
        result(fitted, usual)  # loads and compiles whatever the method needs
        require(usual.state() == usual_sample().state(), "it must not change its inputs")
        require(repr(fitted.get_params()) == repr(method.get_params()), "`fit` must not change its parameters")
        _check_determinism(method, result, usual)
    others = others | {"no covariates": replace(usual, covariates=usual.covariates[:, :0])}
    for description, sample in (others | awkward_samples()).items():
        with given(description, may_refuse=True):
            result(sample.fit(clone(method)), sample)
    if not allow_dense:
        with given("a wide sparse matrix"):
            _check_sparse(method)


def _check_determinism(method: Selector | Model, result: Result, usual: Sample) -> None:
    before = global_random_state()
    first = result(usual.fit(clone(method)), usual)
    require(before == global_random_state(), "it must not use global random state: seed a generator of its own")
    again = usual_sample(seed=2).fit(clone(method))
    if "n_jobs" in again.get_params():
        again.set_params(n_jobs=2)
    require(
        np.array_equal(first, result(usual.fit(again), usual)),
        "one seed must give one result, whatever was fitted before and whatever `n_jobs` is",
    )


def _check_sparse(method: Selector | Model) -> None:
    sample = usual_sample(n_rows=_WIDE[0])
    wide = replace(
        sample, X=sparse.csr_array((sample.X.data, sample.X.indices, sample.X.indptr), _WIDE), hierarchy=None
    )
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        held = tracemalloc.get_traced_memory()[0]
        with given("no hierarchy", may_refuse=True):
            wide.fit(clone(method))
        used = tracemalloc.get_traced_memory()[1] - held
    finally:
        if not was_tracing:
            tracemalloc.stop()
    require(used < 4 * _WIDE[0] * _WIDE[1], "it must keep X sparse, or be checked with allow_dense=True")


def _selection(selector: Selector, sample: Sample) -> np.ndarray:
    """Check a fitted selector, and return its groups and any scores as one vector."""
    groups = selector.groups_
    n_columns = sample.X.shape[1]
    for group in groups:
        require(np.ndim(group) == 1 and len(set(group)) == len(group), "a group must list each column once")
    shapes = dict.fromkeys(("group_names_", "group_directions_", "group_stability_"), (len(groups),))
    others = {"selection_frequency_": (n_columns,), "coselection_frequency_": (n_columns, n_columns)}
    for name, shape in (shapes | others).items():
        if hasattr(selector, name):
            require(np.shape(getattr(selector, name)) == shape, f"`{name}` must have the shape {shape}")
    require(np.isin(getattr(selector, "group_directions_", []), (-1, 0, 1)).all(), "a direction must be -1, 0 or 1")
    for name in ("group_stability_", "selection_frequency_"):
        require(all(0 <= share <= 1 for share in getattr(selector, name, [])), f"`{name}` must be from 0 to 1")
    scores = _scores(selector, sample) if isinstance(selector, Predicts) else np.empty(0)
    return np.concatenate([*groups, [len(group) for group in groups], scores])


def _scores(method: Predicts, sample: Sample) -> np.ndarray:
    scores = np.asarray(method.decision_function(sample.X, covariates=sample.covariates))
    require(scores.shape == sample.y.shape and np.isfinite(scores).all(), "it must give each row one finite score")
    alone = method.decision_function(sample.X[-1:], covariates=sample.covariates[-1:])
    require(np.allclose(alone, scores[-1], atol=1e-4), "a row's score must not depend on the other rows")
    return scores


def _check_offers(model: Model, new: Sample, scores: np.ndarray) -> None:
    if isinstance(model, HasShapValues):
        values = np.asarray(model.shap_values(new.X, covariates=new.covariates))
        require(values.shape == (len(scores), len(CODES) + 2), "SHAP values need a column per feature and covariate")
        require(np.ptp(scores - values.sum(axis=1)) < 1e-3, "SHAP values must sum to the log-odds less one constant")
    if isinstance(model, Saveable):
        with given("its own JSON"):
            if not isinstance(model, Loadable):
                raise Breach("it must have `from_json` beside `to_json`")
            copy = model.from_json(json.loads(json.dumps(model.to_json(), allow_nan=False)))
            require(np.allclose(_scores(copy, new), scores, atol=1e-6), "`from_json` must score as the model did")
