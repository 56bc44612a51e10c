"""The check of an evaluation, which runs it in small real studies."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import NotEstimableError
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.tables import Piece, Table
from ohdsi_rarefeat.plugin import Evaluation
from ohdsi_rarefeat.plugin.registry import installed, register
from ohdsi_rarefeat.testing.contract import Breach, blaming, given, global_random_state, require
from ohdsi_rarefeat.testing.samples import CODES, usual_sample

_NAME = "under-check"
_N_PERSONS = 600


@dataclass(frozen=True)
class _Trial:
    models: tuple[str, ...]
    n_cases: int | None = None
    """None leaves the sample's own, which are about one person in six."""
    may_refuse: bool = True


_TRIALS = {
    "ordinary data": _Trial(("logistic", "trees"), may_refuse=False),
    "no analyses": _Trial(()),
    "too few cases": _Trial(("logistic",), n_cases=12),
}


def check_evaluation(evaluation: Evaluation | type[Evaluation]) -> None:
    """Check an evaluation in three small studies: an ordinary one, one without analyses, and one with few cases.

    It must fill only the tables that it declares, in a form that the gate accepts, and write its section. None of its
    methods may raise, change its inputs, or give another result when it is called again. In the last two studies it
    may raise `NotEstimableError`. No database is needed, and nothing is left behind.

    Parameters
    ----------
    evaluation : subclass or instance of Evaluation
        It need not be registered.

    Raises
    ------
    PluginError
        At the first breach.
    """
    cls = evaluation if isinstance(evaluation, type) else type(evaluation)
    with blaming(cls, Evaluation):
        is_declared = isinstance(cls.tables, tuple | list) and all(isinstance(each, Table) for each in cls.tables)
        require(is_declared, "`tables` must be a tuple of Table")
        for description, trial in _TRIALS.items():
            with given(description):
                _run(cls, trial)


def _run(cls: type[Evaluation], trial: _Trial) -> None:
    from ohdsi_rarefeat.study.compare import run_comparison  # slow to import, and the other checks do not need it

    settings = {
        "selections": {"common": {"selector": "prevalence", "n_features": 4}},
        "models": {"trees": {"model": "xgboost", "max_rounds": 15, "n_folds": 2}},
        "analyses": [{"model": "logistic"}, {"selection": "common", "model": trial.models}] if trial.models else [],
        "evaluations": [_NAME],
    }
    watcher = _Watcher(trial.may_refuse)
    with TemporaryDirectory() as out, _registered(watcher.subclass(cls)):
        run_comparison({"data": _dataset(trial.n_cases)}, settings, out, n_jobs=1)
    if watcher.breaches:
        raise watcher.breaches[0]


@contextmanager
def _registered(cls: type[Evaluation]) -> Iterator[None]:
    register(_NAME, cls)
    try:
        yield
    finally:
        del installed().entries["evaluation", _NAME]


def _dataset(n_cases: int | None) -> Dataset:
    sample = usual_sample(n_rows=_N_PERSONS)
    outcome = sample.y if n_cases is None else sample.y * (np.cumsum(sample.y) <= n_cases)
    age = np.round(60 + 10 * sample.covariates[:, 0])
    rows = pd.DataFrame({"person_id": np.arange(_N_PERSONS), "outcome": outcome.astype(int), "age": age})
    covariates = pd.DataFrame(sample.covariates, columns=["age", "female"])
    return Dataset(sample.X, rows, covariates, Hierarchy.from_codes(CODES, "ICD10"))


class _Watcher:
    """Checks each call that a study makes to an evaluation. It keeps the breaches, since a study goes on after one."""

    def __init__(self, may_refuse: bool) -> None:
        self.may_refuse = may_refuse
        self.breaches: list[Breach] = []

    def subclass(self, cls: type[Evaluation]) -> type[Evaluation]:
        checks: dict[str, Callable[..., object]] = {
            "measure": _measured,
            "measure_selection": _measured,
            "tabulate": _tabulated,
            "section": _written,
        }
        names = [name for name in checks if cls.implements(name) or name == "tabulate"]
        methods = {name: self._watched(getattr(cls, name), name, checks[name]) for name in names}
        return type(cls.__name__, (cls,), methods | {"__doc__": cls.__doc__})

    def _watched(self, method: Callable[..., Any], name: str, check: Callable[..., object]) -> Callable[..., object]:
        def watched(evaluation: Evaluation, *inputs: object) -> object:
            try:
                return _repeatable(lambda: check(method, evaluation, *inputs), inputs)
            except Exception as error:
                if not (self.may_refuse and isinstance(error, NotEstimableError) and name != "section"):
                    self.breaches.append(_breach(name, error))
                return None if name.startswith("measure") else []

        return watched


def _breach(method: str, error: Exception) -> Breach:
    if isinstance(error, Breach):
        return Breach(f"`{method}` {error}")
    breach = Breach(f"`{method}` raised {type(error).__name__}: {str(error).rstrip('.')}")
    breach.__cause__ = error
    return breach


def _repeatable(call: Callable[[], object], inputs: tuple[object, ...]) -> object:
    """The result of a call, which must leave its inputs alone and give that result again."""
    before = _digest(inputs)
    random_state = global_random_state()
    result = call()
    require(_digest(inputs) == before, "must not change its inputs")
    require(global_random_state() == random_state, "must not use global random state: seed a generator of its own")
    require(_digest(result) == _digest(call()), "must give one result for one input")
    return result


def _measured(method: Callable[..., Mapping[str, Any] | None], *arguments: object) -> object:
    from ohdsi_rarefeat.fitting.attempts import as_measurement

    return as_measurement(method(*arguments)).values


def _tabulated(method: Callable[..., Iterator[Piece]], evaluation: Evaluation, fitted: Any, name: str) -> list[Piece]:
    from ohdsi_rarefeat.evaluation.assembly import checked_pieces

    pieces = list(method(evaluation, fitted, name))
    checked_pieces(pieces, evaluation.tables, fitted.split.min_cell_count)
    return pieces


def _written(method: Callable[..., Iterator[object]], *arguments: object) -> list[object]:
    from ohdsi_rarefeat.report.blocks import Block

    blocks = list(method(*arguments))
    require(all(isinstance(block, Block) for block in blocks), "must yield blocks of ohdsi_rarefeat.report.blocks")
    return blocks


def _digest(value: object) -> str | None:
    return joblib.hash(_content(value))


def _content(value: object) -> object:
    """The data in a value, without what objects cache and however a matrix is stored."""
    if is_dataclass(value):
        return [_content(getattr(value, field.name)) for field in fields(value) if not field.name.startswith("_")]
    if isinstance(value, Mapping):
        return _content(list(value.items()))
    if isinstance(value, list | tuple):
        return [_content(each) for each in value]
    if isinstance(value, pd.DataFrame):
        return value.to_csv()
    if isinstance(value, sparse.sparray):
        return _content(value.toarray())
    return np.ascontiguousarray(value) if isinstance(value, np.ndarray) else repr(value)
