"""The first study, whole, at ten times its paper's size."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.databases import simulated_database
from benchmarks.harness import Row
from benchmarks.studies import study_rows


def measure() -> Iterator[Row]:
    with simulated_database(200_000) as cdm, tempfile.TemporaryDirectory() as folder:
        yield from study_rows("mci_ad", cdm, Path(folder), in_depth=False)
