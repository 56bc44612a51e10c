"""A selector plugin for ohdsi-rarefeat."""

import numpy as np

from ohdsi_rarefeat.plugin import Register, Selector, TrainingData, hookimpl


class ExampleSelector(Selector):
    """The codes whose carriers have the most surprising number of cases."""

    def __init__(self, n_features: int = 20, shrinkage: float = 10.0) -> None:
        self.n_features = n_features
        self.shrinkage = shrinkage

    def select(self, data: TrainingData) -> list[list[int]]:
        carriers = data.binary.sum(axis=0)
        excess_cases = data.binary.T @ (data.y - data.y.mean())
        score = excess_cases / np.sqrt(np.maximum(carriers + self.shrinkage, 1))
        best = np.argsort(-np.abs(score), kind="stable")[: self.n_features]
        best = best[score[best] != 0]
        self.group_directions_ = np.sign(score[best])
        return [[column] for column in best]  # a group may also hold many columns


@hookimpl
def register_selectors(register: Register) -> None:
    register("example_selector", ExampleSelector)
