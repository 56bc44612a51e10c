"""A merge's tables as plain rows, and which of its results a reader should see first."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from ohdsi_rarefeat.design.primary import Primary, leading_analysis, primary_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.fitting.model_files import ModelFile
from ohdsi_rarefeat.report.card import groups_of_model
from ohdsi_rarefeat.report.groups import ShownGroup
from ohdsi_rarefeat.report.names import Names
from ohdsi_rarefeat.report.plain import Question
from ohdsi_rarefeat.report.run import Row, rows_of
from ohdsi_rarefeat.results.network import NetworkResults
from ohdsi_rarefeat.results.schema import LEFT_OUT, NETWORK_SCORE


@dataclass(frozen=True, eq=False)
class Merged:
    """What a network report is made from.

    Attributes
    ----------
    results : NetworkResults
    study : Study
    validated : ModelFile or None
        The network score that the sites were sent in this round.
    newest : ModelFile or None
        The one that was learned from this round's results.
    has_next_round : bool
        Whether the merge writes the package that validates `newest`.
    n_earlier_sites : int
        The sites that `validated` was learned from.
    """

    results: NetworkResults
    study: Study
    validated: ModelFile | None = None
    newest: ModelFile | None = None
    has_next_round: bool = False
    n_earlier_sites: int = 0
    _tables: dict[str, list[Row]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def names(self) -> Names:
        return Names(self.study)

    @cached_property
    def question(self) -> Question:
        return Question.of(self.study)

    @cached_property
    def primary(self) -> Primary:
        return primary_of(self.study)

    @property
    def has_settled(self) -> bool:
        """Whether this round's results gave the very score that the sites were sent."""
        if self.validated is None or self.newest is None:
            return False
        parts = {"codes", "groups", "fitted"}
        return self.validated.model_dump(include=parts) == self.newest.model_dump(include=parts)

    def rows(self, table: str, **where: str | int) -> list[Row]:
        """The rows that have these values."""
        if table not in self._tables:
            self._tables[table] = rows_of(self.results[table])
        return [row for row in self._tables[table] if where.items() <= vars(row).items()]

    @property
    def datasets(self) -> list[str]:
        """From the primary one."""
        return sorted(self.study.datasets, key=lambda name: name != self.primary.dataset)

    def suffix(self, dataset: str) -> str:
        """For a caption. It names the data set only if there are several."""
        return f" ({dataset} data set)" if len(self.study.datasets) > 1 else ""

    def name_of(self, row: Row) -> str:
        """The name of a row's analysis. Beside a network score, the sites' own fits are marked as such."""
        name = self.names.analysis(row.analysis, row.dataset)
        is_own = row.analysis in self._own_analyses
        return f"{name}, fitted at each site" if is_own and (self.validated or self.newest) else name

    @cached_property
    def _own_analyses(self) -> set[str]:
        return {row.analysis for row in self.rows("pooled_performance", validation="internal")}

    def pooled(self, analysis: str | None, dataset: str, measure: str = "auroc") -> Row | None:
        """None unless some site has an estimate."""
        rows = self.rows("pooled_performance", dataset=dataset, analysis=analysis or "", measure=measure)
        return next((row for row in rows if row.estimate is not None), None)

    def at_sites(self, pooled: Row) -> list[Row]:
        """The sites' rows behind one of `pooled_performance` or `pooled_relative_risk`."""
        if "measure" in vars(pooled):
            return self.rows(
                "site_performance", dataset=pooled.dataset, analysis=pooled.analysis, measure=pooled.measure
            )
        return self.rows(
            "site_relative_risk", dataset=pooled.dataset, selection=pooled.selection, group_id=pooled.group_id
        )

    def site_estimates(self, pooled: Row) -> list[float]:
        """Those that were pooled, from the lowest."""
        return sorted(row.estimate for row in self.at_sites(pooled) if None not in (row.estimate, row.weight))

    @cached_property
    def score_auroc(self) -> Row | None:
        """Of the network score, with each site's own intercept."""
        return self.pooled(NETWORK_SCORE, self.primary.dataset)

    @cached_property
    def left_out_auroc(self) -> Row | None:
        """Of the other sites' score, at each site in turn."""
        return self.pooled(LEFT_OUT, self.primary.dataset)

    def own_auroc(self, dataset: str) -> Row | None:
        """Of the leading analysis, which each site fits for itself. No other takes its place."""
        return self.pooled(leading_analysis(self.study, dataset), dataset)

    def baselines(self, dataset: str) -> list[Row]:
        """The AUROC of the first analysis of each kind of baseline, but for the leading analysis's own kind."""
        by_name = {row.analysis: row for row in self._aurocs("internal", dataset)}
        leading = leading_analysis(self.study, dataset) or ""
        return [by_name[name] for name in self.names.baselines_among(by_name, leading, dataset)]

    def saved_models(self, dataset: str) -> list[Row]:
        """The AUROCs of the models that came in the package. Baselines are last, and the leading analysis first."""
        rows = self._aurocs("external", dataset)
        return sorted(rows, key=lambda row: self.names.saved_model_order(row.analysis, dataset))

    def _aurocs(self, validation: str, dataset: str) -> list[Row]:
        rows = self.rows("pooled_performance", validation=validation, dataset=dataset, measure="auroc")
        return [row for row in rows if row.estimate is not None]

    @property
    def judged_selection(self) -> str | None:
        """The one selection whose groups may be called confirmed. Each further one would add its own 5% of errors."""
        return NETWORK_SCORE if self.validated else self.primary.selection

    @cached_property
    def judged_ratios(self) -> list[Row]:
        return self.rows("pooled_relative_risk", dataset=self.primary.dataset, selection=self.judged_selection or "")

    @cached_property
    def judged_groups(self) -> dict[int, ShownGroup]:
        """The validated score's groups by number, with their findings."""
        findings = {row.group_id: row.confirmed or 0 for row in self.judged_ratios}
        groups = groups_of_model(self.validated) if self.validated else []
        return {group.group_id: replace(group, finding=findings.get(group.group_id, 0)) for group in groups}

    def label_of(self, ratio: Row) -> str:
        """Only the score's groups have numbers. Any other group has a different one at each site."""
        group = self.judged_groups.get(ratio.group_id) if ratio.selection == NETWORK_SCORE else None
        return group.label if group else ratio.group_name
