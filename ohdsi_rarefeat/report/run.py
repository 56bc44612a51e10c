"""One site's results as plain rows, and which of its analyses a reader should see first."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace as Row
from typing import Any

import pandas as pd

from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.design.comparison import Comparison, GivenDataset
from ohdsi_rarefeat.design.files import parse_design
from ohdsi_rarefeat.design.primary import leading_analysis, primary_of
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import OK
from ohdsi_rarefeat.plugin.registry import installed
from ohdsi_rarefeat.report.formats import Number, rounded_count
from ohdsi_rarefeat.results.bundle import STUDY, Results
from ohdsi_rarefeat.results.items import item_of
from ohdsi_rarefeat.results.verdicts import with_verdicts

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


@dataclass(frozen=True)
class ShownGroup:
    """One group of a selection.

    Attributes
    ----------
    members : list of Row
        Its rows of `selected_groups`.
    ratio : Row or None
        Its row of `relative_risk`.
    finding : int
        1 or -1 if the report may say that it raises or lowers the risk, and otherwise 0.
    """

    group_id: int
    name: str
    persons: int | None
    stability: float | None
    members: list[Row]
    ratio: Row | None
    finding: int

    @property
    def items(self) -> list[Item]:
        """Its expression, without the codes that only repeat another's rows. Empty if the codes are withheld."""
        return [item_of(row) for row in self.members if row.code and not row.duplicate_of]

    @property
    def n_codes(self) -> int:
        """The codes and nodes that its expression names."""
        return len(self.items)


class Run:
    """One site's results, with the study that they came from."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self._indexes: dict[tuple[str, ...], dict[tuple, list[Row]]] = {}
        self.study = self.rows("study")[0]
        self.site = self.rows("database_meta_data")[0]
        self.study_file = results.files[STUDY].decode("utf-8")
        self.settings = parse_design(results.files[STUDY], "The study in the results")
        self.primary = primary_of(self.settings)
        parts = [Part(self, row) for row in self.rows("datasets")]
        self.parts = sorted(parts, key=lambda part: not part.is_primary)

    def rows(self, table: str, **where: Any) -> list[Row]:
        """The rows that have these values."""
        if (key := (table, *where)) not in self._indexes:
            every = self.rows(table) if where else rows_of(self._frame(table))
            self._indexes[key] = grouped(every, *where)
        return self._indexes[key].get(tuple(where.values()), [])

    def _frame(self, table: str) -> pd.DataFrame:
        frame = self.results.get(table, pd.DataFrame())
        return with_verdicts(frame) if table == "relative_risk" else frame

    @cached_property
    def evaluations(self) -> dict[str, Evaluation]:
        """Those of the study that are installed here. Any other's tables are still shown, plainly."""
        entries = installed().evaluations
        return {name: entries[name].cls() for name in self.settings.all_evaluations if name in entries}

    def rounded(self, n: int | None) -> Number:
        return rounded_count(n, self.study.min_cell_count)

    @property
    def has_database(self) -> bool:
        """False for the results of `compare`, which have no cohort, dates or database to speak of."""
        return not isinstance(self.settings, Comparison)

    @property
    def n_members(self) -> int | None:
        """Negative if masked."""
        return next((row.persons for row in reversed(self.rows("attrition"))), None)

    @property
    def held_out(self) -> str:
        """Who was held out for validation."""
        validation = self.settings.validation
        if validation.test_from:
            return f"the persons who entered on or after {validation.test_from}"
        return f"a random {validation.test_fraction:.0%} of the persons"

    @property
    def horizon(self) -> str:
        """When the outcome counts."""
        origin = "a record" if self.settings.has_records else "the index date"
        return f"on days {self.study.risk_window_start:,} to {self.study.risk_window_end:,} after {origin}"


class Part:
    """One data set of a run."""

    def __init__(self, run: Run, about: Row) -> None:
        self.run = run
        self.about = about
        self.name = about.dataset
        self.is_primary = self.name == run.primary.dataset
        self.leading_name = leading_analysis(run.settings, self.name)
        self.units = f"{about.unit}s"

    def rows(self, table: str, **where: Any) -> list[Row]:
        return self.run.rows(table, dataset=self.name, **where)

    def one(self, table: str, **where: Any) -> Row | None:
        return next(iter(self.rows(table, **where)), None)

    @property
    def has_ages(self) -> bool:
        """If not, nothing is stratified by age, and no covariate is known to be one."""
        settings = self.run.settings.datasets.get(self.name)
        return not isinstance(settings, GivenDataset) or settings.has_ages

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
        """The models that other sites fitted and that have results, from those of the leading analysis."""
        rows = self.rows("external_validation", status=OK)
        return sorted(rows, key=lambda row: not row.analysis.endswith(f".{self.leading_name}"))

    def role(self, analysis: Row) -> str:
        """What kind of baseline an analysis is, if any."""
        if not analysis.selection:
            return "the covariates alone"
        selection = self.one("selections", selection=analysis.selection)
        return "a model of every code" if selection and selection.keeps_every_code else ""

    @cached_property
    def leader(self) -> Row | None:
        """The leading analysis, if it has results. No other takes its place."""
        return self.one("performance", analysis=self.leading_name, status=OK)

    @cached_property
    def baselines(self) -> list[Row]:
        """What the leader is compared with: one analysis of each kind of baseline, with its model if there is one."""
        leader = self.leader
        if leader is None:
            return []
        rows = sorted(self.rows("performance", status=OK), key=lambda row: row.model != leader.model)
        by_role: dict[str, Row] = {}
        for row in rows:
            by_role.setdefault(self.role(row), row)
        others = [row for role, row in by_role.items() if role not in ("", self.role(leader))]
        return sorted(others, key=lambda row: bool(row.selection))

    @cached_property
    def featured(self) -> list[Row]:
        """The few analyses whose curves are drawn: the leader, its baselines, then others in the study's order."""
        rows = self.rows("performance", status=OK)
        one_of_each_selection = [first for first, *_ in grouped(rows, "selection").values()]
        first = [self.leader, *self.baselines] if self.leader else []
        shown = {row.selection for row in first}
        rest = [row for row in one_of_each_selection if row.selection not in shown]
        return list({row.analysis: row for row in first + rest + rows}.values())[:FEATURED]

    @cached_property
    def selections(self) -> list[Row]:
        """The selections whose codes are listed: the leading one, then the others in the study's order."""
        leading = self.run.primary.selection if self.is_primary else self.leader and self.leader.selection
        listed = (row for row in self.rows("selections") if self.rows("selected_groups", selection=row.selection))
        return sorted(listed, key=lambda row: row.selection != leading)

    def has_findings(self, selection: str) -> bool:
        """Whether a selection's groups may be called confirmed. Each further one would add its own 5% of errors."""
        return self.is_primary and selection == self.run.primary.selection

    def analyses_in(self, table: str) -> list[str]:
        """The analyses that have rows in a table, from the leading one."""
        names = dict.fromkeys(row.analysis for row in (*self.featured[:1], *self.ranked, *self.rows("performance")))
        return [name for name in names if self.rows(table, analysis=name)]

    def groups(self, selection: str) -> list[ShownGroup]:
        """In the selector's order."""
        groups = []
        for (number,), members in grouped(self.rows("selected_groups", selection=selection), "group_id").items():
            first = members[0]
            ratio = self.one("relative_risk", selection=selection, group_id=number)
            finding = (ratio.confirmed or 0) if ratio and self.has_findings(selection) else 0
            groups.append(
                ShownGroup(number, first.group_name, first.group_persons, first.stability, members, ratio, finding)
            )
        return groups

    def paired(self, measure: str, first: str, second: str) -> Row | None:
        """The test of `first` less `second`, in whichever order it is stored."""
        for a, b, sign in ((first, second, 1), (second, first, -1)):
            test = self.one("comparisons", measure=measure, analysis_a=a, analysis_b=b)
            if test and test.difference is not None:
                return Row(**vars(test) | {"difference": sign * test.difference})
        return None
