"""Training XGBoost on weighted patterns of rows, and tuning it by cross-validation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from ohdsi_rarefeat.core.matrices import from_pairs, row_blocks
from ohdsi_rarefeat.stats import calibration
from rarefeat_methods.models._boosted_trees import margins, matrix

if TYPE_CHECKING:  # XGBoost is slow to import, so only the functions that call it do
    from xgboost import Booster, DMatrix

ROUNDS_PER_CHECK = 10
PATIENCE = 3  # checks in a row that change the deviance by less than MIN_GAIN of itself. A clear rise ends it at once
MIN_GAIN = 3e-4
TUNING_MINORITY = 750  # held-out rows of the rarer class that are enough to compare settings by
SCORE_LEVELS = 256  # the bins of the histogram that tuning calibrates on
# Calibration takes as many folds as hold this many rows, and this many of the rarer class.
CALIBRATION_ROWS = 50_000
CALIBRATION_MINORITY = 500
SLOPE_RANGE = (0.01, 4.0)  # noise must neither reverse the ranking nor pass for certainty


@dataclass(frozen=True)
class Rows:
    """Training rows. Equal rows share a pattern, which XGBoost sees once, with their weights added up."""

    patterns: sparse.csr_array
    pattern: np.ndarray
    y: np.ndarray
    person: np.ndarray
    fold: np.ndarray

    @classmethod
    def of(cls, design: sparse.csr_array, y: np.ndarray, person: np.ndarray, fold: np.ndarray) -> Self:
        _, first, pattern = np.unique(_row_hashes(design), return_index=True, return_inverse=True)
        order = np.lexsort((y, pattern, person))  # so that a sample ignores the rows' order
        return cls(design[first], pattern[order], y[order], person[order], fold[order])

    @property
    def n_minority(self) -> float:
        return min(self.y.sum(), (1 - self.y).sum())

    @property
    def persons(self) -> sparse.csr_array:
        """Patterns by persons."""
        return from_pairs(self.pattern, self.person, (self.patterns.shape[0], self.person.max() + 1))

    def take(self, rows: np.ndarray) -> Self:
        used, pattern = np.unique(self.pattern[rows], return_inverse=True)
        return type(self)(self.patterns[used], pattern, self.y[rows], self.person[rows], self.fold[rows])

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """At most `size` rows, up to half of them from the minority, whose rows tell the most."""
        minority, majority = sorted((np.flatnonzero(self.y == label) for label in (1, 0)), key=len)
        minority = rng.permutation(minority)[: size // 2]
        return self.take(np.append(minority, rng.permutation(majority)[: size - len(minority)]))

    def out_of_fold(self, boosters: list[Booster]) -> tuple[np.ndarray, np.ndarray]:
        """The outcomes and margins of the first folds, each from the booster that did not see it."""
        parts = [self.take(self.fold == fold) for fold in range(len(boosters))]
        scores = [margins(booster, part.patterns)[part.pattern] for booster, part in zip(boosters, parts, strict=True)]
        return np.concatenate([part.y for part in parts]), np.concatenate(scores)


@dataclass(frozen=True)
class Trial:
    candidate: dict[str, Any]
    deviance: float
    n_rounds: int
    boosters: list[Booster]
    """For the first folds."""
    n_minority: float
    """The rarer class's rows in a training fold."""


@dataclass(frozen=True)
class Trainer:
    settings: dict[str, Any]
    case_odds: float
    """The cases' total weight over that of the controls."""
    n_folds: int
    max_rounds: int

    def class_weights(self, rows: Rows) -> np.ndarray:
        """What `start` makes a case and a control weigh."""
        totals = len(rows.y) / (1 + self.case_odds) * np.array([self.case_odds, 1])
        return totals / np.maximum([rows.y.sum(), (1 - rows.y).sum()], 1)

    def start(self, rows: Rows, candidate: dict[str, Any], *cached: DMatrix) -> tuple[Booster, DMatrix]:
        """A booster without trees, and the matrix to train it on."""
        import xgboost

        scale = len(rows.y) / (1 + self.case_odds)  # the mean weight is 1, which the penalties assume
        cases = np.bincount(rows.pattern, rows.y) * scale * self.case_odds / max(rows.y.sum(), 1)
        controls = np.bincount(rows.pattern, 1 - rows.y) * scale / max((1 - rows.y).sum(), 1)
        weighted = matrix(rows.patterns, label=cases / (cases + controls), weight=cases + controls)
        start = {"objective": "binary:logistic", "base_score": self.case_odds / (1 + self.case_odds)}
        return xgboost.Booster(start | self.settings | candidate, [weighted, *cached]), weighted

    def fit(self, rows: Rows, trial: Trial) -> Booster:
        """A booster with a trial's settings, and more rounds if it has more rows to support them."""
        growth = np.clip(rows.n_minority / trial.n_minority, 1, 4) ** 0.5
        n_rounds = min(math.ceil(trial.n_rounds * growth), self.max_rounds)
        booster, weighted = self.start(rows, trial.candidate)
        for round_ in range(n_rounds):
            booster.update(weighted, round_)
        return _trees_only(booster, n_rounds)

    def fit_folds(self, rows: Rows, sample: Rows, trial: Trial, ready: list[Booster]) -> list[Booster]:
        """Boosters from `sample` less one fold each, for as many folds as calibrating on `rows` needs.

        `ready` are those of the first folds.
        """
        share = max(CALIBRATION_ROWS / len(rows.y), CALIBRATION_MINORITY / rows.n_minority)
        folds = range(len(ready), self.folds_for(share))
        return ready + [self.fit(sample.take(sample.fold != fold), trial) for fold in folds]

    def folds_for(self, share: float) -> int:
        """How many folds hold this share of the rows."""
        return math.ceil(self.n_folds * min(share, 1))


class _Fold:
    """A booster that grows without one fold's rows, and scores them."""

    def __init__(self, trainer: Trainer, rows: Rows, fold: int, candidate: dict[str, Any]) -> None:
        self.held_out = rows.take(rows.fold == fold)
        self._test = matrix(self.held_out.patterns)
        self.booster, self._training = trainer.start(rows.take(rows.fold != fold), candidate, self._test)

    def scores_after(self, rounds: range) -> np.ndarray:
        """Add these rounds' trees, and return the margins of the held-out rows."""
        for round_ in rounds:
            self.booster.update(self._training, round_)
        if not len(self.held_out.y):
            return np.empty(0)
        return self.booster.predict(self._test, output_margin=True)[self.held_out.pattern].astype(np.float64)


def cross_validate(shared: tuple[Trainer, Rows], candidate: dict[str, Any]) -> Trial:
    """Grow the folds' boosters in step, until their out-of-fold deviance stops falling."""
    trainer, rows = shared
    n_folds = trainer.folds_for(TUNING_MINORITY / max(rows.n_minority, 1))
    folds = [_Fold(trainer, rows, fold, candidate) for fold in range(n_folds)]
    y = np.concatenate([fold.held_out.y for fold in folds])
    lowest = math.inf
    best_rounds = 0
    done = 0
    while done < min(trainer.max_rounds, best_rounds + PATIENCE * ROUNDS_PER_CHECK):
        rounds = range(done, min(done + ROUNDS_PER_CHECK, trainer.max_rounds))
        done = rounds.stop
        deviance = _calibrated_deviance(y, np.concatenate([fold.scores_after(rounds) for fold in folds]))
        least_change = MIN_GAIN * max(deviance, 0.1)
        if deviance > lowest + least_change:
            break
        if deviance < lowest - least_change:
            lowest = deviance
            best_rounds = done
    boosters = [_trees_only(fold.booster, best_rounds) for fold in folds]
    return Trial(candidate, lowest, best_rounds, boosters, rows.n_minority * (1 - 1 / trainer.n_folds))


def risk_line(y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Platt's slope and offset. Subtracting the log of the class weight would do only for trees that fit exactly."""
    slope = float(np.clip(np.nan_to_num(calibration(y, scores, weights=weights).slope.value, nan=1.0), *SLOPE_RANGE))
    return slope, calibration(y, slope * scores, weights=weights).intercept.value


def _calibrated_deviance(y: np.ndarray, scores: np.ndarray) -> float:
    """The line is fitted to a histogram of the scores, which is quicker and nearly as good."""
    step = np.ptp(scores) / SCORE_LEVELS or 1
    levels = np.round((scores - scores.min()) / step)
    sizes = np.bincount((2 * levels + y).astype(np.intp))
    cells = np.flatnonzero(sizes)
    level, outcome = np.divmod(cells, 2)
    slope, offset = risk_line(outcome, scores.min() + level * step, sizes[cells])
    return float(-2 * log_expit((2 * y - 1) * (slope * scores + offset)).mean())


def _row_hashes(X: sparse.csr_array) -> np.ndarray:
    """64 bits for each row: the sum of its entries, each scrambled by the SplitMix64 finaliser."""
    hashes = []
    for block in row_blocks(X):
        keys = (block.indices.astype(np.uint64) + 1) << 32 | block.data.view(np.uint32)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            keys = (keys ^ keys >> shift) * np.uint64(factor)
        hashes.append(np.diff(np.append(np.uint64(0), np.cumsum(keys))[block.indptr]))
    return np.concatenate(hashes)


def _trees_only(booster: Booster, n_rounds: int) -> Booster:
    """A copy that predicts on the CPU and holds on to no training rows."""
    trees = booster[:n_rounds]
    trees.set_param({"device": "cpu", "nthread": 1})
    return trees
