"""A run's shareable results: tables, models and the study, as files, as a zip and in memory."""

from __future__ import annotations

import hashlib
import html
import io
import json
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError, suggest
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.tables import Table
from ohdsi_rarefeat.results.csv_files import from_csv, header_only, to_csv
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.migrations import RENAMED_TYPES, RESULTS_FORMAT, upgraded_specification
from ohdsi_rarefeat.results.schema import FORMAT_VERSION, built_in, built_in_tables, specification, with_run_keys

SPECIFICATION = "resultsDataModelSpecification.csv"
MANIFEST = "manifest.json"
STUDY = "study.yaml"
SHIPPED_SCORE = "network.json"
MAX_BYTES = 500_000_000
MAX_FILES = 5_000
_FILE_NAME = re.compile(r"(models/)?\w[\w.+-]*")
_SIGNS_OF_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True, eq=False, repr=False)
class Results(Mapping[str, pd.DataFrame]):
    """The results tables as DataFrames: `results["performance"]` or `results.performance`. All of it may be shared.

    Attributes
    ----------
    database_id : str
        The site.
    models : dict
        The shared models' JSON, by name.
    specification : DataFrame
        A row for each column of each table, with its type and meaning.
    """

    files: Mapping[str, bytes]
    """Each file's content, by its name under `results/`."""

    @classmethod
    def released(
        cls, frames: Mapping[Table, pd.DataFrame], others: Mapping[str, str], database_id: str, gate: Gate
    ) -> Results:
        """Pass every table through the gate, and add the run's keys. `others` are the study file and the models."""
        study = frames[built_in("study")].iloc[0]
        run = {"database_id": database_id, "design_hash": study.design_hash, "study_round": study.study_round}
        tables = [with_run_keys(table) for table in dict.fromkeys([*built_in_tables().values(), *frames])]
        files = {SPECIFICATION: to_csv(specification(tables))}
        files |= {f"{table.name}.csv": header_only(table.names_of()) for table in tables}
        for table, frame in frames.items():
            safe = gate.release(table, frame).assign(**run)
            files[f"{table.name}.csv"] = to_csv(safe[with_run_keys(table).names_of()])
        files |= {name: text.encode("utf-8") for name, text in others.items()}
        return cls.with_manifest(files)

    @classmethod
    def with_manifest(cls, files: dict[str, bytes]) -> Results:
        """Results of files that have passed the gate."""
        manifest = {"format_version": FORMAT_VERSION, "files": {name: _digest(files[name]) for name in sorted(files)}}
        return cls(files | {MANIFEST: json.dumps(manifest, indent=1).encode()})

    @cached_property
    def specification(self) -> pd.DataFrame:
        """The data model: a row for each column of each table."""
        stored = self._stored_specification
        return stored if self.format_version == FORMAT_VERSION else upgraded_specification(stored)

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        model = self._stored_specification[["table_name", "column_name", "data_type"]]
        sql_types: dict[str, dict[str, str]] = defaultdict(dict)
        for table, column, sql_type in model.to_numpy().tolist():
            sql_types[table][column] = sql_type
        stored = {table: from_csv(self.files[f"{table}.csv"], types) for table, types in sql_types.items()}
        return RESULTS_FORMAT.upgraded(stored, self.format_version, "The results")

    @cached_property
    def _stored_specification(self) -> pd.DataFrame:
        stored = pd.read_csv(io.BytesIO(self.files[SPECIFICATION]), dtype="str", keep_default_na=False)
        return stored.replace({"data_type": RENAMED_TYPES})

    @cached_property
    def format_version(self) -> int:
        """The format that the files were written in. The tables are always in the present one."""
        return json.loads(self.files[MANIFEST])["format_version"] if MANIFEST in self.files else FORMAT_VERSION

    @cached_property
    def database_id(self) -> str:
        return str(self["study"].database_id[0])

    @property
    def models(self) -> dict[str, dict[str, Any]]:
        """The saved models' JSON, by file name without folder and suffix."""
        return {Path(name).stem: json.loads(text) for name, text in self.files.items() if name.startswith("models/")}

    def as_zip(self) -> bytes:
        """The same bytes for the same files: no entry carries the time."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in sorted(self.files):
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, self.files[name], zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            raise KeyError(f"There is no table {name!r}. {suggest(str(name), self._tables)}")
        return self._tables[name].copy(deep=False)

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or name == "files" or name not in self._tables:
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def _summary(self) -> tuple[str, pd.DataFrame]:
        filled = ", ".join(name for name, table in self._tables.items() if len(table))
        columns = ["dataset", "analysis", "status", "n_features", "auroc", "auroc_lower", "auroc_upper", "auprc"]
        columns = ["outcome", *columns] if "outcome" in self["performance"] else columns
        return f"Results of {self['study'].study_name[0]}. Tables: {filled}.", self["performance"][columns]

    def __repr__(self) -> str:
        heading, table = self._summary()
        return f"{heading}\n{table.to_string(index=False)}" if len(table) else heading

    def _repr_html_(self) -> str:
        heading, table = self._summary()
        return f"<p>{html.escape(heading)}</p>{table.to_html(index=False)}"


def load_results(path: str | os.PathLike[str]) -> Results:
    """Open the results of a run, of this release or an earlier one.

    Parameters
    ----------
    path : str or path
        The run's output folder, its `results` folder, or its zip.

    Returns
    -------
    Results
        The tables by name, as DataFrames.

    Raises
    ------
    InputError
        If the files are missing, damaged, altered, from a later release, or over 500 MB unpacked.
    """
    path = user_path(path)
    if not path.exists():
        raise InputError(f"There is no {path}. Name a results zip or the folder of a run.")
    try:
        results = _from_folder(path) if path.is_dir() else _from_zip(path)
        if len(results["study"]) != 1 and "outcome_name" not in results["study"]:
            raise ValueError("it does not describe one run")
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(
            f"{path} is damaged or does not hold rarefeat results ({str(error)[:120]}). Get a fresh copy from the run."
        ) from None
    return results


def _from_folder(path: Path) -> Results:
    folder = path / "results" if (path / "results").is_dir() else path
    if not (folder / MANIFEST).exists() and any(folder.glob("*pooled_*.csv")):
        raise InputError(
            f"{path} holds the pooled tables of a merge, which are plain CSV files. Name a site's zip or run folder."
        )
    return _verified(path, lambda name: (folder / name).read_bytes())


def _from_zip(path: Path) -> Results:
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        if len(entries) > MAX_FILES or sum(entry.file_size for entry in entries) > MAX_BYTES:
            raise InputError(
                f"{path} unpacks to over {MAX_BYTES // 10**6} MB or {MAX_FILES:,} files, which no run writes. "
                "Ask the site for the zip that its run made."
            )
        return _verified(path, archive.read)


def _verified(path: Path, read: Callable[[str], bytes]) -> Results:
    files = {MANIFEST: read(MANIFEST)}
    manifest = json.loads(files[MANIFEST])
    RESULTS_FORMAT.require_readable(manifest["format_version"], str(path))
    for name, digest in manifest["files"].items():
        if not _FILE_NAME.fullmatch(name):
            raise ValueError("its manifest names a file outside it")
        files[name] = read(name)
        if _digest(files[name]) != digest:
            raise ValueError(f"{name} was changed after the run")
    return Results(files)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
