"""Gradient-boosted trees that tune themselves and return real risks."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ohdsi_rarefeat.core import libraries
from ohdsi_rarefeat.core.devices import uses_gpu
from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.core.matrices import MatrixLike
from ohdsi_rarefeat.core.parallel import run_tasks
from ohdsi_rarefeat.plugin import Model, TrainingData
from ohdsi_rarefeat.plugin.blurring import CellNoise, persons_having
from ohdsi_rarefeat.plugin.constraints import Constraints, Interval, StrOptions
from ohdsi_rarefeat.stats import best_f1_threshold
from rarefeat_methods._constraints import COUNT, N_JOBS, RandomState, at_least
from rarefeat_methods._linear import seeds
from rarefeat_methods.models import _blurred_trees as blurring
from rarefeat_methods.models._boosted_trees import Tree, booster_of, margins, matrix, nodes, pruned_trees, shareable
from rarefeat_methods.models._boosting import Rows, Trainer, Trial, cross_validate, risk_line
from rarefeat_methods.models._documents import common_fields, is_list_of, reading, require, restore_common_fields

MINORITY_TO_SEARCH_FURTHER = 1500  # fewer rows of the rarer class cannot tell close candidates apart
MAX_SHAP_CELLS = 500_000_000
MAX_JSON_INPUTS = 5_000_000
MAX_JSON_TREES = 20_000
MAX_JSON_NODES = 500_000  # a fit with the default settings has at most 1,000 trees of 63 nodes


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
    device : "auto" follows the run's device, which by default is a GPU when there is one; "cpu" never takes a GPU.
    min_cell_count : above 1, no leaf rests on fewer persons, and the model's numbers are blurred so that they give
        away no count under it.
    covariate_caps : for each covariate, None or a value. No split tells apart the values from that one up.
    """

    needs = ("xgboost",)
    plain_name = "boosted trees"
    candidates: ClassVar[tuple[dict[str, Any], ...]] = (
        {"max_depth": 1, "reg_lambda": 3},
        {"max_depth": 3, "reg_lambda": 30, "colsample_bytree": 0.3},
        {"max_depth": 5, "reg_lambda": 30, "colsample_bytree": 0.8},
    )
    further_candidates: ClassVar[tuple[dict[str, Any], ...]] = (
        {"max_depth": 2, "reg_lambda": 10, "colsample_bytree": 0.5},
        {"max_depth": 4, "reg_lambda": 100, "colsample_bytree": 0.5},
    )
    _parameter_constraints: ClassVar[Constraints] = {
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
        "min_cell_count": [COUNT],
        "covariate_caps": ["array-like", None],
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
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        min_cell_count: int = 1,
        covariate_caps: Sequence[float | None] | None = None,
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
        self.min_cell_count = min_cell_count
        self.covariate_caps = covariate_caps

    def train(self, data: TrainingData) -> None:
        data.require_cases(2, "Tuning XGBoost")
        rng = np.random.default_rng(seeds(self.random_state, 1)[0])
        trainer = self._trainer(data, int(rng.integers(2**31)))
        noise = CellNoise(data, self.min_cell_count) if self.min_cell_count > 1 else None
        # A rarer feature could only make leaves that are too small.
        self.columns_ = np.flatnonzero(persons_having(data.X, data.persons.of_row) >= self._leaf_persons)
        design = self._training_design(data)
        rows = Rows.of(design, data.y, data.persons.of_row, data.persons.folds(trainer.n_folds, rng))
        tuning = rows.sample(self.tuning_rows, rng)
        final = rows.sample(self.training_rows, rng)
        if len(np.unique(final.person)) < self._leaf_persons:
            raise NotEstimableError(f"A leaf needs at least {self._leaf_persons} persons. Widen the cohort.")
        best = self._tune(trainer, tuning)
        self.trees_ = self._grow(trainer, final, best, noise)
        self.best_params_ = best.candidate | {"n_rounds": len(self.trees_)}
        self.booster_ = booster_of(self.trees_, design.shape[1])
        # Trees from a small sample of the rows would give a line that does not suit the final ones.
        ready = best.boosters if len(tuning.y) >= len(final.y) else []
        y, scores = rows.out_of_fold(trainer.fit_folds(rows, final, best, ready))
        if noise is None:
            self._calibrate(y, scores, trainer)
        else:
            self._calibrate_blurred(y, scores, rows, noise)

    @property
    def _leaf_persons(self) -> int:
        return max(self.min_leaf_persons, self.min_cell_count) if self.min_cell_count > 1 else self.min_leaf_persons

    def _training_design(self, data: TrainingData) -> sparse.csr_array:
        """The inputs, without the differences that no split may show."""
        X = data.X
        covariates = data.covariates
        if self.covariate_caps is not None:
            covariates = np.minimum(covariates, _checked_caps(self.covariate_caps, covariates.shape[1]))
        if self.min_cell_count > 1:
            X = blurring.capped(X, data.persons.of_row, self.min_cell_count)
            covariates = blurring.coarse(covariates)
        return self._design(X, covariates)

    def _tune(self, trainer: Trainer, rows: Rows) -> Trial:
        searches_further = rows.n_minority >= MINORITY_TO_SEARCH_FURTHER
        candidates = self.candidates + (self.further_candidates if searches_further else ())
        trials = run_tasks(cross_validate, (trainer, rows), candidates, n_jobs=self.n_jobs, label="Tuning XGBoost")
        return min(trials, key=lambda trial: trial.deviance)

    def _grow(self, trainer: Trainer, rows: Rows, best: Trial, noise: CellNoise | None) -> list[Tree]:
        booster = trainer.fit(rows if noise is None else blurring.for_choosing_splits(rows, noise), best)
        trees = pruned_trees(booster, rows.patterns, rows.persons, self._leaf_persons)
        if noise is not None:
            blurring.hide_extremes(trees, rows.patterns)
            blurring.blur_leaves(trees, rows, trainer, best.candidate["reg_lambda"], noise)
        return trees

    def _calibrate(self, y: np.ndarray, scores: np.ndarray, trainer: Trainer) -> None:
        self.slope_, offset = risk_line(y, scores)
        self.threshold_ = best_f1_threshold(y, self.slope_ * scores + offset)
        self.offset_ = offset + self.slope_ * math.log(trainer.case_odds)  # where XGBoost's margins start

    def _calibrate_blurred(self, y: np.ndarray, scores: np.ndarray, rows: Rows, noise: CellNoise) -> None:
        """The out-of-fold `scores` come from exact counts, so none of them may become a number of the model."""
        slope, offset = risk_line(y, scores)
        calibrated = slope * scores + offset
        model_key = noise.person_keys[rows.person] @ (1 + np.diff(rows.patterns.indptr))[rows.pattern]
        for_slope, for_offset = noise.added_cases([model_key + 1, model_key + 2])
        self.slope_ = blurring.blurred_slope(slope, calibrated, scores, for_slope)
        own_scores = self.slope_ * margins(self.booster_, rows.patterns)[rows.pattern]
        self.offset_ = blurring.offset_for(own_scores, rows.y.sum() + for_offset)
        flagged = calibrated >= best_f1_threshold(y, calibrated)
        self.threshold_ = blurring.threshold_for(own_scores + self.offset_, flagged.mean())

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        return self.slope_ * margins(self.booster_, self._design(X, covariates)) + self.offset_

    def shap_values(self, X: MatrixLike, covariates: ArrayLike | None = None) -> np.ndarray:
        """Tree SHAP in log-odds, features first. Each row sums to its log-odds less one constant."""
        X, covariates = self.check_new_rows(X, covariates)
        shape = (X.shape[0], X.shape[1] + covariates.shape[1])
        inputs = self._inputs()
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
        return common_fields(self, "xgboost") | sizes | line | {"trees": trees}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """A model that scores exactly as the one behind `to_json` did."""
        libraries.require(cls.needs, "A saved XGBoost model")
        model = cls()
        with reading("an XGBoost model"):
            model.n_features_in_ = int(document["n_features"])
            model.n_covariates_in_ = int(document["n_covariates"])
            require(0 <= model.n_features_in_ <= model.n_features_in_ + model.n_covariates_in_ <= MAX_JSON_INPUTS)
            model.slope_ = float(document["slope"])
            model.offset_ = float(document["offset"])
            model.threshold_ = float(document["threshold"])
            require(np.isfinite([model.slope_, model.offset_, model.threshold_]).all())
            restore_common_fields(model, document, "xgboost")
            model._restore_trees(document["trees"])
        return model

    def _restore_trees(self, trees: list[Tree]) -> None:
        """Only the features in use become columns, so that a stated width costs no memory."""
        used = sorted(_inputs_in_use(trees))
        require(all(0 <= each < self.n_features_in_ + self.n_covariates_in_ for each in used))
        features = [each for each in used if each < self.n_features_in_]
        n_unused = self.n_features_in_ - len(features)
        columns = {each: at if each < self.n_features_in_ else each - n_unused for at, each in enumerate(used)}
        self.columns_ = np.array(features, dtype=np.intp)
        self.trees_ = [shareable(tree, columns) for tree in trees]
        self.booster_ = booster_of(self.trees_, max(len(features) + self.n_covariates_in_, 1))

    def _inputs(self) -> list[int]:
        """Where each column of the design sits among the features and covariates."""
        return [*self.columns_.tolist(), *range(self.n_features_in_, self.n_features_in_ + self.n_covariates_in_)]

    def _design(self, X: sparse.csr_array, covariates: np.ndarray) -> sparse.csr_array:
        """XGBoost reads an absent entry as missing. That suits an absent code, but a covariate's 0 must be stored."""
        if not len(self.columns_) + covariates.shape[1]:
            covariates = np.zeros((X.shape[0], 1))  # XGBoost refuses a matrix without columns
        features = X if len(self.columns_) == X.shape[1] else X[:, self.columns_]
        if not covariates.shape[1]:
            return features
        stored = sparse.csr_array(np.ones(covariates.shape, dtype=np.float32))
        stored.data[:] = covariates.ravel()
        return sparse.hstack([features, stored], format="csr")

    def _trainer(self, data: TrainingData, seed: int) -> Trainer:
        settings = {
            "learning_rate": self.learning_rate,
            "min_child_weight": 0,  # the usual floor of 1 shuts out rare codes when the outcome is rare too
            "max_bin": 64,
            "device": "cuda" if self.device == "auto" and uses_gpu(self.needs) else "cpu",
            "nthread": 1,  # threads would add up gradients in a varying order
            "seed": seed,
            "seed_per_iteration": True,  # boosters that take turns may share a generator
        }
        case_odds = float(data.y.mean() / (1 - data.y.mean())) ** (1 - self.balance)
        return Trainer(settings, case_odds, min(self.n_folds, len(data.persons.is_case)), self.max_rounds)


def _checked_caps(caps: Sequence[float | None], n_covariates: int) -> np.ndarray:
    if len(caps) != n_covariates or not all(cap is None or isinstance(cap, Real) for cap in caps):
        raise InputError(f"covariate_caps needs a number or None for each of the {n_covariates} covariates.")
    return np.nan_to_num(np.array(caps, dtype=np.float64), nan=np.inf)


def _inputs_in_use(trees: list[Tree]) -> set[int]:
    """The inputs that a document's trees read. It refuses oversized trees before anything is built from them."""
    require(is_list_of(trees, dict) and trees)
    if len(trees) > MAX_JSON_TREES:
        raise InputError(f"A saved XGBoost model may have {MAX_JSON_TREES:,} trees. Fit it with a lower max_rounds.")
    found: list[Tree] = []
    for tree in trees:
        found += nodes(tree, limit=MAX_JSON_NODES)
        if len(found) > MAX_JSON_NODES:
            raise InputError(
                f"A saved XGBoost model may have {MAX_JSON_NODES:,} nodes. Fit it with a lower max_rounds."
            )
    require(all(abs(node["value" if "value" in node else "threshold"]) <= -blurring.LOWEST for node in found))
    inputs = [node["input"] for node in found if "value" not in node]
    require(is_list_of(inputs, int))
    return set(inputs)
