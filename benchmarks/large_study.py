"""Both studies, whole, at ten times their papers' sizes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.databases import simulated_database
from benchmarks.harness import Row
from benchmarks.studies import SIZES, study_rows


def measure() -> Iterator[Row]:
    for name, (_, papers) in SIZES.items():
        with simulated_database(10 * papers) as cdm, tempfile.TemporaryDirectory() as folder:
            yield from study_rows(name, cdm, Path(folder), in_depth=False)
