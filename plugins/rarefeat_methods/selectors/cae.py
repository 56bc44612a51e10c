"""The concrete autoencoder, with the depth weights of Ghasemi and Lee (2024)."""

from typing import Any, ClassVar

import numpy as np

from ohdsi_rarefeat.numerics.gram import Gram
from ohdsi_rarefeat.numerics.subset import Candidates, forward
from rarefeat_methods.selectors._unsupervised import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    Codes,
    UnsupervisedSelector,
    require_room,
)

MIN_STEPS, MAX_STEPS = 200, 2000
ROWS_PER_STEP = 16
SETTLED = 0.5


class ConcreteAutoencoder(UnsupervisedSelector):
    """Learns which columns let a 64-64 network rebuild all the others."""

    _parameter_constraints: ClassVar[dict[str, Any]] = UnsupervisedSelector._parameter_constraints | {
        "depth_weighted": ["boolean"],
        "epochs": [COUNT, None],
        "batch_size": [COUNT],
        "start_temperature": [POSITIVE],
        "end_temperature": [POSITIVE],
        "selector_rate": [POSITIVE],
        "decoder_rate": [POSITIVE],
        "duplicate_penalty": [NON_NEGATIVE],
        "plain_adam": ["boolean"],
        "candidates_per_feature": [COUNT, None],
    }

    def __init__(
        self,
        n_features: int = 100,
        *,
        depth_weighted: bool = False,
        epochs: int | None = None,
        batch_size: int = 256,
        start_temperature: float = 3.0,
        end_temperature: float = 0.3,
        selector_rate: float = 0.1,
        decoder_rate: float = 0.01,
        duplicate_penalty: float = 0.1,
        plain_adam: bool = False,
        candidates_per_feature: int | None = 5,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(n_features, random_state=random_state)
        self.depth_weighted = depth_weighted
        self.epochs = epochs
        self.batch_size = batch_size
        self.start_temperature = start_temperature
        self.end_temperature = end_temperature
        self.selector_rate = selector_rate
        self.decoder_rate = decoder_rate
        self.duplicate_penalty = duplicate_penalty
        self.plain_adam = plain_adam
        self.candidates_per_feature = candidates_per_feature

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        columns = codes.candidates(k, self.candidates_per_feature)
        require_room(len(columns), "n_features or candidates_per_feature")
        weights = self.column_weights(codes, self.depth_weighted)
        chances = self._train(codes, weights, columns, min(k, len(columns)))
        self.chances_ = chances
        self.converged_ = bool(chances.max(axis=1).mean() >= SETTLED)
        picked = np.unique(chances.argmax(axis=1))
        self.n_learned_ = len(picked)
        return columns[forward(Candidates.of(Gram(codes.X), columns, weights), k, first=picked)]

    def _train(self, codes: Codes, weights: np.ndarray, columns: np.ndarray, k: int) -> np.ndarray:
        from ohdsi_rarefeat.numerics.concrete import Schedule, train_concrete

        plan = Schedule(
            self._n_steps(codes.X.shape[0]),
            self.batch_size,
            (self.start_temperature, self.end_temperature),
            self.selector_rate,
            self.decoder_rate,
            self.duplicate_penalty,
            self.plain_adam,
        )
        order, rng = codes.commonest, np.random.default_rng(self.random_state)
        return train_concrete(codes.X[:, order], weights[order], np.argsort(order)[columns], k, plan, rng)

    def _n_steps(self, n_rows: int) -> int:
        if self.epochs is None:
            return int(np.clip(n_rows // ROWS_PER_STEP, MIN_STEPS, MAX_STEPS))
        return self.epochs * -(-n_rows // self.batch_size)
