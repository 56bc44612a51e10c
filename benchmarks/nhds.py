"""Two tasks on real codes: the National Hospital Discharge Survey 2010 (CDC/NCHS, public domain).

The files are not part of the project. `RAREFEAT_TEST_DATA` names the folder that holds `nhds2010/`.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import from_pairs
from ohdsi_rarefeat.core.persons import Persons

GIVEAWAYS = ["427.5", "V66.7", "V49.86"]  # cardiac arrest, palliative care, do not resuscitate
TRAINING_ROWS = 4793


def discharges(min_age: int = 0, ids: str = "all") -> Dataset:
    """Diagnoses and in-hospital death for the records with "even", "odd" or "all" ids."""
    folder = Path(os.environ["RAREFEAT_TEST_DATA"]) / "nhds2010"
    records = pd.read_parquet(folder / "records.parquet").sort_values("id")
    parities = {"even": [0], "odd": [1], "all": [0, 1]}[ids]
    records = records[(records.age >= min_age) & (records.id % 2).isin(parities)].reset_index(drop=True)
    codes = pd.read_parquet(folder / "codes.parquet")
    codes = codes[(codes.vocabulary == "ICD9CM") & ~codes.code.isin(GIVEAWAYS) & codes.id.isin(records.id)]
    columns, names = pd.factorize(codes.code, sort=True)
    age = (records.age - 65) / 20
    return Dataset(
        X=from_pairs(np.searchsorted(records.id, codes.id), columns, (len(records), len(names))),
        rows=pd.DataFrame({"person_id": records.id, "outcome": records.outcome, "age": records.age}),
        covariates=pd.DataFrame({"age": age, "age_2": age**2, "age_3": age**3, "female": records.sex == "F"}).astype(
            float
        ),
        hierarchy=Hierarchy.from_codes(names, vocabulary="ICD9CM"),
    )


def prediction_split(adults: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """4,793 random training records of `discharges(min_age=50, ...)`, and the rest. Tune on even ids only."""
    train = np.random.default_rng(seed).permutation(adults.X.shape[0]) < TRAINING_ROWS
    return adults.take_rows(train), adults.take_rows(~train)


def reconstruction_split(seed: int, ids: str = "all") -> tuple[Dataset, Dataset]:
    """All ages, with ancestor columns, split 67/33."""
    data = discharges(ids=ids).with_ancestors()
    train = Persons(data.X.shape[0], data.y).sample(0.67, seed)
    return data.take_rows(train), data.take_rows(~train)
