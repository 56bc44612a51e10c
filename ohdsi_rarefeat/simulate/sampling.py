"""Drawing many codes at once."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator


class Lists:
    """Weighted lists of integers, laid end to end so that one call draws from a different list for each row."""

    def __init__(self, lists: Sequence[Sequence[int]], weights: np.ndarray) -> None:
        """`weights` has one positive entry for each item of each list, in order."""
        self.lengths = np.array([len(items) for items in lists])
        self.items = np.array([item for items in lists for item in items])
        self._firsts = np.cumsum(self.lengths) - self.lengths
        shares = weights / np.repeat(np.add.reduceat(weights, self._firsts), self.lengths)
        self._keep, self._alias = _alias_tables(shares * np.repeat(self.lengths, self.lengths), self.lengths)

    def draw(self, rng: Generator, which: np.ndarray) -> np.ndarray:
        position = rng.random(len(which)) * self.lengths[which]
        whole = position.astype(np.intp)
        slot = self._firsts[which] + whole
        return self.items[np.where(position - whole < self._keep[slot], slot, self._alias[slot])]

    def draw_first(self, rng: Generator, count: int) -> np.ndarray:
        return self.draw(rng, np.zeros(count, np.intp))


def _alias_tables(loads: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walker's alias method: each slot keeps part of its own item and is filled up by one other of its list."""
    keep = loads.tolist()
    alias = list(range(len(loads)))
    first = 0
    for length in lengths.tolist():
        light = [slot for slot in range(first, first + length) if keep[slot] < 1]
        heavy = [slot for slot in range(first, first + length) if keep[slot] >= 1]
        while light and heavy:
            slot = light.pop()
            donor = heavy[-1]
            alias[slot] = donor
            keep[donor] -= 1 - keep[slot]
            if keep[donor] < 1:
                light.append(heavy.pop())
        first += length
    return np.array(keep), np.array(alias)


def chance(rng: Generator, probability: float | np.ndarray, among: np.ndarray) -> np.ndarray:
    """Keep each element of `among` with the given probability."""
    return among[rng.random(len(among)) < probability]


def at_most_one(rng: Generator, shares: dict[str, float], count: int) -> dict[str, np.ndarray]:
    """By name, a mask over `count` elements that holds about its share of them. No two masks overlap."""
    drawn = rng.choice(len(shares) + 1, count, p=[*shares.values(), 1 - sum(shares.values())])
    return {name: drawn == number for number, name in enumerate(shares)}


def some_of_each(rng: Generator, owners: np.ndarray, mean: float | np.ndarray, *, least: int = 0) -> np.ndarray:
    """Repeat each owner a random number of times: `least` and a Poisson count, `mean` in all."""
    return np.repeat(owners, least + rng.poisson(np.maximum(mean - least, 0), len(owners)))


def between(rng: Generator, first: np.ndarray | int, last: np.ndarray | int, count: int | None = None) -> np.ndarray:
    """Uniform days from `first` to `last`, both included; `first` where that span is empty."""
    return rng.integers(first, np.maximum(first, last), count, endpoint=True)
