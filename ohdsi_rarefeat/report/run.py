"""One site's results as plain rows, and which of its analyses a reader should see first."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace as Row
from typing import Any

import pandas as pd

from ohdsi_rarefeat.design.files import parse_study
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import OK
from ohdsi_rarefeat.plugin.registry import installed
from ohdsi_rarefeat.report.formats import Number, rounded_count
from ohdsi_rarefeat.results.bundle import STUDY, Results

FEATURED = 4  # more curves than this cannot be told apart in one panel
Columns = dict[str, Callable[[Row], str]]
"""A table's headings, each with the function that gives a row's cell."""


def rows_of(frame: pd.DataFrame) -> list[Row]:
    """With `None` for what is missing."""
    names = list(frame.columns)
    columns = (frame[name].to_numpy(dtype=object, na_value=None).tolist() for name in names)
    return [Row(**dict(zip(names, values, strict=True))) for values in zip(*columns, strict=True)]


def grouped(rows: list[Row], *keys: str) -> dict[tuple, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(getattr(row, key) for key in keys)].append(row)
    return dict(groups)


def by_auroc(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -(row.auroc or 0))


def spaced(analysis: str) -> str:
    """An analysis's name, with room to break the line."""
    return analysis.replace("+", " + ")


class Run:
    def __init__(self, results: Results) -> None:
        self.results = results
        self._indexes: dict[tuple[str, ...], dict[tuple, list[Row]]] = {}
        self.study, self.site = self.rows("study")[0], self.rows("database_meta_data")[0]
        self.study_file = results.files[STUDY].decode("utf-8")
        self.settings = parse_study(results.files[STUDY], "The study in the results")
        self.parts = [Part(self, row) for row in self.rows("datasets")]

    def rows(self, table: str, **where: Any) -> list[Row]:
        """The rows that have these values."""
        if (key := (table, *where)) not in self._indexes:
            every = self.rows(table) if where else rows_of(self.results.get(table, pd.DataFrame()))
            self._indexes[key] = grouped(every, *where)
        return self._indexes[key].get(tuple(where.values()), [])

    @cached_property
    def evaluations(self) -> dict[str, Evaluation]:
        """Those of the study that are installed here. Any other's tables are still shown, plainly."""
        entries = installed().evaluations
        return {name: entries[name].cls() for name in self.settings.evaluations if name in entries}

    def rounded(self, n: int | None) -> Number:
        return rounded_count(n, self.study.min_cell_count)

    @property
    def n_members(self) -> int | None:
        """Negative if masked."""
        return next((row.persons for row in reversed(self.rows("attrition"))), None)

    @property
    def horizon(self) -> str:
        """When the outcome counts."""
        start, end = self.study.risk_window_start, self.study.risk_window_end
        return f"on days {start:,} to {end:,} after {'a record' if self.settings.has_records else 'the index date'}"


class Part:
    """One data set of a run."""

    def __init__(self, run: Run, about: Row) -> None:
        self.run, self.about, self.name = run, about, about.dataset
        self.units = f"{about.unit}s"

    def rows(self, table: str, **where: Any) -> list[Row]:
        return self.run.rows(table, dataset=self.name, **where)

    def one(self, table: str, **where: Any) -> Row | None:
        return next(iter(self.rows(table, **where)), None)

    @property
    def suffix(self) -> str:
        """For a caption. It names the data set only if there are several."""
        return f" ({self.name} data set)" if len(self.run.parts) > 1 else ""

    @cached_property
    def validation(self) -> Row | None:
        """The validation rows' counts, unless they are withheld."""
        row = self.one("splits", part="validation")
        return row if row and row.cases is not None else None

    @cached_property
    def ranked(self) -> list[Row]:
        """The analyses that have results, from the highest AUROC."""
        return by_auroc(self.rows("performance", status=OK))

    @cached_property
    def external(self) -> list[Row]:
        """The same for the models that other sites fitted."""
        return by_auroc(self.rows("external_validation", status=OK))

    def role(self, analysis: Row) -> str:
        """What kind of baseline an analysis is, if any."""
        if not analysis.selection:
            return "the covariates alone"
        selection = self.one("selections", selection=analysis.selection)
        return "a model of every code" if selection and selection.keeps_every_code else ""

    @cached_property
    def leader(self) -> Row | None:
        """The best analysis that selects codes, or else the best baseline."""
        return min(self.ranked, key=lambda row: bool(self.role(row)), default=None)

    @cached_property
    def rivals(self) -> list[Row]:
        """The best analysis of each other selection: the baselines, then the rest."""
        by_selection = grouped(self.ranked, "selection").values()
        others = [best for best, *_ in by_selection if self.leader and best.selection != self.leader.selection]
        return sorted(others, key=lambda row: (not self.role(row), bool(self.role(row) and row.selection)))

    @cached_property
    def featured(self) -> list[Row]:
        """The few analyses whose curves are drawn."""
        first = [self.leader, *self.rivals] if self.leader else []
        return list({row.analysis: row for row in first + self.ranked}.values())[:FEATURED]

    @cached_property
    def selections(self) -> list[Row]:
        """The selections whose codes are listed, from that of the best analysis."""
        places = {name: at for at, (name,) in enumerate(grouped(self.ranked, "selection"))}
        listed = (row for row in self.rows("selections") if self.rows("selected_groups", selection=row.selection))
        return sorted(listed, key=lambda row: places.get(row.selection, len(places)))

    def analyses_in(self, table: str) -> list[str]:
        """The analyses that have rows in a table, from the leading one."""
        names = dict.fromkeys(row.analysis for row in (*self.featured[:1], *self.ranked, *self.rows("performance")))
        return [name for name in names if self.rows(table, analysis=name)]

    def groups(self, selection: str) -> list[Row]:
        """Each group's first row, with its `members`, its risk `ratio` and its number of codes."""
        ratios = {row.group_id: row for row in self.rows("relative_risk", selection=selection)}
        return [
            Row(**vars(members[0]), members=members, ratio=ratios.get(number), n_codes=_n_codes(members))
            for (number,), members in grouped(self.rows("selected_groups", selection=selection), "group_id").items()
        ]

    def paired(self, measure: str, first: str, second: str) -> Row | None:
        """The test of `first` less `second`, in whichever order it is stored."""
        for a, b, sign in ((first, second, 1), (second, first, -1)):
            test = self.one("comparisons", measure=measure, analysis_a=a, analysis_b=b)
            if test and test.difference is not None:
                return Row(**vars(test) | {"difference": sign * test.difference})
        return None


def _n_codes(members: list[Row]) -> int:
    """0 for a group whose codes are withheld."""
    return sum(bool(row.code) and not row.duplicate_of for row in members)
