"""Simulated databases that several benchmarks share."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ohdsi_rarefeat.simulate import simulate


@contextmanager
def simulated_database(persons: int) -> Iterator[Path]:
    """A DuckDB file of this many persons. It is kept for next time if RAREFEAT_BENCHMARK_CACHE names a folder."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(os.environ.get("RAREFEAT_BENCHMARK_CACHE") or scratch) / f"simulated_{persons}.duckdb"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            simulate(path, persons, seed=1)
        yield path
