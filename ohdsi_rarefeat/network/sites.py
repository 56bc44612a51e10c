"""Reads the sites' results, and refuses those that cannot be pooled with the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.tables import Table
from ohdsi_rarefeat.design.files import parse_study
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.network.repeats import SharedCounts
from ohdsi_rarefeat.plugin.fits import NOT_ESTIMABLE, OK
from ohdsi_rarefeat.results.bundle import STUDY, Results, load_results
from ohdsi_rarefeat.results.outcomes import of_outcome, outcomes_in
from ohdsi_rarefeat.results.schema import RUN_KEYS, built_in_specification, built_in_tables

MAX_SITES = 200
LEAST_COVERAGE = 0.5
Pieces = Iterator[tuple[str, pd.DataFrame]]
"""The names of the merge's tables, each with some of its rows."""


@dataclass(frozen=True, eq=False)
class Site:
    path: Path
    results: Results

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.results[table]

    @cached_property
    def run(self) -> pd.Series:
        """Its row of the table `study`."""
        return self["study"].iloc[0]

    @cached_property
    def study(self) -> Study:
        """As its results state it."""
        return parse_study(self.results.files[STUDY], f"The study in {self.path}")

    @property
    def id(self) -> str:
        return self.results.database_id

    @cached_property
    def counts(self) -> SharedCounts:
        return SharedCounts(self.results)


def stacked(sites: Sequence[Site], table: str) -> pd.DataFrame:
    return pd.concat([site[table] for site in sites], ignore_index=True)


def results_of(sites: Sequence[Site], table: str) -> pd.DataFrame:
    """The sites' rows of a table of fits, each with the status that the merge goes by."""
    if table != "external_validation":
        return stacked(sites, table)
    return pd.concat([_external_validation(site) for site in sites], ignore_index=True)


def _external_validation(site: Site) -> pd.DataFrame:
    """Without the models that the site fitted itself, for which no result is expected."""
    rows = site["external_validation"]
    rows = rows[rows.fitted_at != rows.database_id].copy()
    if site.run.format_version == 1:  # a site then scored a model however few of its codes it had
        has_too_few = (rows.n_codes - rows.n_missing_codes < LEAST_COVERAGE * rows.n_codes).fillna(False)
        note = "This database has under half of the model's codes, so it cannot test the model."
        rows.loc[has_too_few & (rows.status == OK), ["status", "notes"]] = [NOT_ESTIMABLE, note]
    return rows


def load_site(path: Path) -> dict[str, Site]:
    """A site's results by outcome. A single outcome has the empty name.

    A manifest shows that files are as they were written. This also shows that they follow the data model.
    """
    results = load_results(path)
    parts = {name: of_outcome(results, name) for name in outcomes_in(results)} or {"": results}
    sites = {name: Site(path, part) for name, part in parts.items()}
    if fault := next(chain.from_iterable(map(_faults, sites.values())), None):
        raise InputError(f"{path} does not follow the results data model: {fault}. Ask for a run of this package.")
    return sites


def _faults(site: Site) -> Iterator[str]:
    columns = ["table_name", "column_name", "data_type"]
    expected = built_in_specification()[columns].to_numpy().tolist()
    given = set(map(tuple, site.results.specification.reindex(columns=columns).to_numpy().tolist()))
    yield from (f"it lacks {row[0]}.{row[1]}" for row in expected if tuple(row) not in given)
    for table in built_in_tables().values():
        yield from _key_faults(site, table)
    for name in ("selection_frequency", "coselection"):
        if not site[name].frequency.between(0, 1).all():
            yield f"{name} has a frequency outside 0 to 1"
    if not site["selected_groups"].stability.dropna().between(0, 1).all():
        yield "selected_groups has a stability outside 0 to 1"
    if site["study"][["format_version", "min_cell_count"]].isna().any(axis=None):
        yield "it does not state its format and threshold"
    if not site.id or len(site["database_meta_data"]) != 1 or STUDY not in site.results.files:
        yield "it does not describe its site and study"


def _key_faults(site: Site, table: Table) -> Iterator[str]:
    rows = site[table.name]
    if rows.empty:
        return
    values = {key: rows[key].to_numpy(dtype=object, na_value=None).tolist() for key in (*RUN_KEYS, *table.keys)}
    keys = set(zip(*(values[key] for key in ("database_id", *table.keys)), strict=True))
    if len(keys) < len(rows) or any(None in values[key] for key in table.keys):
        yield f"the rows of {table.name} are not told apart by their key"
    if set(values["database_id"]) != {site.id}:
        yield f"{table.name} holds another site's rows"
    if any(set(values[key]) != {site.run[key]} for key in RUN_KEYS):
        yield f"{table.name} holds rows of another design or round"


def load_sites(paths: Sequence[Path], study: Study | None) -> dict[str, tuple[list[Site], Study]]:
    """For each outcome, the sites in order of id and their design: `study`'s, or else the one that most of them ran."""
    if not 1 <= len(paths) <= MAX_SITES:
        raise InputError(f"Name from 1 to {MAX_SITES} results zips.")
    loaded = []
    problems = []
    for path in paths:
        try:
            loaded.append(load_site(path))
        except InputError as error:
            problems.append(str(error))
    designs = study.each_outcome() if study else _commonest_design(loaded)
    found = {}
    for name, design in designs.items():
        # A site that lacks this outcome ran another design, and is named for that.
        sites = [each.get(name) or next(iter(each.values())) for each in loaded]
        problems += _of_other_designs(sites, design.design_hash, is_given=study is not None)
        sites = [site for site in sites if site.run.design_hash == design.design_hash]
        problems += _repeated(sites)
        found[name] = (sorted(sites, key=lambda site: site.id), design)
    if problems:
        raise InputError("Nothing was merged." + "".join(f"\n  {problem}" for problem in dict.fromkeys(problems)))
    return found


def _commonest_design(loaded: Sequence[dict[str, Site]]) -> dict[str, Study]:
    if not loaded:
        return {}
    hashes = [tuple(site.run.design_hash for site in each.values()) for each in loaded]
    example = loaded[hashes.index(Counter(hashes).most_common()[0][0])]
    return {name: _study_of(site) for name, site in example.items()}


def _of_other_designs(sites: Sequence[Site], design: str, *, is_given: bool) -> Iterator[str]:
    whose = "the study's" if is_given else f"that of {next(s.path for s in sites if s.run.design_hash == design)}"
    for site in sites:
        if site.run.design_hash != design:
            yield (
                f"{site.path} is from another design: {site.run.design_hash[:12]!r}, while {whose} is {design[:12]!r}. "
                "Leave it out, or ask the site to run the package."
            )


def _repeated(sites: Sequence[Site]) -> Iterator[str]:
    for at, site in enumerate(sites):
        if same := next((other for other in sites[:at] if other.id.casefold() == site.id.casefold()), None):
            yield (
                f"{site.path} repeats the site {site.id[:50]!r} of {same.path}. Keep one of them; "
                "or, if they are two databases, ask each to set its own database_id."
            )
        elif same := next((other for other in sites[:at] if site.counts.repeats(other.counts)), None):
            yield f"{site.path} repeats the database of {same.path} under another id. Keep one of them."


def _study_of(site: Site) -> Study:
    if site.study.design_hash != site.run.design_hash:
        raise InputError(f"The study in {site.path} does not have the design's hash. Name the package with --study.")
    return site.study
