"""Checks that a method keeps the contract that studies rely on. Each raises `PluginError` at the first breach.

Give a class, or an instance with small settings: it is fitted about 15 times, on up to 1,000 rows. A method that has
the parameter `min_cell_count` declares that it may be shared. It is fitted 24 more times, to see that its scores do
not give away a small count.
"""

import json
import random
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone

from ohdsi_rarefeat.core.errors import InputError, PluginError
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.plugin import Aggregator, Model, Selector
from ohdsi_rarefeat.stats import auroc, calibration

_CODES = [f"{category}.{n}" for category in ("E11", "F32", "I25", "I50", "J44", "N18") for n in range(5)]
_WIDE = (1000, 10_000)
_THRESHOLD = 5
_COHORTS_PER_COUNT = 6


def check_selector(selector: Any, *, allow_dense: bool = False) -> None:
    """Check valid groups, determinism, unchanged inputs, sparse input, and tiny and degenerate data.

    >>> from ohdsi_rarefeat import make_selector
    >>> check_selector(make_selector("prevalence", n_features=5))
    """
    with _checking(selector, Selector) as method:
        _check_fitting(method, _selection, allow_dense, {"no hierarchy": replace(_sample(), hierarchy=None)})
        _check_sharing(method)


def check_model(model: Any, *, allow_dense: bool = False) -> None:
    """Check a model like a selector, and that it returns log-odds that rank and are about right on average."""
    with _checking(model, Model) as method:
        usual, new = _sample(), _sample(seed=1, n_rows=1000)
        no_features = replace(usual, X=usual.X[:, :0])
        nothing = replace(no_features, covariates=usual.covariates[:, :0])
        _check_fitting(method, _scores, allow_dense, {"no features": no_features, "no inputs at all": nothing})
        fitted = usual.fit(clone(method))
        scores = _scores(fitted, new)
        _require(auroc(new.y, scores).value > 0.6, "it must score cases above the others when the signal is strong")
        _require(
            abs(calibration(new.y, scores).intercept.value) < 0.8,
            "it must return log-odds, corrected for any weighting or upsampling",
        )
        _check_offers(fitted, new, scores)
        _check_sharing(method)


def check_aggregator(aggregator: Any) -> None:
    """Check the shape, determinism, unchanged inputs, and that a value depends only on its row and its sources."""
    with _checking(aggregator, Aggregator) as method:
        X, groups = _sample().X, [np.array(group) for group in ([0, 1, 2], [2, 9], [17])]
        with _given("ordinary data"):
            whole = _aggregated(method, X, groups)
        _require(np.array_equal(whole, _aggregated(method, X, groups)), "two calls must give one result")
        for rows in (slice(1), slice(100, 150)):
            _require(np.allclose(whole[rows], _aggregated(method, X[rows], groups)), "it must learn nothing from rows")
        for column, sources in enumerate(method.sources(groups)):
            alone = presence(X.multiply(np.isin(np.arange(X.shape[1]), sources)))
            _require(
                np.allclose(whole[:, column], _aggregated(method, alone, groups)[:, column]),
                "`sources` must list every column that a feature depends on",
            )
        for description, case in {"no groups": (X, []), "no codes": (presence(X * 0), groups)}.items():
            with _given(description):
                _aggregated(method, *case)


@dataclass(frozen=True)
class _Sample:
    X: sparse.csr_array
    y: np.ndarray
    covariates: np.ndarray
    hierarchy: Hierarchy | None

    def fit(self, method: Any) -> Any:
        extras = {"hierarchy": self.hierarchy} if isinstance(method, Selector) else {}
        return method.fit(self.X, self.y, covariates=self.covariates, person_ids=np.arange(len(self.y)) // 2, **extras)

    def head(self, n: int) -> "_Sample":
        """The first `n` rows, with half of them cases."""
        return replace(self, X=self.X[:n], y=(np.arange(n) < n // 2) * 1.0, covariates=self.covariates[:n])

    def state(self) -> tuple[Any, ...]:
        tree = self.hierarchy and (self.hierarchy.nodes.to_csv(), _bytes(self.hierarchy.parents))
        return _bytes(self.X), self.y.tobytes(), self.covariates.tobytes(), tree


Result = Callable[[Any, _Sample], np.ndarray]


def _sample(seed: int = 0, n_rows: int = 400) -> _Sample:
    """Codes that come in families, of which the first raises the risk. About one row in six is a case."""
    rng = np.random.default_rng(seed)
    families = rng.random((n_rows, 6)) < 0.15
    X = rng.random((n_rows, len(_CODES))) < np.where(np.repeat(families, 5, axis=1), 0.6, 0.02)
    covariates = np.column_stack([rng.normal(size=n_rows), rng.random(n_rows) < 0.5])
    y = rng.random(n_rows) < expit(3.5 * families[:, 0] + 0.5 * covariates[:, 0] - 2.7)
    return _Sample(presence(X), y * 1.0, covariates, Hierarchy.from_codes(_CODES, "ICD10"))


def _awkward_samples() -> dict[str, _Sample]:
    usual = _sample().head(60)
    return {
        "two rows": usual.head(2),
        "eight rows": usual.head(8),
        "one case": replace(usual, y=np.eye(60)[0]),
        "one column": replace(usual, X=usual.X[:, :1], hierarchy=Hierarchy.from_codes(_CODES[:1], "ICD10")),
        "no codes": replace(usual, X=presence(usual.X * 0)),
        "every code in every row": replace(usual, X=presence(np.ones(usual.X.shape))),
        "equal columns": replace(usual, X=usual.X[:, np.arange(len(_CODES)) % 2]),
        "constant covariates": replace(usual, covariates=np.ones((60, 2))),
    }


def _check_fitting(method: Any, result: Result, allow_dense: bool, others: dict[str, _Sample]) -> None:
    usual = _sample()
    with _given("ordinary data"):
        result(fitted := usual.fit(clone(method)), usual)  # loads and compiles whatever the method needs
        _require(usual.state() == _sample().state(), "it must not change its inputs")
        _require(repr(fitted.get_params()) == repr(method.get_params()), "`fit` must not change its parameters")
        _check_determinism(method, result, usual)
    others = others | {"no covariates": replace(usual, covariates=usual.covariates[:, :0])}
    for description, sample in (others | _awkward_samples()).items():
        with _given(description, may_refuse=True):
            result(sample.fit(clone(method)), sample)
    if not allow_dense:
        with _given("a wide sparse matrix"):
            _check_sparse(method)


def _check_determinism(method: Any, result: Result, usual: _Sample) -> None:
    before = _global_random_state()
    first = result(usual.fit(clone(method)), usual)
    _require(before == _global_random_state(), "it must not use global random state: seed a generator of its own")
    again = _sample(seed=2).fit(clone(method))
    if "n_jobs" in again.get_params():
        again.set_params(n_jobs=2)
    _require(
        np.array_equal(first, result(usual.fit(again), usual)),
        "one seed must give one result, whatever was fitted before and whatever `n_jobs` is",
    )


def _check_sparse(method: Any) -> None:
    sample = _sample(n_rows=_WIDE[0])
    wide = replace(
        sample, X=sparse.csr_array((sample.X.data, sample.X.indices, sample.X.indptr), _WIDE), hierarchy=None
    )
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        held = tracemalloc.get_traced_memory()[0]
        with _given("no hierarchy", may_refuse=True):
            wide.fit(clone(method))
        used = tracemalloc.get_traced_memory()[1] - held
    finally:
        if not was_tracing:
            tracemalloc.stop()
    _require(used < 4 * _WIDE[0] * _WIDE[1], "it must keep X sparse, or be checked with allow_dense=True")


def _selection(selector: Any, sample: _Sample) -> np.ndarray:
    """Check a fitted selector, and return its groups and any scores as one vector."""
    groups, n_columns = selector.groups_, sample.X.shape[1]
    for group in groups:
        _require(np.ndim(group) == 1 and len(set(group)) == len(group), "a group must list each column once")
    shapes = dict.fromkeys(("group_names_", "group_directions_", "group_stability_"), (len(groups),))
    others = {"selection_frequency_": (n_columns,), "coselection_frequency_": (n_columns, n_columns)}
    for name, shape in (shapes | others).items():
        if hasattr(selector, name):
            _require(np.shape(getattr(selector, name)) == shape, f"`{name}` must have the shape {shape}")
    _require(np.isin(getattr(selector, "group_directions_", []), (-1, 0, 1)).all(), "a direction must be -1, 0 or 1")
    for name in ("group_stability_", "selection_frequency_"):
        _require(all(0 <= share <= 1 for share in getattr(selector, name, [])), f"`{name}` must be from 0 to 1")
    scores = _scores(selector, sample) if hasattr(selector, "decision_function") else np.empty(0)
    return np.concatenate([*groups, [len(group) for group in groups], scores])


def _scores(method: Any, sample: _Sample) -> np.ndarray:
    scores = np.asarray(method.decision_function(sample.X, covariates=sample.covariates))
    _require(scores.shape == sample.y.shape and np.isfinite(scores).all(), "it must give each row one finite score")
    alone = method.decision_function(sample.X[-1:], covariates=sample.covariates[-1:])
    _require(np.allclose(alone, scores[-1], atol=1e-4), "a row's score must not depend on the other rows")
    return scores


def _check_offers(model: Any, new: _Sample, scores: np.ndarray) -> None:
    if hasattr(model, "shap_values"):
        values = np.asarray(model.shap_values(new.X, covariates=new.covariates))
        _require(values.shape == (len(scores), len(_CODES) + 2), "SHAP values need a column per feature and covariate")
        _require(np.ptp(scores - values.sum(axis=1)) < 1e-3, "SHAP values must sum to the log-odds less one constant")
    if hasattr(model, "to_json"):
        with _given("its own JSON"):
            copy = type(model).from_json(json.loads(json.dumps(model.to_json(), allow_nan=False)))
            _require(np.allclose(_scores(copy, new), scores, atol=1e-6), "`from_json` must score as the model did")


def _check_sharing(method: Any) -> None:
    """Whatever formula would invert the scores, it can work only if each small count gives scores of its own."""
    if "min_cell_count" not in method.get_params() or not hasattr(method, "decision_function"):
        return
    shared = clone(method).set_params(min_cell_count=_THRESHOLD)
    counts = sorted([*range(1, _THRESHOLD)] * _COHORTS_PER_COUNT)
    with _given("one flag with few cases", may_refuse=True):
        effects = np.array([_flag_effect(clone(shared), n_cases, seed) for seed, n_cases in enumerate(counts)])
        by_count = effects.reshape(-1, _COHORTS_PER_COUNT)
        within = by_count.var(axis=1).mean()
        between = by_count.mean(axis=1).var()
        _require(
            between <= max(4 * within, 1e-12),
            f"its scores must not tell 1 to {_THRESHOLD - 1} cases apart when min_cell_count is {_THRESHOLD}. "
            "Blur the counts with `ohdsi_rarefeat.plugin.blurring`, or drop that parameter",
        )


def _flag_effect(method: Any, n_cases: int, seed: int) -> float:
    """What a flag adds to the log-odds, in a cohort of 90 cases where `n_cases` are among the 70 persons with it."""
    rank = np.random.default_rng(seed).permutation(300)
    flag = (rank >= 90 - n_cases) & (rank < 160 - n_cases)
    extras = {"hierarchy": Hierarchy.from_codes(_CODES[:1], "ICD10")} if isinstance(method, Selector) else {}
    method.fit(presence(flag[:, None]), rank < 90, **extras)
    with_flag, without_flag = method.decision_function(presence([[1], [0]]))
    return float(with_flag - without_flag)


def _aggregated(aggregator: Any, X: sparse.csr_array, groups: list[np.ndarray]) -> np.ndarray:
    before = _bytes(X), repr(groups)
    features = aggregator.aggregate(X, groups)
    _require(before == (_bytes(X), repr(groups)), "it must not change its inputs")
    _require(sparse.issparse(features), "it must return a sparse array")
    _require(features.shape == (X.shape[0], len(aggregator.sources(groups))), "it must give a column per source")
    _require(np.isfinite(features.toarray()).all(), "its values must be finite")
    return features.toarray()


class _Breach(Exception):
    pass


def _require(holds: Any, rule: str) -> None:
    if not holds:
        raise _Breach(rule)


@contextmanager
def _given(description: str, may_refuse: bool = False) -> Iterator[None]:
    try:
        yield
    except _Breach as breach:
        raise _Breach(f"given {description}, {breach}") from None
    except Exception as error:
        if not (may_refuse and isinstance(error, InputError)):
            advice = ". Return a result, or raise NotEstimableError" if may_refuse else ""
            what = f"{type(error).__name__}: {str(error).rstrip('.')}"
            raise _Breach(f"given {description}, it raised {what}{advice}") from error


@contextmanager
def _checking(method: Any, kind: type) -> Iterator[Any]:
    cls = method if isinstance(method, type) else type(method)
    try:
        _require(issubclass(cls, kind), f"it must be a subclass of {kind.__name__}")
        with _given("its own parameters"):
            method = clone(cls() if method is cls else method)
        if method.get_params().get("random_state", 0) is None:
            method.set_params(random_state=0)
        with warnings.catch_warnings(action="ignore"):  # degenerate data is meant to provoke them
            yield method
    except _Breach as breach:
        raise PluginError(f"{cls.__name__} breaks the contract: {breach}.") from breach.__cause__


def _bytes(matrix: sparse.csr_array) -> tuple[Any, ...]:
    return matrix.shape, matrix.data.tobytes(), matrix.indices.tobytes(), matrix.indptr.tobytes()


def _global_random_state() -> tuple[Any, ...]:
    _, words, position, *_ = np.random.get_state()  # noqa: NPY002
    return np.asarray(words).tobytes(), position, random.getstate()
