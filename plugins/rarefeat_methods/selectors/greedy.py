"""Forward selection with swaps on the Gram matrix."""

from typing import ClassVar

import numpy as np

from ohdsi_rarefeat.numerics.gram import Gram
from ohdsi_rarefeat.numerics.subset import Candidates, forward, swap
from ohdsi_rarefeat.plugin.constraints import Constraints
from rarefeat_methods._constraints import COUNT
from rarefeat_methods.selectors._unsupervised import Codes, UnsupervisedSelector, require_room

MAX_SWAPS = 100


class Greedy(UnsupervisedSelector):
    """Keeps the columns from which least squares explains the most variance of all columns.

    Here column 1 repeats column 0, so the rarer column 2 is worth more:

    >>> Greedy(n_features=2).fit([[1, 1, 0], [1, 1, 0], [0, 0, 1], [0, 0, 0]]).groups_
    [array([0]), array([2])]
    """

    plain_name = "codes chosen by greedy search"
    _parameter_constraints: ClassVar[Constraints] = UnsupervisedSelector._parameter_constraints | {
        "depth_weighted": ["boolean"],
        "candidates_per_feature": [COUNT, None],
    }

    def __init__(
        self,
        n_features: int = 100,
        *,
        depth_weighted: bool = True,
        candidates_per_feature: int | None = 8,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(n_features, random_state=random_state)
        self.depth_weighted = depth_weighted
        self.candidates_per_feature = candidates_per_feature

    def choose(self, codes: Codes, k: int) -> np.ndarray:
        columns = codes.candidates(k, self.candidates_per_feature)
        require_room(len(columns), "n_features or candidates_per_feature")
        candidates = Candidates.of(Gram(codes.X), columns, self.column_weights(codes, self.depth_weighted))
        return columns[swap(candidates, forward(candidates, k), MAX_SWAPS)]
