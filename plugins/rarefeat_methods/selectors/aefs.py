"""The autoencoder feature selector."""

from typing import ClassVar

import numpy as np

from ohdsi_rarefeat.plugin.constraints import Constraints
from rarefeat_methods._constraints import COUNT
from rarefeat_methods.selectors._unsupervised import NON_NEGATIVE, Codes, UnsupervisedSelector, n_candidates

MIN_STEPS = 200
MAX_STEPS = 1500
ROWS_PER_STEP = 20


class AutoencoderSelector(UnsupervisedSelector):
    """Keeps the columns with the largest encoder weights in an autoencoder that pays for each column it reads.

    >>> len(AutoencoderSelector(n_features=1).fit([[1, 1], [0, 0], [1, 0]]).groups_)
    1

    Parameters
    ----------
    alpha, beta : the penalties on the norms of the columns' encoder weights, and on all squared weights.
    n_steps : None trains for 200 to 1,500 batches, by the number of rows.
    candidates_per_feature : how many of the commonest columns take part, for each feature. None is all of them.
    """

    needs = ("torch",)
    plain_name = "codes chosen by sparse autoencoder"
    _parameter_constraints: ClassVar[Constraints] = UnsupervisedSelector._parameter_constraints | {
        "alpha": [NON_NEGATIVE],
        "beta": [NON_NEGATIVE],
        "n_steps": [COUNT, None],
        "candidates_per_feature": [COUNT, None],
    }

    def __init__(
        self,
        n_features: int = 100,
        *,
        alpha: float = 0.001,
        beta: float = 0.1,
        n_steps: int | None = None,
        candidates_per_feature: int | None = 8,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(n_features, random_state=random_state)
        self.alpha = alpha
        self.beta = beta
        self.n_steps = n_steps
        self.candidates_per_feature = candidates_per_feature

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        from ohdsi_rarefeat.numerics.sparse_autoencoder import encoder_norms

        columns = codes.commonest[: n_candidates(k, self.candidates_per_feature)]
        self.n_steps_ = self.n_steps or int(np.clip(codes.X.shape[0] // ROWS_PER_STEP, MIN_STEPS, MAX_STEPS))
        rng = np.random.default_rng(self.random_state)
        self.norms_ = norms = encoder_norms(codes.X[:, columns], self.alpha, self.beta, self.n_steps_, rng)
        return columns[np.argsort(-norms, kind="stable")[:k]]
