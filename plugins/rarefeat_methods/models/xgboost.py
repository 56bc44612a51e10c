"""Gradient-boosted trees that tune themselves and return real risks."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.matrices import from_pairs
from ohdsi_rarefeat.core.parallel import run_tasks
from ohdsi_rarefeat.plugin import Model, TrainingData
from ohdsi_rarefeat.plugin.constraints import Interval, StrOptions
from ohdsi_rarefeat.stats import best_f1_threshold
from rarefeat_methods._constraints import COUNT, N_JOBS, at_least
from rarefeat_methods._linear import seeds
from rarefeat_methods.models._boosted_trees import booster_of, margins, matrix, pruned_trees, shareable
from rarefeat_methods.models._boosting import Rows, Trainer, cross_validate, has_gpu, risk_line

ROWS_TO_SEARCH_FURTHER = 10_000  # fewer cannot tell close candidates apart
MAX_SHAP_CELLS = 500_000_000
MAX_JSON_INPUTS = 5_000_000  # a file states its own width, which sets the memory that reading it takes
JSON_FORMAT = {"model": "xgboost", "format_version": 1}


class XGBoost(Model):
    """XGBoost with its depth, penalty and number of rounds chosen by cross-validation over persons.

    The out-of-fold predictions also give the line from the trees' sum to real log-odds, and `threshold_`: the
    log-odds at or above which flagging a row maximises F1. `best_params_` holds the chosen settings.

    Parameters
    ----------
    balance : how far the rarer class is upsampled, by weights and in training folds only: 0 not at all, 1 to parity.
    learning_rate, max_rounds : each tree's shrinkage, and the most trees.
    n_folds : folds of persons, stratified by outcome.
    tuning_rows, training_rows : the most rows to tune on and to grow the final trees on. The commoner class is
        thinned first.
    min_leaf_persons : no leaf rests on fewer distinct training persons.
    device : "auto" trains on a GPU when there is one; "cpu" never does.
    """

    candidates: ClassVar[tuple[dict[str, Any], ...]] = (
        {"max_depth": 1, "reg_lambda": 3},
        {"max_depth": 3, "reg_lambda": 30, "colsample_bytree": 0.3},
        {"max_depth": 5, "reg_lambda": 30, "colsample_bytree": 0.8},
    )
    further_candidates: ClassVar[tuple[dict[str, Any], ...]] = (
        {"max_depth": 2, "reg_lambda": 10, "colsample_bytree": 0.5},
        {"max_depth": 4, "reg_lambda": 100, "colsample_bytree": 0.5},
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "balance": [Interval(Real, 0, 1, closed="both")],
        "learning_rate": [Interval(Real, 0, 1, closed="right")],
        "max_rounds": [COUNT],
        "n_folds": [at_least(2)],
        "tuning_rows": [at_least(100)],
        "training_rows": [at_least(100)],
        "min_leaf_persons": [at_least(0)],
        "device": [StrOptions({"auto", "cpu"})],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        balance: float = 0.5,
        learning_rate: float = 0.25,
        max_rounds: int = 1000,
        n_folds: int = 5,
        tuning_rows: int = 20_000,
        training_rows: int = 100_000,
        min_leaf_persons: int = 5,
        device: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.balance = balance
        self.learning_rate = learning_rate
        self.max_rounds = max_rounds
        self.n_folds = n_folds
        self.tuning_rows = tuning_rows
        self.training_rows = training_rows
        self.min_leaf_persons = min_leaf_persons
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    def train(self, data: TrainingData) -> None:
        data.require_cases(2, "Tuning XGBoost")
        rng = np.random.default_rng(seeds(self.random_state, 1)[0])
        trainer = self._trainer(data, int(rng.integers(2**31)))
        self.columns_ = _common_columns(data, self.min_leaf_persons)
        design = self._design(data.X, data.covariates)
        rows = Rows.of(design, data.y, data.persons.of_row, data.persons.folds(trainer.n_folds, rng))
        tuning, final = rows.sample(self.tuning_rows, rng), rows.sample(self.training_rows, rng)
        if len(np.unique(final.person)) < self.min_leaf_persons:
            raise NotEstimableError(f"A leaf needs at least {self.min_leaf_persons} persons. Widen the cohort.")
        candidates = self.candidates + (self.further_candidates if len(tuning.y) >= ROWS_TO_SEARCH_FURTHER else ())
        trials = run_tasks(cross_validate, (trainer, tuning), candidates, n_jobs=self.n_jobs, label="Tuning XGBoost")
        best = min(trials, key=lambda trial: trial.deviance)
        booster = trainer.fit(final, best)
        self.best_params_ = best.candidate | {"n_rounds": booster.num_boosted_rounds()}
        self.trees_ = pruned_trees(booster, final.patterns, final.persons, self.min_leaf_persons)
        self.booster_ = booster_of(self.trees_, design.shape[1])
        # Trees from a small sample of the rows would give a line that does not suit the final ones.
        by_fold = best.boosters if len(tuning.y) >= len(final.y) else trainer.fit_folds(rows, final, best)
        y, scores = rows.out_of_fold(by_fold)
        self.slope_, offset = risk_line(y, scores)
        self.threshold_ = best_f1_threshold(y, self.slope_ * scores + offset)
        self.offset_ = offset + self.slope_ * math.log(trainer.case_odds)  # where XGBoost's margins start

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        return self.slope_ * margins(self.booster_, self._design(X, covariates)) + self.offset_

    def shap_values(self, X: Any, covariates: Any = None) -> np.ndarray:
        """Tree SHAP in log-odds, features first. Each row sums to its log-odds less one constant."""
        X, covariates = self.check_new_rows(X, covariates)
        shape, inputs = (X.shape[0], X.shape[1] + covariates.shape[1]), self._inputs()
        if "cover" not in self.trees_[0]:
            raise InputError("SHAP values need the nodes' weights, which JSON leaves out. Use the fitted model itself.")
        if math.prod(shape) > MAX_SHAP_CELLS:
            raise InputError(f"SHAP values are dense, and limited to {MAX_SHAP_CELLS:,} cells. Pass fewer rows.")
        shares = self.booster_.predict(matrix(self._design(X, covariates)), pred_contribs=True)
        values = np.zeros(shape, dtype=np.float32)
        values[:, inputs] = self.slope_ * shares[:, : len(inputs)]
        return values

    def to_json(self) -> dict[str, Any]:
        """The fitted model, free of counts and weights of persons. Inputs are numbered: features, then covariates."""
        check_is_fitted(self)
        sizes = {"n_features": self.n_features_in_, "n_covariates": self.n_covariates_in_}
        line = {"slope": self.slope_, "offset": self.offset_, "threshold": self.threshold_}
        inputs = self._inputs()
        trees = [shareable(tree, inputs) for tree in self.trees_]
        return JSON_FORMAT | sizes | line | {"classes": self.classes_.tolist(), "trees": trees}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """A model that scores exactly as the one behind `to_json` did."""
        model = cls()
        try:
            model._restore(document)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise InputError(
                f"This is not an XGBoost model in format version {JSON_FORMAT['format_version']}, or it is damaged. "
                "Save it again with `to_json()`."
            ) from None
        return model

    def _restore(self, document: dict[str, Any]) -> None:
        sizes = [int(document[key]) for key in ("n_features", "n_covariates")]
        line = [float(document[key]) for key in ("slope", "offset", "threshold")]
        is_sound = 0 <= min(sizes) <= sum(sizes) <= MAX_JSON_INPUTS and np.isfinite(line).all() and document["trees"]
        if not is_sound or any(document[key] != value for key, value in JSON_FORMAT.items()):
            raise ValueError
        (self.n_features_in_, self.n_covariates_in_), (self.slope_, self.offset_, self.threshold_) = sizes, line
        self.classes_, self.columns_ = np.reshape(document["classes"], 2), np.arange(self.n_features_in_)
        inputs = {n: n for n in self._inputs()}
        self.trees_ = [shareable(tree, inputs) for tree in document["trees"]]
        self.booster_ = booster_of(self.trees_, max(len(inputs), 1))

    def _inputs(self) -> list[int]:
        """Where each column of the design sits among the features and covariates."""
        return [*self.columns_.tolist(), *range(self.n_features_in_, self.n_features_in_ + self.n_covariates_in_)]

    def _design(self, X: sparse.csr_array, covariates: np.ndarray) -> sparse.csr_array:
        """XGBoost reads an absent entry as missing. That suits an absent code, but a covariate's 0 must be stored."""
        if not len(self.columns_) + covariates.shape[1]:
            covariates = np.zeros((X.shape[0], 1))  # XGBoost refuses a matrix without columns
        stored = sparse.csr_array(np.ones(covariates.shape, dtype=np.float32))
        stored.data[:] = covariates.ravel()
        return sparse.hstack([X[:, self.columns_], stored], format="csr")

    def _trainer(self, data: TrainingData, seed: int) -> Trainer:
        settings = {
            "learning_rate": self.learning_rate,
            "min_child_weight": 0,  # the usual floor of 1 shuts out rare codes when the outcome is rare too
            "max_bin": 64,
            "device": "cuda" if self.device == "auto" and has_gpu() else "cpu",
            "nthread": 1,  # threads would add up gradients in a varying order
            "seed": seed,
            "seed_per_iteration": True,  # boosters that take turns may share a generator
        }
        case_odds = float(data.y.mean() / (1 - data.y.mean())) ** (1 - self.balance)
        return Trainer(settings, case_odds, min(self.n_folds, len(data.persons.is_case)), self.max_rounds)


def _common_columns(data: TrainingData, min_persons: int) -> np.ndarray:
    """The others could only make leaves that are too small."""
    rows, columns = data.X.tocoo().coords
    by_person = from_pairs(data.persons.of_row[rows], columns, (len(data.persons.is_case), data.X.shape[1]))
    return np.flatnonzero(np.bincount(by_person.indices, minlength=data.X.shape[1]) >= min_persons)
