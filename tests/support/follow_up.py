"""Simulated follow-up with known risks: about 40% are censored, more of them old or ill, and 20% die first."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

import ohdsi_rarefeat as rf

HORIZON = 1000
CODES = ["E11.9", "I10", "K21.9", "M54.9", "R05", "R51", "L30.9", "H26.9"]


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
    mean_stay: np.ndarray
    """The mean number of days until each row leaves the database."""


def followed(n, seed, intercept=-2.3):
    rng = np.random.default_rng(seed)
    age = rng.normal(size=n).round(1)
    X = rng.random((n, 8)) < [0.3, 0.2, 0.15, 0.1, 0.1, 0.1, 0.05, 0.05]
    ill = X[:, 0]
    risk = expit(intercept + 0.5 * age + 0.9 * ill + 0.8 * X[:, 1] - 0.6 * X[:, 2])
    had_outcome = rng.random(n) < risk
    died = ~had_outcome & (rng.random(n) < expit(-0.8 + 0.6 * age + 0.4 * ill))
    event_day = np.where(had_outcome | died, rng.integers(1, HORIZON + 1, n), HORIZON)
    mean_stay = 1800 * np.exp(-0.4 * age - 0.6 * ill)
    leaving_day = np.ceil(rng.exponential(mean_stay))
    event = np.where(leaving_day < event_day, 0, had_outcome + 2 * died)
    follow_up = rf.TimeToEvent(np.minimum(event_day, leaving_day), event, HORIZON)
    return Followed(sparse.csr_array(X * 1.0), age, follow_up, risk, had_outcome, mean_stay)


def as_cdm(data, path):
    """A DuckDB file in which these persons enter with asthma from 2010 to 2014, and the outcome is heart failure."""
    ids = np.arange(len(data.age))
    entry = pd.Timestamp("2010-01-01") + pd.to_timedelta(ids * 37 % 1800, "D")
    end = entry + pd.to_timedelta(data.follow_up.time, "D")
    event = data.follow_up.event
    person, column = data.X.nonzero()
    conditions = pd.DataFrame(
        {
            "person_id": np.concatenate([ids, person, ids[event == 1]]),
            "condition_start_date": entry.append([entry[person] - pd.Timedelta(days=30), end[event == 1]]),
            "condition_source_value": ["J45.909"] * len(ids)
            + [CODES[j] for j in column]
            + ["I50.9"] * (event == 1).sum(),
        }
    ).assign(condition_concept_id=0, condition_source_concept_id=0)
    births = entry.year - np.round(70 + 10 * data.age).astype(int)
    tables = {
        "person": {"person_id": ids, "year_of_birth": births, "gender_concept_id": np.where(ids % 2, 8532, 8507)},
        "observation_period": {
            "person_id": ids,
            "observation_period_start_date": entry - pd.Timedelta(days=800),
            "observation_period_end_date": end,
        },
        "condition_occurrence": conditions,
        "death": {"person_id": ids[event == 2], "death_date": end[event == 2]},
    }
    with duckdb.connect(str(path)) as database:
        for name, columns in tables.items():
            database.from_df(pd.DataFrame(columns)).create(name)
    return path
