"""Writing a simulated CDM, one batch of persons at a time."""

from collections import Counter
from numbers import Integral
from os import PathLike

import duckdb
import numpy as np
import pyarrow as pa

from ohdsi_rarefeat.cdm.database import SIMULATED_HOLDER
from ohdsi_rarefeat.cdm.loading.destination import append, new_database
from ohdsi_rarefeat.cdm.loading.tables import current_tables, empty_table
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.simulate.dates import LAST_DAY
from ohdsi_rarefeat.simulate.habits import habits
from ohdsi_rarefeat.simulate.population import draw_chart
from ohdsi_rarefeat.simulate.tables import chart_tables
from ohdsi_rarefeat.simulate.truth import Truth, planted_groups
from ohdsi_rarefeat.simulate.vocabulary import VERSION, vocabulary

MAX_PERSONS = 20_000_000
_BATCH = 25_000  # each batch has its own random stream, so changing this changes the data


def simulate(path: str | PathLike[str], persons: int, seed: int, *, site: int = 0, overwrite: bool = False) -> Truth:
    """Write a CDM 5.4 DuckDB file that serves both built-in studies. The same arguments give the same rows.

    Parameters
    ----------
    path : str or path
        The file to write.
    persons : int
        How many, from 1 to 20,000,000.
    seed : int
        0 or more.
    site : int, default 0
        Another site has other persons and favours other codes, but shares the vocabulary and the planted groups.
    overwrite : bool, default False
        Whether an existing file may be replaced.

    Returns
    -------
    Truth
        The groups that were planted, and the number of rows in each table.

    Raises
    ------
    InputError
        If a number is out of range, or the file exists and may not be replaced.
    """
    _check("persons", persons, 1, MAX_PERSONS)
    _check("seed", seed, 0, 2**63 - 1)
    _check("site", site, 0, 2**31 - 1)
    written: Counter[str] = Counter()
    batches = range(0, persons, _BATCH)
    with (
        new_database(user_path(path), overwrite=overwrite, private=False) as (database, _),
        stage("Simulating persons", len(batches) + 1) as advance,
    ):
        for table in current_tables():
            database.from_arrow(empty_table(table)).create(table)
        _insert(database, {**vocabulary().tables, "cdm_source": _source(persons, seed, site)}, written)
        advance()
        for first in batches:
            rng = np.random.default_rng([first, site, seed])
            chart = draw_chart(rng, habits(site), min(_BATCH, persons - first))
            _insert(database, chart_tables(chart, written), written)
            advance()
        truth = Truth(planted_groups(), dict(written))
        database.from_df(truth.to_frame()).create("planted_groups")
    return truth


def _check(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")


def _insert(database: duckdb.DuckDBPyConnection, tables: dict[str, pa.Table], written: Counter[str]) -> None:
    for name, table in tables.items():
        append(database, name, table)
        written[name] += len(table)


def _source(persons: int, seed: int, site: int) -> pa.Table:
    released = np.datetime64(LAST_DAY, "D").item()
    row = {
        "cdm_source_name": f"Simulated site {site} ({persons:,} persons, seed {seed})",
        "cdm_source_abbreviation": f"SIM{site}",
        "cdm_holder": SIMULATED_HOLDER,
        "source_description": "Simulated data with planted risk groups. It describes no real person.",
        "source_release_date": released,
        "cdm_release_date": released,
        "cdm_version": "5.4",
        "cdm_version_concept_id": 0,
        "vocabulary_version": VERSION,
    }
    return pa.Table.from_pylist([row])
