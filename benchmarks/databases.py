"""Simulated databases that several benchmarks share."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.persons import Persons
from ohdsi_rarefeat.simulate import simulate

CORONARY_PERSONS = 208_500  # about 51,506 of them enter cad_mortality, as in its paper


@contextmanager
def simulated_database(persons: int) -> Iterator[Path]:
    """A DuckDB file of this many persons. It is kept for next time if RAREFEAT_BENCHMARK_CACHE names a folder."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(os.environ.get("RAREFEAT_BENCHMARK_CACHE") or scratch) / f"simulated_{persons}.duckdb"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            simulate(path, persons, seed=1)
        yield path


def coronary_splits() -> dict[str, tuple[Dataset, Dataset]]:
    """The training and test records of each data set of `cad_mortality`, at its paper's size."""
    with simulated_database(CORONARY_PERSONS) as path, rf.connect(path) as cdm:
        datasets = rf.extract("cad_mortality", cdm)
    masks = {name: Persons(d.X.shape[0], None, d.rows.person_id).sample(0.67, 0) for name, d in datasets.items()}
    return {name: (d.take_rows(masks[name]), d.take_rows(~masks[name])) for name, d in datasets.items()}
