"""The search for a few groups whose presence, beside the covariates, reproduces a larger model's log-odds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.numerics.logistic import Basis
from ohdsi_rarefeat.numerics.unions import Family, Limits, Target, improve

MAX_INCLUDED = 8
MAX_EXCLUDED = 3
LINE_COST = 0.002  # times the root of all the squares that there are to explain
MIN_LINE_COST = 0.01
N_FURTHER_ROUNDS = 1
N_SPARE = 6  # a round takes on this many groups too many, then drops the weakest
DROPS_BETWEEN_POLISHES = 2
MIN_CURVATURE = 0.25  # as a share of the outcome's variance
# A node with this share of its vocabulary's codes, and this many, is too wide to be a family.
WIDE_SHARE = 0.75
WIDE_CODES = 100


def imitation_weights(log_odds: np.ndarray) -> np.ndarray:
    """The root of each row's usual weight, which would neglect the order among the many low risks."""
    return np.sqrt(expit(log_odds) * expit(-log_odds) + 1e-12)


@dataclass(frozen=True)
class Prices:
    """What a score pays for its length."""

    line: float = 1
    """As a multiple of the usual price."""
    group: float = 3
    """What a group costs beyond its lines, in lines."""

    def towards(self, other: "Prices", share: float) -> "Prices":
        """The prices that lie this share of the way to the others."""
        return Prices(self.line + share * (other.line - self.line), self.group + share * (other.group - self.group))


@dataclass(frozen=True, eq=False)
class Lesson:
    """Rows with the log-odds to imitate, weighted so that a gain in squares is about one in their deviance."""

    X: sparse.csc_array
    covariates: np.ndarray
    log_odds: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(X: sparse.sparray, covariates: np.ndarray, log_odds: np.ndarray, outcome_variance: float) -> "Lesson":
        weights = imitation_weights(log_odds)
        # A model that separates the classes has no curvature left, which would make every group look worthless.
        total = len(log_odds) * max(np.mean(weights**2), MIN_CURVATURE * outcome_variance)
        return Lesson(sparse.csc_array(X), covariates, log_odds, weights * (total / weights.sum()))


@dataclass(frozen=True, eq=False)
class Space:
    """Vectors over the lesson's rows, scaled by the roots of their weights, less what the covariates explain."""

    root: np.ndarray
    fixed: np.ndarray
    """Rows by orthonormal directions that span the constant and the covariates."""

    @staticmethod
    def of(lesson: Lesson) -> "Space":
        root = np.sqrt(lesson.weights)
        return Space(root, np.linalg.qr((Basis(lesson.covariates).directions * root).T)[0])

    def vector(self, values: np.ndarray) -> np.ndarray:
        scaled = self.root * values
        return scaled - self.fixed @ (scaled @ self.fixed)


@dataclass(frozen=True, eq=False)
class Group:
    """A union of some parts of one family, less some others."""

    family: int
    chosen: np.ndarray
    """For each part of the family, whether it is included, then whether it is excluded."""
    cost: float
    rows: np.ndarray
    """The lesson's rows in which it is present."""
    space: Space

    @cached_property
    def column(self) -> np.ndarray:
        """Its presence as a vector of `space`."""
        column = -(self._explained @ self.space.fixed.T)
        column[self.rows] += self.space.root[self.rows]
        return column

    def effect(self, residual: np.ndarray) -> float:
        root = self.space.root[self.rows]
        return float(root @ residual[self.rows]) / self._squares

    def worth(self, residual: np.ndarray) -> float:
        """The squares that it explains of a residual, less its cost."""
        return self.effect(residual) ** 2 * self._squares - self.cost

    @cached_property
    def _explained(self) -> np.ndarray:
        return self.space.root[self.rows] @ self.space.fixed.take(self.rows, axis=0)

    @cached_property
    def _squares(self) -> float:
        root = self.space.root[self.rows]
        return max(float(root @ root - self._explained @ self._explained), 1e-6)


class GroupSearch:
    """Weighted least squares on groups that are added, rebuilt and dropped in rounds.

    Parameters
    ----------
    lesson : Lesson
    parts : csc_array of shape (n_columns, n_parts)
        The sets of columns that a group may include or exclude.
    lengths : ndarray of shape (n_parts,)
        How many lines each part takes to read.
    families : list of ndarray
        The parts that may stand in one group.
    prices : Prices
    """

    def __init__(
        self,
        lesson: Lesson,
        parts: sparse.csc_array,
        lengths: np.ndarray,
        families: list[np.ndarray],
        prices: Prices,
    ) -> None:
        self._parts_of_family = families
        lengths = np.minimum(lengths, MAX_INCLUDED)  # a longer cluster reads as one idea, and fills its group
        self._families = [Family.of(lesson.X, parts[:, each], lengths[each]) for each in families]
        self._weights = lesson.weights
        self._space = Space.of(lesson)
        self._target = self._space.vector(lesson.log_odds)
        line_cost = max(MIN_LINE_COST, prices.line * LINE_COST * float(np.linalg.norm(self._target)))
        self._limits = Limits(MAX_INCLUDED, MAX_EXCLUDED, line_cost)
        self._group_price = prices.group
        self._groups: list[Group] = []

    def run(self, max_groups: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The included and the excluded parts of each group."""
        # Long lists of codes tend to fit best. But grown first, they can hide a node or a cluster that says it better.
        self._groups = min(self._start(0, max_groups), self._start(max_groups // 2, max_groups), key=self._loss)
        for _ in range(N_FURTHER_ROUNDS):
            self._improve(max_groups)
        self._polish()
        self._drop_groups(max_groups)
        return [self._parts(group) for group in self._groups]

    def _start(self, n_plain: int, max_groups: int) -> list[Group]:
        """The groups after one round that sets out from `n_plain` groups of a single part each."""
        self._groups = []
        self._add_groups(n_plain, self._limits._replace(included=1, excluded=0))
        self._polish()
        self._improve(max_groups)
        return self._groups

    def _improve(self, max_groups: int) -> None:
        self._add_groups(max_groups + N_SPARE, self._limits)
        self._polish()
        self._drop_groups(max_groups)

    def _loss(self, groups: list[Group]) -> float:
        residual = self._fit(groups)[2]
        return float(residual @ residual) + sum(group.cost for group in groups)

    def _parts(self, group: Group) -> tuple[np.ndarray, np.ndarray]:
        parts = self._parts_of_family[group.family]
        return parts[group.chosen[::2]], parts[group.chosen[1::2]]

    def _add_groups(self, n_groups: int, limits: Limits) -> None:
        """Add the best new group of any family and sign, again and again.

        A family's gain seldom rises when another's group is added, so only those that led before are searched anew.
        """
        starts = [(family, sign) for family in range(len(self._families)) for sign in (1, -1)]
        gains = np.full(len(starts), np.inf)
        while starts and len(self._groups) < n_groups:
            residual = self._fit(self._groups)[2]
            targets = {sign: self._aim(sign * residual) for sign in (1, -1)}
            grown: dict[int, Group] = {}
            while (best := int(gains.argmax())) not in grown:
                family, sign = starts[best]
                grown[best] = self._grow(family, targets[sign], limits)
                gains[best] = grown[best].worth(residual)
            if gains[best] <= 0:
                return
            self._groups.append(grown[best])

    def _polish(self) -> None:
        """Rebuild each group for what the others leave, once from where it stands and once from nothing."""
        effects, _, residual = self._fit(self._groups)
        for at, (group, effect) in enumerate(zip(self._groups, effects, strict=True)):
            residual += effect * group.column
            target = self._aim(np.copysign(1, effect) * residual)
            regrown = [self._grow(group.family, target, self._limits, start) for start in (group.chosen, None)]
            rivals = [group, *regrown]
            best = rivals[np.argmax([rival.worth(residual) for rival in rivals])]
            residual -= best.effect(residual) * best.column
            self._groups[at] = best

    def _drop_groups(self, max_groups: int) -> None:
        """Drop the group that is missed least, until few enough remain and each pays for its lines."""
        n_dropped = 0
        while self._groups:
            worth = self._fit(self._groups)[1] - [group.cost for group in self._groups]
            if len(worth) <= max_groups and worth.min() > 0:
                return
            del self._groups[worth.argmin()]
            n_dropped += 1
            if n_dropped % DROPS_BETWEEN_POLISHES == 0:
                self._polish()

    def _fit(self, groups: list[Group]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The groups' joint effects, the squares that would be lost without each, and the residual."""
        columns = np.array([group.column for group in groups]).reshape(-1, len(self._target))
        inverse = np.linalg.inv(columns @ columns.T + 1e-6 * np.eye(len(columns)))
        effects = inverse @ (columns @ self._target)
        return effects, effects**2 / inverse.diagonal(), self._target - effects @ columns

    def _aim(self, residual: np.ndarray) -> Target:
        return Target(self._weights, float(self._weights.sum()), self._space.root * residual)

    def _grow(self, at: int, target: Target, limits: Limits, start: np.ndarray | None = None) -> Group:
        family = self._families[at]
        chosen = np.zeros(2 * len(family.lengths), dtype=bool) if start is None else start.copy()
        rows = improve(family, target, limits, chosen)
        n_lines = int(chosen @ np.repeat(family.lengths, 2))
        return Group(at, chosen, limits.line_cost * (self._group_price + n_lines), rows, self._space)
