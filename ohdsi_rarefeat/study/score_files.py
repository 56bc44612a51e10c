"""The file of patients' risks that `rarefeat score` writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.results.csv_files import to_csv
from ohdsi_rarefeat.study.private_files import write_private


@dataclass(frozen=True)
class ScoreFile:
    path: Path

    @classmethod
    def checked(cls, path: Path, *, overwrite: bool) -> Self:
        """Refuse a bad name before the database is read."""
        path = user_path(path)
        if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
            raise InputError(f"Cannot write the scores to {path}. Name a file that ends in .csv or .parquet.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Name another file, or pass --overwrite.")
        return cls(path)

    def write(self, scores: pd.DataFrame) -> None:
        """Only the file's owner can read it."""
        is_csv = self.path.suffix.lower() == ".csv"
        write_private(self.path, to_csv(scores) if is_csv else scores.to_parquet(index=False))
