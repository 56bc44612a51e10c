"""Reads the sites' results, and refuses those that cannot be pooled with the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design.files import parse_study
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.results.bundle import STUDY, Results, load_results
from ohdsi_rarefeat.results.schema import built_in_tables, specification, with_database_id

MAX_SITES = 200
_DESCRIBE_THE_DATA = ("attrition", "cohort_characteristics", "common_codes")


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

    @property
    def id(self) -> str:
        return self.results.database_id

    @cached_property
    def data(self) -> str:
        """Equal for two runs on one database. Empty where too little is shared to tell."""
        tables = [self[name].drop(columns="database_id") for name in _DESCRIBE_THE_DATA]
        return "".join(table.to_csv() for table in tables) if len(tables[-1]) else ""


def load_site(path: Path) -> Site:
    """A manifest shows that files are as they were written. This also shows that they follow the data model."""
    site = Site(path, load_results(path))
    for fault in _faults(site):
        raise InputError(f"{path} does not follow the results data model: {fault}. Ask for a run of this package.")
    return site


def _faults(site: Site) -> Iterator[str]:
    columns = ["table_name", "column_name", "data_type"]
    expected = specification(map(with_database_id, built_in_tables().values()))[columns]
    given = set(site.results.specification.reindex(columns=columns).itertuples(index=False, name=None))
    yield from (
        f"it lacks {row[0]}.{row[1]}" for row in expected.itertuples(index=False, name=None) if row not in given
    )
    for name, table in built_in_tables().items():
        rows = site[name]
        if rows.duplicated(["database_id", *table.keys]).any() or rows[table.keys].isna().any(axis=None):
            yield f"the rows of {name} are not told apart by their key"
        if (rows.database_id != site.id).any():
            yield f"{name} holds another site's rows"
    for name in ("selection_frequency", "coselection"):
        if not site[name].frequency.between(0, 1).all():
            yield f"{name} has a frequency outside 0 to 1"
    if not site.id or len(site["database_meta_data"]) != 1 or STUDY not in site.results.files:
        yield "it does not describe its site and study"


def load_sites(paths: Sequence[Path], study: Study | None) -> tuple[list[Site], Study]:
    """The sites in order of id, and their design: `study`, or else the one that most of them ran."""
    if not 1 <= len(paths) <= MAX_SITES:
        raise InputError(f"Name from 1 to {MAX_SITES} results zips.")
    sites, problems = [], []
    for path in paths:
        try:
            sites.append(load_site(path))
        except InputError as error:
            problems.append(str(error))
    if sites:
        design = study.design_hash if study else Counter(site.run.design_hash for site in sites).most_common()[0][0]
        problems += _of_other_designs(sites, design, is_given=study is not None)
        sites = [site for site in sites if site.run.design_hash == design]
        problems += _repeated(sites)
    if problems:
        raise InputError("Nothing was merged." + "".join(f"\n  {problem}" for problem in problems))
    return sorted(sites, key=lambda site: site.id), study or _study_of(sites[0])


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
        elif same := next((other for other in sites[:at] if site.data and other.data == site.data), None):
            yield f"{site.path} repeats the database of {same.path} under another id. Keep one of them."


def _study_of(site: Site) -> Study:
    study = parse_study(site.results.files[STUDY], f"The study in {site.path}")
    if study.design_hash != site.run.design_hash:
        raise InputError(f"The study in {site.path} does not have the design's hash. Name the package with --study.")
    return study
