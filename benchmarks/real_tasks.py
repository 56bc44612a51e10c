"""Six prediction tasks on real codes, from public-use surveys of the CDC/NCHS and the AHRQ.

The files are not part of the project. `RAREFEAT_TEST_DATA` names the folder that holds `nhds2010/` and `tasks/`.
Methods are tuned on the records with even ids, and reported on those with odd ids.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.nhds import GIVEAWAYS, TRAINING_ROWS
from ohdsi_rarefeat.core.dataset import Dataset

TASKS = (
    "nhds2010",
    "nhamcs_admission",
    "meps_hospitalisation",
    "meps_high_cost",
    "nhanes_mortality",
    "nhanes_icd10_mortality",
)
NHDS_MIN_AGE = 50
BACKGROUND_ROWS = 50_000


@dataclass(frozen=True)
class Task:
    cohort: Dataset
    background: sparse.csr_array
    """The codes of up to 50,000 records of any age whose ids have the other parity."""

    def split(self, seed: int, n_train: int = TRAINING_ROWS) -> tuple[Dataset, Dataset]:
        """Random training records, and the rest."""
        is_training = np.random.default_rng(seed).permutation(self.cohort.X.shape[0]) < n_train
        return self.cohort.take_rows(is_training), self.cohort.take_rows(~is_training)


@cache
def load_task(name: str, ids: str = "odd") -> Task:
    """The task on the records with "even" or "odd" ids. Its covariates are age, its square and cube, and sex."""
    root = Path(os.environ["RAREFEAT_TEST_DATA"])
    folder = root / name if name == "nhds2010" else root / "tasks" / name
    records = pd.read_parquet(folder / "records.parquet").set_index("id").sort_index()
    codes = pd.read_parquet(folder / "codes.parquet")
    is_own = records.index % 2 == {"even": 0, "odd": 1}[ids]
    is_eligible = is_own
    if name == "nhds2010":
        codes = codes[(codes.vocabulary == "ICD9CM") & ~codes.code.isin(GIVEAWAYS)]
        is_eligible = is_own & (records.age >= NHDS_MIN_AGE).to_numpy()
    links = folder / "hierarchy.parquet"
    age = (records.age - 65) / 20
    data = Dataset.from_long(
        codes,
        outcomes=records.outcome,
        covariates=pd.DataFrame({"age": age, "age_2": age**2, "age_3": age**3, "female": records.sex == "F"}),
        parents=pd.read_parquet(links) if links.exists() else None,
    )
    others = np.random.default_rng(0).permutation(np.flatnonzero(~is_own))[:BACKGROUND_ROWS]
    return Task(data.take_rows(is_eligible), data.X[others])
