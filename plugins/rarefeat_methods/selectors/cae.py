"""The concrete autoencoder, with the depth weights of Ghasemi and Lee (2024)."""

from numbers import Real
from typing import ClassVar

import numpy as np

from ohdsi_rarefeat.numerics.gram import Gram
from ohdsi_rarefeat.numerics.subset import Candidates, forward
from ohdsi_rarefeat.plugin.constraints import Constraints, Interval
from rarefeat_methods._constraints import COUNT
from rarefeat_methods.selectors._unsupervised import (
    Codes,
    UnsupervisedSelector,
    n_candidates,
    require_room,
)

PAPER_SETTINGS = {
    "epochs": 1000,
    "batch_size": 64,
    "start_temperature": 20,
    "end_temperature": 0.01,
    "selector_rate": 0.001,
    "decoder_rate": 0.001,
    "plain_adam": True,
    "candidates_per_feature": None,
    "outputs_per_feature": None,
}
STEPS_BY_ROWS = {5000: 300, 36_000: 1600, 150_000: 2400, 500_000: 5000}  # linear in between, level beyond
SETTLED = 0.5  # a unit has chosen once it reads one column with this chance
CONVERGED = 0.75  # the share of units that must have chosen
FILLERS_PER_FEATURE = 3
RATE = Interval(Real, 0, 1, closed="right")
TEMPERATURE = Interval(Real, 1e-6, 1e6, closed="both")


class ConcreteAutoencoder(UnsupervisedSelector):
    """Learns which columns let a 64-64 network rebuild all the others.

    `n_learned_` features come from the network. Where units repeat each other or stay undecided, forward selection
    fills their places. `PAPER_SETTINGS` holds the paper's values of the parameters.

    >>> ConcreteAutoencoder(n_features=1).fit([[1, 0, 0], [0, 1, 1], [1, 1, 1], [0, 0, 0]]).groups_
    [array([1])]

    Parameters
    ----------
    depth_weighted : multiply each column's loss by 1 / (1 + depth).
    epochs : None trains for 300 to 5,000 steps, by the number of rows.
    selector_rate, decoder_rate : learning rates. None suits the selector's to the number of steps.
    plain_adam : train with Adam alone, at constant rates and on exact gradients.
    candidates_per_feature, outputs_per_feature : how many of the commonest columns the network may read, and must
        rebuild, for each feature. None is all of them.
    """

    needs = ("torch",)
    plain_name = "codes chosen by concrete autoencoder"
    _parameter_constraints: ClassVar[Constraints] = UnsupervisedSelector._parameter_constraints | {
        "depth_weighted": ["boolean"],
        "epochs": [COUNT, None],
        "batch_size": [COUNT],
        "start_temperature": [TEMPERATURE],
        "end_temperature": [TEMPERATURE],
        "selector_rate": [RATE, None],
        "decoder_rate": [RATE],
        "plain_adam": ["boolean"],
        "candidates_per_feature": [COUNT, None],
        "outputs_per_feature": [COUNT, None],
    }

    def __init__(
        self,
        n_features: int = 100,
        *,
        depth_weighted: bool = False,
        epochs: int | None = None,
        batch_size: int = 128,
        start_temperature: float = 6.0,
        end_temperature: float = 0.5,
        selector_rate: float | None = None,
        decoder_rate: float = 0.03,
        plain_adam: bool = False,
        candidates_per_feature: int | None = 3,
        outputs_per_feature: int | None = 15,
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
        self.plain_adam = plain_adam
        self.candidates_per_feature = candidates_per_feature
        self.outputs_per_feature = outputs_per_feature

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        fillers = codes.candidates(k, FILLERS_PER_FEATURE)
        require_room(len(fillers), "n_features")
        columns = codes.candidates(k, self.candidates_per_feature)
        weights = self.column_weights(codes, self.depth_weighted)
        chances = self._train(codes, weights, columns, min(k, len(columns)))
        settled = chances.max(axis=1) >= SETTLED
        learned = np.unique(columns[chances.argmax(axis=1)[settled]])
        pool = np.concatenate([learned, fillers[~np.isin(fillers, learned)]])
        chosen = pool[forward(Candidates.of(Gram(codes.X), pool, weights), k, first=np.arange(len(learned)))]
        self.n_learned_ = int(np.isin(chosen, learned).sum())
        self.converged_ = bool(settled.mean() >= CONVERGED)
        if self.n_learned_ < len(chosen):
            self.notes_.append(
                f"The network chose {self.n_learned_} features, and forward selection {len(chosen) - self.n_learned_}."
            )
        if not self.converged_:
            self.notes_.append("Many units were still undecided when training ended. Raise epochs.")
        return chosen

    def _train(self, codes: Codes, weights: np.ndarray, columns: np.ndarray, k: int) -> np.ndarray:
        from ohdsi_rarefeat.numerics.concrete import Schedule, train_concrete

        self.n_steps_ = n_steps = self._n_steps(codes.X.shape[0])
        plan = Schedule(
            n_steps,
            self.batch_size,
            (self.start_temperature, self.end_temperature),
            self.selector_rate or min(5 / n_steps**0.5, 0.3),  # a short run needs long strides to decide at all
            self.decoder_rate,
            self.plain_adam,
        )
        rng = np.random.default_rng(self.random_state)
        places = np.argsort(codes.commonest)[columns]
        n_outputs = n_candidates(k, self.outputs_per_feature)
        outputs = codes.commonest[: n_outputs and max(n_outputs, places.max() + 1)]
        return train_concrete(codes.X[:, outputs], weights[outputs], places, k, plan, rng)

    def _n_steps(self, n_rows: int) -> int:
        if self.epochs is None:
            return int(np.interp(n_rows, list(STEPS_BY_ROWS), list(STEPS_BY_ROWS.values())))
        return self.epochs * -(-n_rows // self.batch_size)
