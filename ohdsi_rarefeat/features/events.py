"""Fetches the cohort members' codes, as integers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.database import Cdm, layout
from ohdsi_rarefeat.cdm.dialect import ALWAYS, NEVER, Dialect, any_of, between
from ohdsi_rarefeat.cdm.inventory import source_test
from ohdsi_rarefeat.cdm.tables import CONDITIONS, DRUGS, value_column
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.cohorts.rules import Rules
from ohdsi_rarefeat.core.errors import DatabaseError
from ohdsi_rarefeat.features.coding import TABLE_NUMBER, Codebook
from ohdsi_rarefeat.features.settings import DatasetSettings

_SPELLING: dict[str, type] = {"table_number": int, "concept_id": int, "raw_source_id": int, "raw_value": str}
_MOST_LISTED = 10_000


@dataclass(frozen=True, eq=False)
class Events:
    """Parallel arrays, with an entry per event that has a column. An event may be there more than once."""

    member: np.ndarray
    """A position in the cohort's members."""
    spelling: np.ndarray
    """A position in the codebook's spellings."""
    place: np.ndarray
    """One row, with a bit set for each window; or for records two rows, the day and the discharge day."""

    def in_window(self, number: int) -> np.ndarray:
        """A mask of the events in one of the data set's windows, by its position."""
        return (self.place[0] >> number) & 1 == 1


def events_query(rules: Rules, settings: DatasetSettings, book: Codebook) -> str:
    """The query for the codes of a data set's members."""
    cdm = rules.sources.cdm
    catalog = cdm.catalog
    visit_test = _visit_test(cdm, settings)
    needs_discharges = bool(settings.record_days and set(settings.blocks) - {"drugs", "atc"})
    place, day_test = _place(settings)
    if rules.cohort.repeats:
        place += ", index_day"
    return catalog.sql(
        "code_events",
        rules=rules.sql(),
        distinct="" if catalog.dialect.name == "duckdb" else "DISTINCT",  # DuckDB sends nothing over a network
        value_and_place=f"value_concept_id, {place}" if _needs_values(book) else place,
        needs_value=catalog.dialect.among("COALESCE(u.source_concept_id, 0)", _ids_read_by_value(book.spellings)),
        short_value=catalog.sql("short_value"),
        end_date=catalog.sql("discharge_date", drugs=TABLE_NUMBER[DRUGS]) if needs_discharges else "u.event_date",
        events="\n    UNION ALL\n    ".join(_table_events(cdm, book)),
        visit_join=catalog.sql("visit_join") if needs_discharges or visit_test != ALWAYS else "",
        visit_test=visit_test,
        day_test=day_test,
    )


def _place(settings: DatasetSettings) -> tuple[str, str]:
    """The columns that place an event in time, and the test for the days that count."""
    if settings.record_days:
        return "event_day, end_day", ALWAYS
    windows = [between("event_day", *window) for window in settings.windows]
    bits = " + ".join(f"CASE WHEN {test} THEN {1 << n} ELSE 0 END" for n, test in enumerate(windows))
    return f"{bits} AS window_bits", any_of(f"({test})" for test in windows)


def _ids_read_by_value(spellings: pd.DataFrame) -> pd.Series:
    """The source concept ids beside which some source value is a code, or marks an excluded row."""
    is_telling = (spellings.source_code != "") | spellings.is_icd | spellings.is_excluded
    return spellings.raw_source_id[spellings.is_found_by_value & is_telling]


def fetched_values(spellings: pd.DataFrame) -> pd.Series:
    """Each spelling's source value as the query gives it: empty where the source concept tells the code."""
    return spellings.raw_value.where(spellings.raw_source_id.isin(_ids_read_by_value(spellings)), "")


def _needs_values(book: Codebook) -> bool:
    """Whether any column depends on a value concept. If none does, they are not fetched."""
    return bool(book.links.has_value.any())


def _spelling_columns(book: Codebook) -> dict[str, type]:
    """The fetched columns that tell a row's spelling."""
    return {**_SPELLING, "value_concept_id": int} if _needs_values(book) else _SPELLING


def _table_events(cdm: Cdm, book: Codebook) -> list[str]:
    """Tables that are mostly of use are read whole. From the others, the database picks the few diagnoses."""
    catalog = cdm.catalog
    linked = book.spellings.iloc[book.links.spelling].assign(block=book.links.block.to_numpy())
    tests = {}
    for table, number in TABLE_NUMBER.items():
        here = linked[linked.table_number == number]
        if len(here):
            only_icd = table != CONDITIONS and (here.block == "diagnoses").all()
            tests[table] = _diagnoses_test(catalog.dialect, here) if only_icd else ALWAYS
    return [
        catalog.sql(
            "table_events",
            table_number=TABLE_NUMBER[table],
            events=catalog.view(table),
            value=value_column(table),
            test=test,
        )
        for table, test in (tests or {CONDITIONS: NEVER}).items()
    ]


def _diagnoses_test(dialect: Dialect, spellings: pd.DataFrame) -> str:
    """Where a query's size is limited, a test for too many codes is left out. The other rows are dropped on arrival."""
    sources = spellings[["raw_source_id", "raw_value"]].drop_duplicates()
    if dialect.traits.longest_list and len(sources) > _MOST_LISTED:
        return ALWAYS
    return source_test(dialect, spellings)


def _visit_test(cdm: Cdm, settings: DatasetSettings) -> str:
    """A SQL test for the visits `v` whose events count."""
    if not (settings.visits or settings.except_visits):
        return ALWAYS
    if not cdm.catalog.has("visit_occurrence"):
        raise DatabaseError(
            "A data set is limited by kind of visit, but the CDM has no visit_occurrence table. "
            "Remove `visits` and `except_visits` from the study file."
        )

    def is_among(kinds: tuple[int, ...]) -> str:
        ids = [*kinds, *vocabulary.descendants(cdm, kinds).descendant.tolist()]
        return cdm.catalog.dialect.among("COALESCE(v.visit_concept_id, 0)", ids)

    wanted = is_among(settings.visits) if settings.visits else ALWAYS
    return f"{wanted} AND NOT ({is_among(settings.except_visits)})"


def fetch_events(cohort: Cohort, settings: DatasetSettings, book: Codebook) -> Events:
    """Run `events_query`, a batch at a time."""
    places = ["day", "end_day"] if settings.record_days else ["windows"]
    entry = ["index_day"] if cohort.rules.cohort.repeats else []
    columns = layout(person_id=int, **_spelling_columns(book), **dict.fromkeys([*places, *entry], int))
    finder = _SpellingFinder(book)

    def convert(batch: pa.RecordBatch) -> np.ndarray:
        member = cohort.positions(*(batch[name].to_numpy() for name in ["person_id", *entry]))
        spelling = finder.find(batch)
        numbers = np.array([member, spelling, *(batch[name].to_numpy() for name in places)], dtype=np.int32)
        return numbers[:, (member >= 0) & (spelling >= 0)]

    parts = cohort.rules.sources.cdm.engine.scan(events_query(cohort.rules, settings, book), columns, convert)
    numbers = np.concatenate([np.empty((2 + len(places), 0), np.int32), *parts], axis=1)
    return Events(numbers[0], numbers[1], numbers[2:])


class _SpellingFinder:
    """Looks up the spelling of each fetched row, with no Python object per row."""

    def __init__(self, book: Codebook) -> None:
        self.columns = _spelling_columns(book)
        spellings = book.spellings.assign(raw_value=fetched_values(book.spellings))
        spellings = spellings.iloc[np.unique(book.links.spelling)]
        spellings = spellings[list(self.columns)].drop_duplicates()
        known = pa.Table.from_pandas(spellings, layout(**self.columns), preserve_index=False)
        self.values = {name: pc.unique(known[name]) for name in self.columns}
        self.keys = pd.Index(self._keys(known))
        self.positions = np.append(spellings.index.to_numpy(), -1)

    def find(self, batch: pa.RecordBatch) -> np.ndarray:
        """Each row's position in the codebook's spellings, or -1 if it has no column."""
        return self.positions[self.keys.get_indexer(self._keys(batch))]

    def _keys(self, rows: pa.Table | pa.RecordBatch) -> np.ndarray:
        """One number for each row. Its digits are the positions of the row's values among the known ones."""
        keys = np.zeros(len(rows), dtype=np.int64)
        for name, values in self.values.items():
            filled = rows[name].fill_null("" if self.columns[name] is str else 0)
            keys = keys * (len(values) + 1) + pc.index_in(filled, values).fill_null(len(values)).to_numpy()
        return keys
