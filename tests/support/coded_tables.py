"""Persons and their codes as plain tables, with a planted signal."""

import numpy as np
import pandas as pd
from scipy.special import expit

import ohdsi_rarefeat as rf

HEART_FAILURE = ["I50.1", "I50.20", "I50.30", "I50.9"]
OTHER_CODES = ["E11.9", "E78.5", "I10", "J45.909", "K21.9", "M54.9", "N18.3", "F32.9", "Z00.00", "R05"]


def coded_tables(n_persons, seed, prefix="P"):
    """The codes, the outcomes and the covariates. Any heart failure, and each year of age, raises the risk."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"{prefix}-{number:05d}" for number in range(n_persons)], name="id")
    has = rng.random((n_persons, 14)) < [0.04] * 4 + [0.15] * 10
    person, code = np.nonzero(has)
    codes = pd.DataFrame({"id": ids[person], "code": np.array(HEART_FAILURE + OTHER_CODES)[code]})
    covariates = pd.DataFrame({"age": rng.integers(40, 90, n_persons), "smokes <b>now": rng.random(n_persons) < 0.3})
    risk = expit(-2 + 2 * has[:, :4].any(axis=1) - has[:, 12] + 0.06 * (covariates.age.to_numpy() - 65))
    return codes, pd.Series(rng.random(n_persons) < risk, ids), covariates.set_axis(ids)


def coded_dataset(n_persons=1500, seed=0, **options):
    codes, outcomes, covariates = coded_tables(n_persons, seed)
    return rf.Dataset.from_long(codes, vocabulary="ICD10CM", outcomes=outcomes, covariates=covariates, **options)
