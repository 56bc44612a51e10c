"""The pooled tables, as files and in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.tables import Table
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.results.bundle import SPECIFICATION, Results
from ohdsi_rarefeat.results.csv_files import to_csv
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.schema import specification, tables_from_yaml, with_study_keys

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Thresholds:
    """The pooled frequencies that put an item in the consensus, and two items in one group."""

    min_selection: float = 0.5
    min_coselection: float = 0.5

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (isinstance(value, int | float) and 0 < value <= 1):
                raise InputError(f"{name} must be above 0 and at most 1.")


@cache
def network_tables() -> dict[str, Table]:
    return tables_from_yaml((files(__package__) / "network_tables.yaml").read_text(encoding="utf-8"))


class NetworkResults(Results):
    """What `merge` returns: the pooled tables as DataFrames, such as `pooled_performance` and `consensus_groups`."""

    @classmethod
    def of(cls, pieces: Iterable[tuple[str, pd.DataFrame]], study: Study) -> NetworkResults:
        parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
        for name, rows in pieces:
            parts[name] += [rows.astype(object)] if len(rows) else []
        written = {SPECIFICATION: to_csv(specification(map(with_study_keys, network_tables().values())))}
        for name, table in network_tables().items():
            # The sites have protected every count. Here the gate only checks keys and types.
            rows = Gate(1).release(table, pd.concat(parts[name] or [pd.DataFrame()]))
            written[f"{name}.csv"] = to_csv(rows.assign(design_hash=study.design_hash, study_round=study.round))
        return cls(written)

    def _summary(self) -> tuple[str, pd.DataFrame]:
        pooled = self["pooled_performance"].query("measure == 'auroc'")
        columns = ["dataset", "validation", "analysis", "n_sites", "estimate", "lower", "upper", "i_squared"]
        columns = ["outcome", *columns] if "outcome" in pooled else columns
        n_sites = self["sites"].database_id.nunique()
        return f"Pooled AUROC of {n_sites} sites. Tables: {', '.join(self)}.", pooled[columns]
