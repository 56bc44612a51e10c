"""Lets any scikit-learn selector or classifier stand in for a method of ours."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags

from ohdsi_rarefeat.core.errors import InputError, NotEstimableError, PluginError
from ohdsi_rarefeat.plugin.base import Method, Model, Selector
from ohdsi_rarefeat.plugin.constraints import InvalidParameterError, check_constraints
from ohdsi_rarefeat.plugin.training import TrainingData

MAX_DENSE_CELLS = 250_000_000
CALIBRATION_FOLDS = 5
LEAST_RISK = 1e-12


class RefusedError(NotEstimableError):
    """An adapted estimator raised a `ValueError`. Its own message is kept, and may quote the data."""

    def __init__(self, estimator: str, message: str) -> None:
        super().__init__(estimator, message)
        self.summary = f"{estimator} refused this data or its settings."
        """What may be repeated in a study's results."""
        self.message = message

    def __str__(self) -> str:
        return f"{self.summary} It said: {self.message}"


@runtime_checkable
class _Selects(Protocol):
    def get_support(self, indices: bool = False) -> np.ndarray: ...


def from_sklearn(estimator: BaseEstimator, *, supervised: bool = True) -> type[Method]:
    """A selector or model class around a scikit-learn selector or classifier, ready to be registered.

    Parameters
    ----------
    estimator : scikit-learn selector or classifier
        Its numbers, strings and flags become the class's parameters, with its settings as their defaults.
    supervised : bool, default True
        False keeps the outcome from a selector.

    Returns
    -------
    type
        A subclass of `Selector` or of `Model`.

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest, chi2
    >>> from_sklearn(SelectKBest(chi2, k=20))(k=1).fit([[1, 1], [1, 0]], [1, 0]).get_support().tolist()
    [False, True]
    """
    if not isinstance(estimator, BaseEstimator) or not (is_classifier(estimator) or isinstance(estimator, _Selects)):
        raise PluginError(
            "Give a subclass of Selector, Aggregator or Model, or an instance of a scikit-learn selector or "
            "classifier, such as SelectKBest(chi2, k=50)."
        )
    template = clone(estimator)
    name = type(estimator).__name__
    defaults = {key: value for key, value in template.get_params(deep=False).items() if _is_plain(value)}
    if seeds := _nested(template, "random_state"):
        defaults["random_state"] = next((seed for seed in seeds.values() if seed is not None), 0)
    members = {"template": template, "defaults": defaults, "supervised": supervised}
    # Checkpoints are matched to a method by its source file. This class has none, so it poses as a notebook's.
    about = {"__doc__": f"{name}, through the scikit-learn adapter.", "__module__": "__main__"}
    return type(name, (_ClassifierAdapter if is_classifier(estimator) else _SelectorAdapter,), members | about)


class _Adapter(Method):
    template: ClassVar[BaseEstimator]
    defaults: ClassVar[dict[str, Any]]
    supervised: ClassVar[bool]

    def __init__(self, **parameters: object) -> None:
        if unknown := parameters.keys() - self.defaults.keys():
            raise TypeError(f"{type(self).__name__} has no parameter {min(unknown)!r}.")
        for key, value in (self.defaults | parameters).items():
            setattr(self, key, value)

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(cls.defaults)

    def check_parameters(self) -> None:
        check_constraints(self._configured())

    def _configured(self) -> BaseEstimator:
        parameters = self.get_params(deep=False)
        seeds = dict.fromkeys(_nested(self.template, "random_state"), parameters.pop("random_state", None))
        return clone(self.template).set_params(**parameters, **seeds)

    def _readable(self, X: sparse.csr_array) -> sparse.csr_matrix | np.ndarray:
        """`X` in a form that the estimator takes."""
        if get_tags(self.template).input_tags.sparse:
            return sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)
        if math.prod(X.shape) > MAX_DENSE_CELLS:
            raise InputError(
                f"{type(self).__name__} needs a dense matrix, which is limited to {MAX_DENSE_CELLS:,} cells. "
                "Select columns first, or use an estimator that takes sparse input."
            )
        return X.toarray()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InvalidParameterError as error:
            raise InputError(str(error)) from None
        except ValueError as error:
            raise RefusedError(type(self).__name__, str(error)) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _unfitted, (self.template, self.supervised), vars(self)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"from_sklearn({self._configured()!r})"


class _SelectorAdapter(_Adapter, Selector):
    def select(self, data: TrainingData) -> np.ndarray:
        X = self._readable(data.X)
        with self._explained():
            self.estimator_ = self._configured().fit(X, data.y if self.supervised else None)
            return self.estimator_.get_support(indices=True)


class _ClassifierAdapter(_Adapter, Model):
    def train(self, data: TrainingData) -> None:
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.dummy import DummyClassifier
        from sklearn.model_selection import PredefinedSplit

        estimator = self._configured()
        X = self._inputs(data.X, data.covariates)
        if not X.shape[1]:
            estimator = DummyClassifier()
        elif not hasattr(estimator, "predict_proba") or any(_nested(estimator, "class_weight").values()):
            data.require_cases(CALIBRATION_FOLDS, "Turning scores into risks")
            folds = PredefinedSplit(data.persons.folds(CALIBRATION_FOLDS, seed=0))
            estimator = CalibratedClassifierCV(estimator, cv=folds, ensemble=False)
        with self._explained():
            self.estimator_ = estimator.fit(X, data.y)

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        inputs = self._inputs(X, covariates)
        with self._explained():
            risk = self.estimator_.predict_proba(inputs)[:, 1].astype(np.float64)
        return logit(np.clip(risk, LEAST_RISK, 1 - LEAST_RISK))

    def _inputs(self, X: sparse.csr_array, covariates: np.ndarray) -> sparse.csr_matrix | np.ndarray:
        return self._readable(sparse.hstack([X, sparse.csr_array(covariates)], format="csr"))


def _is_plain(value: object) -> bool:
    """Whether a study file could hold it."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | None)


def _nested(estimator: BaseEstimator, name: str) -> dict[str, Any]:
    """The parameters with this name in the estimator and in those inside it."""
    return {key: value for key, value in estimator.get_params().items() if key.rpartition("__")[2] == name}


def _unfitted(template: BaseEstimator, supervised: bool) -> Method:
    return from_sklearn(template, supervised=supervised)()
