"""Simulated follow-up with known risks: about 40% are censored, more of them old or ill, and 20% die first."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

import ohdsi_rarefeat as rf

HORIZON = 1000


@dataclass(frozen=True)
class Followed:
    X: sparse.csr_array
    """The first column is the illness."""
    age: np.ndarray
    follow_up: rf.TimeToEvent
    risk: np.ndarray
    """Each row's true risk of the outcome by the horizon."""
    had_outcome: np.ndarray
    """What would have been seen without censoring."""


def followed(n, seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(size=n)
    X = rng.random((n, 8)) < [0.3, 0.2, 0.15, 0.1, 0.1, 0.1, 0.05, 0.05]
    ill = X[:, 0]
    risk = expit(-2.3 + 0.5 * age + 0.9 * ill + 0.8 * X[:, 1] - 0.6 * X[:, 2])
    had_outcome = rng.random(n) < risk
    died = ~had_outcome & (rng.random(n) < expit(-0.9 + 0.6 * age + 0.4 * ill))
    event_day = np.where(had_outcome | died, rng.integers(1, HORIZON + 1, n), HORIZON)
    leaving_day = np.ceil(rng.exponential(1500 * np.exp(-0.4 * age - 0.6 * ill)))
    event = np.where(leaving_day < event_day, 0, had_outcome + 2 * died)
    follow_up = rf.TimeToEvent(np.minimum(event_day, leaving_day), event, HORIZON)
    return Followed(sparse.csr_array(X * 1.0), age, follow_up, risk, had_outcome)
