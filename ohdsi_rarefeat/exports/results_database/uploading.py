"""Uploads sites' results, all or nothing."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.exports.results_database.tables import ResultsSchema, Run, has_run_keys, is_plain_name, tables_of
from ohdsi_rarefeat.exports.results_database.transactions import transaction
from ohdsi_rarefeat.results.bundle import Results, load_results
from ohdsi_rarefeat.results.schema import RUN_KEYS, built_in_tables

MAX_ZIPS = 200
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class _Source:
    path: Path
    results: Results

    @property
    def runs(self) -> list[Run]:
        """One for each outcome."""
        rows = self.results["study"].itertuples()
        return [Run(row.database_id, row.design_hash, int(row.study_round)) for row in rows]


def upload(
    zips: PathLike | Iterable[PathLike], to: PathLike, *, schema: str | None = None, prefix: str = ""
) -> pd.DataFrame:
    """Put sites' results into a database, in the tables that ResultModelManager would make.

    Either everything is uploaded or nothing is. Results of the same site, design and round replace the earlier ones.

    Parameters
    ----------
    zips : path or iterable of paths
        Each site's results zip, or its run's folder. Up to 200, of this release or an earlier one.
    to : str or path
        A `postgresql://` URL, or a DuckDB file, which is made if it does not exist.
    schema : str, optional
        Where the tables go. It is made if it does not exist. By default, the database's current schema.
    prefix : str, default ""
        The start of every table's name.

    Returns
    -------
    DataFrame
        A row for each run and outcome: `database_id`, `design_hash`, `study_round`, `title`, and `replaced`, which
        tells whether the database held it before.

    Raises
    ------
    InputError
        If a zip is damaged, two hold the same run, or a table of another shape is in the way.
    DatabaseError
        If the database cannot be reached or written to.
    """
    schema = _checked_name(schema, "schema")
    prefix = _checked_name(prefix, "prefix")
    sources = _load([zips] if isinstance(zips, str | os.PathLike) else list(zips))
    uploaded = []
    with transaction(to) as database:
        tables = ResultsSchema(database, schema, prefix)
        for source in sources:
            for name, columns in tables_of(source.results.specification).items():
                tables.make_room(name, columns)
        for source in sources:
            for run, title in zip(source.runs, source.results["study"].title, strict=True):
                uploaded.append(asdict(run) | {"title": title, "replaced": tables.remove(run)})
            for name, rows in source.results.items():
                tables.append(name, rows)
    return pd.DataFrame(uploaded)


def _checked_name(name: str | None, what: str) -> str:
    """In lower case, which is how a database reads a name without quotes."""
    if name and not is_plain_name(name.lower()):
        raise InputError(f"{name[:70]!r} cannot be a {what}. Use up to 63 letters, digits and _, and no digit first.")
    return (name or "").lower()


def _load(paths: list[PathLike]) -> list[_Source]:
    if not 1 <= len(paths) <= MAX_ZIPS:
        raise InputError(f"Name from 1 to {MAX_ZIPS} results zips. Upload any others with a further command.")
    sources = [_source(user_path(path)) for path in paths]
    seen: dict[Run, Path] = {}
    for source in sources:
        if fault := next(_faults(source.results), None):
            raise InputError(f"{source.path} does not follow the results data model: {fault}. Ask for a fresh run.")
        for run in source.runs:
            if run in seen:
                raise InputError(
                    f"{source.path} has the site, design and round of {seen[run]}. Keep one of them; "
                    "or, if they are two databases, ask each to set its own database_id."
                )
            seen[run] = source.path
    return sources


def _source(path: Path) -> _Source:
    if any((folder / "sites.csv").is_file() for folder in (path, path / "results")):
        raise InputError(f"{path} holds pooled results, which belong to no site. Name the sites' own zips.")
    return _Source(path, load_results(path))


def _faults(results: Results) -> Iterator[str]:
    """Each check relies on those before it, so take only the first fault."""
    tables = tables_of(results.specification)
    for name, columns in tables.items():
        is_ours = name in built_in_tables() or name.startswith("plugin_")
        if not (is_ours and all(map(is_plain_name, [name, *columns])) and has_run_keys(columns)):
            yield f"no run writes a table such as {name[:70]!r}"
    runs = set(results["study"][RUN_KEYS].itertuples(index=False))
    for name, columns in tables.items():
        if results[name].empty:
            continue
        keys = results[name][[column for column in columns if columns[column].is_key]]
        if keys.isna().any(axis=None) or keys.duplicated().any():
            yield f"the rows of {name} are not told apart by their key"
        if not runs.issuperset(zip(*(keys[key].tolist() for key in RUN_KEYS), strict=True)):
            yield f"{name} holds another run's rows"
