"""The `rarefeat` command, holding out the persons that another run held out. `HELD_OUT_AS_IN` names that run's folder.

Release 0.1 drew its split in another way. Chance would then move AUROC more than any change of method.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cli import main
from ohdsi_rarefeat.fitting.splitter import Splitter


def held_out_as_before(_: Splitter, person_ids: np.ndarray) -> np.ndarray:
    """Each data set had its own split. Its number of rows tells which one is meant."""
    paths = Path(os.environ["HELD_OUT_AS_IN"], "private").glob("predictions_*.parquet")
    earlier = [pd.read_parquet(path, columns=["person_id", "held_out"]) for path in sorted(paths)]
    rows = min(earlier, key=lambda each: abs(len(each) - len(person_ids)))
    return np.isin(person_ids, rows.person_id[rows.held_out])


if __name__ == "__main__":
    Splitter.is_held_out = held_out_as_before
    main()
