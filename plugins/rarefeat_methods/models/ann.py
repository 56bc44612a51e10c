"""The neural network of Zhang, Coury and Tang (2024)."""

from numbers import Real
from typing import ClassVar

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.plugin import Model, TrainingData
from ohdsi_rarefeat.plugin.constraints import Constraints, Interval
from rarefeat_methods._constraints import COUNT, SEED, at_least

# An epoch has between these numbers of batches.
MIN_BATCHES = 16
MAX_BATCHES = 256
USUAL_BATCH_SIZE = 128


class NeuralNetwork(Model):
    """Two hidden layers of 64 ReLUs, trained by Adam for as many epochs as cross-validation over persons favours.

    `n_epochs_` is that number and `cv_loss_` the held-out cross-entropy after each epoch. Predicting needs no torch.

    >>> NeuralNetwork().fit([[0], [1]] * 20, [0, 1] * 20).predict([[1], [0]]).tolist()
    [1, 0]
    """

    needs = ("torch",)
    plain_name = "neural network"
    _parameter_constraints: ClassVar[Constraints] = {
        "learning_rate": [Interval(Real, 0, 1, closed="right")],
        "batch_size": [COUNT, None],
        "max_epochs": [COUNT],
        "n_folds": [at_least(2)],
        "random_state": SEED,
    }

    def __init__(
        self,
        learning_rate: float = 0.001,
        batch_size: int | None = None,
        max_epochs: int = 100,
        n_folds: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.n_folds = n_folds
        self.random_state = random_state

    def train(self, data: TrainingData) -> None:
        from ohdsi_rarefeat.numerics.classifier import train_classifier

        data.require_cases(2, "Choosing the network's epochs")
        rng = np.random.default_rng(self.random_state)
        self.columns_ = np.unique(data.X.indices)  # any other column would keep its random starting weights
        self.centre_ = data.covariates.mean(axis=0)
        self.scale_ = np.where(np.ptp(data.covariates, axis=0) > 0, data.covariates.std(axis=0), np.inf)
        trained = train_classifier(
            self._inputs(data.X, data.covariates),
            data.y,
            data.persons.folds(self.n_folds, rng),
            rate=self.learning_rate,
            batch_size=self.batch_size or _suited_batch_size(len(data.y)),
            max_epochs=self.max_epochs,
            rng=rng,
        )
        self.layers_ = trained.layers
        self.n_epochs_ = trained.n_epochs
        self.cv_loss_ = trained.losses
        self.converged_ = self.n_epochs_ < self.max_epochs
        self.notes_ = [] if self.converged_ else ["The held-out loss was still falling at the end. Raise max_epochs."]

    def log_odds(self, X: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
        values = self._inputs(X, covariates).astype(np.float64)
        for weight, bias in self.layers_[:-1]:
            values = np.maximum(values @ weight + bias, 0)
        weight, bias = self.layers_[-1]
        return (values @ weight + bias)[:, 0]

    def _inputs(self, X: sparse.csr_array, covariates: np.ndarray) -> sparse.csr_array:
        standardised = sparse.csr_array((covariates - self.centre_) / self.scale_)
        return sparse.hstack([X[:, self.columns_], standardised], format="csr", dtype=np.float32)


def _suited_batch_size(n_rows: int) -> int:
    """An epoch must be enough steps to judge by, and few enough to stop in time."""
    return max(int(np.clip(USUAL_BATCH_SIZE, n_rows // MAX_BATCHES, n_rows // MIN_BATCHES)), min(n_rows, 32))
