"""One site's results as plain rows, and which of its analyses a reader should see first."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from types import SimpleNamespace as Row
from typing import Any

import pandas as pd

from ohdsi_rarefeat.design.comparison import Comparison, GivenDataset
from ohdsi_rarefeat.design.files import parse_design
from ohdsi_rarefeat.design.primary import leading_analysis, primary_of
from ohdsi_rarefeat.fitting.model_files import ModelFile, parse_model_file
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import OK
from ohdsi_rarefeat.plugin.registry import installed
from ohdsi_rarefeat.report.blocks import Block, Fold, with_content
from ohdsi_rarefeat.report.card import groups_of_model
from ohdsi_rarefeat.report.formats import Number, capital, rounded_count
from ohdsi_rarefeat.report.groups import Member, Ratio, ShownGroup
from ohdsi_rarefeat.report.names import Names
from ohdsi_rarefeat.report.plain import Question, held_out
from ohdsi_rarefeat.results.bundle import STUDY, Results
from ohdsi_rarefeat.results.items import item_of
from ohdsi_rarefeat.results.schema import NETWORK_SCORE
from ohdsi_rarefeat.results.verdicts import with_verdicts

FEATURED = 5  # more curves than this cannot be told apart in one panel
MOST_FOLDS = 200
"""A selection with more groups than this has them in one table, and not in a fold each."""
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


class Run:
    """One site's results, with the study that they came from.

    `is_one_of_several` says that they are of one outcome among several, whose counts are all rounded.
    """

    def __init__(self, results: Results, *, is_one_of_several: bool = False) -> None:
        self.results = results
        self.is_one_of_several = is_one_of_several
        self._indexes: dict[tuple[str, ...], dict[tuple, list[Row]]] = {}
        self.study = self.rows("study")[0]
        self.site = self.rows("database_meta_data")[0]
        self.study_file = results.files[STUDY].decode("utf-8")
        self.settings = parse_design(results.files[STUDY], "The study in the results")
        self.primary = primary_of(self.settings)
        self.names = Names(self.settings)
        self.question = Question.of(self.settings)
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
        return held_out(self.settings)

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
        self._groups: dict[str, list[ShownGroup]] = {}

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

    def name_of(self, analysis: str) -> str:
        """An analysis's readable name, to start a line with."""
        return capital(self.run.names.analysis(analysis, self.name))

    def selection_name(self, selection: str) -> str:
        return capital(self.run.names.selection(selection))

    def in_view(self, subject: str, blocks: Iterable[Block]) -> list[Block]:
        """The blocks themselves for the primary data set, and folded away for any other."""
        return with_content(blocks if self.is_primary else [Fold(subject + self.suffix, with_content(blocks))])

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
        """The models that other sites fitted and that have results. Baselines come last, and the leader's first."""
        rows = self.rows("external_validation", status=OK)
        return sorted(rows, key=lambda row: self.run.names.saved_model_order(row.analysis, self.name))

    def baseline_kind(self, analysis: Row) -> str:
        """What kind of baseline an analysis is, if any."""
        return self.run.names.baseline_kind(analysis.analysis, self.name)

    @cached_property
    def leader(self) -> Row | None:
        """The leading analysis, if it has results. No other takes its place."""
        return self.one("performance", analysis=self.leading_name, status=OK)

    @cached_property
    def network_score(self) -> Row | None:
        """In a network's later round, how the network's score did here, if it has results."""
        is_later_round = self.run.settings.round > 1
        return self.one("performance", analysis=NETWORK_SCORE, status=OK) if is_later_round else None

    @cached_property
    def network_file(self) -> ModelFile | None:
        """That score, with this site's intercept."""
        path = f"models/{self.name}.{NETWORK_SCORE}.json"
        content = self.run.results.files.get(path) if self.network_score else None
        return parse_model_file(content, path) if content else None

    @cached_property
    def baselines(self) -> list[Row]:
        """One analysis of each kind of baseline but the leader's own: the plainest, with the leader's model if any."""
        leader = self.leader
        if leader is None:
            return []
        with_ancestors = {row.selection for row in self.rows("selections") if row.with_ancestors}
        rows = self.rows("performance", status=OK)
        plainest_first = sorted(rows, key=lambda row: (row.selection in with_ancestors, row.model != leader.model))
        by_name = {row.analysis: row for row in plainest_first}
        return [by_name[name] for name in self.run.names.baselines_among(by_name, leader.analysis, self.name)]

    @cached_property
    def featured(self) -> list[Row]:
        """The analyses in the figures: the leader and its baselines, and the others too if all of them fit."""
        rows = self.rows("performance", status=OK)
        first = [row for row in (self.leader, self.network_score, *self.baselines) if row] if self.leader else []
        others = rows if len(rows) <= FEATURED or not first else []
        return list({row.analysis: row for row in first + others}.values())[:FEATURED]

    @cached_property
    def selections(self) -> list[Row]:
        """The selections whose codes are listed: the leading one, then the others in the study's order."""
        leading = self.run.primary.selection if self.is_primary else self.leader and self.leader.selection
        own = (row for row in self.rows("selections") if not (self.network_file and row.selection == NETWORK_SCORE))
        listed = (row for row in own if self.rows("selected_groups", selection=row.selection))
        return sorted(listed, key=lambda row: row.selection != leading)

    def has_findings(self, selection: str) -> bool:
        """Whether a selection's groups may be called confirmed. Each further one would add its own 5% of errors."""
        return self.is_primary and selection == self.run.primary.selection

    def analyses_in(self, table: str) -> list[str]:
        """The analyses that have rows in a table, from the leading one."""
        names = dict.fromkeys(row.analysis for row in (*self.featured[:1], *self.ranked, *self.rows("performance")))
        return [name for name in names if self.rows(table, analysis=name)]

    def has_card(self, selection: str) -> bool:
        """Whether a selection gives points, and predicts by itself."""
        rows = self.rows("selected_groups", selection=selection)
        has_points = bool(rows) and all(row.points is not None for row in rows)
        return has_points and self.one("performance", analysis=selection, status=OK) is not None

    def groups(self, selection: str) -> list[ShownGroup]:
        """In the selector's order. They have anchors unless one table lists them all."""
        if selection == NETWORK_SCORE and self.network_file and selection not in self._groups:
            self._groups[selection] = groups_of_model(self.network_file, "network")
        if selection not in self._groups:
            every = list(grouped(self.rows("selected_groups", selection=selection), "group_id").values())
            has_several_codes = any(sum(not row.duplicate_of for row in rows) > 1 for rows in every)
            has_folds = self.has_card(selection) or (has_several_codes and len(every) <= MOST_FOLDS)
            self._groups[selection] = [self._group(rows, has_fold=has_folds) for rows in every]
        return self._groups[selection]

    def _group(self, rows: list[Row], *, has_fold: bool) -> ShownGroup:
        first = rows[0]
        measured = self.one("relative_risk", selection=first.selection, group_id=first.group_id)
        ratio = None
        if measured and measured.relative_risk is not None:
            ratio = Ratio(measured.relative_risk, measured.relative_risk_lower, measured.relative_risk_upper)
        return ShownGroup(
            group_id=first.group_id,
            name=first.group_name,
            members=[self._member(row) for row in rows if row.code],
            anchor=f"group.{self.name}.{first.selection}.{first.group_id}" if has_fold else "",
            finding=(measured.confirmed or 0) if measured and self.has_findings(first.selection) else 0,
            ratio=ratio,
            points=first.points,
            persons="" if first.group_persons is None else self.run.rounded(first.group_persons),
            stability=first.stability,
        )

    def _member(self, row: Row) -> Member:
        return Member(item_of(row), self.run.rounded(row.code_persons), row.duplicate_of)

    def term_label(self, analysis: str, row: Row) -> str:
        """For a row of `coefficients` or `shap`. A term that is a group is called what the group is called."""
        fit = self.one("performance", analysis=analysis)
        groups = self.groups(fit.selection) if fit and fit.selection else []
        if 0 < row.term_id <= len(groups) and groups[row.term_id - 1].name == row.term:
            group = groups[row.term_id - 1]
            if not row.feature_id or [row.feature_id] == list(map(str, group.items)):
                return group.label
        if row.feature_id:
            return f"{row.term} ({row.feature_id})"
        is_covariate = fit is not None and row.term_id > (fit.n_features or 0)
        return capital(self.run.names.covariate(row.term)) if is_covariate else row.term

    def paired(self, measure: str, first: str, second: str) -> Row | None:
        """The test of `first` less `second`, in whichever order it is stored."""
        for a, b, sign in ((first, second, 1), (second, first, -1)):
            test = self.one("comparisons", measure=measure, analysis_a=a, analysis_b=b)
            if test and test.difference is not None:
                return Row(**vars(test) | {"difference": sign * test.difference})
        return None
