"""Pools the sites' risk ratios, and decides which groups the network confirms."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.fitting.network.score_files import groups_of
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.network.carried_groups import given_groups
from ohdsi_rarefeat.network.pooling import LARGEST, Pooled, pooled
from ohdsi_rarefeat.network.sites import Pieces, Site
from ohdsi_rarefeat.report.run import Row, grouped, rows_of
from ohdsi_rarefeat.results.items import item_of
from ohdsi_rarefeat.results.schema import COVARIATES, NETWORK_SCORE, WITHHELD_CODE
from ohdsi_rarefeat.results.verdicts import with_verdicts
from ohdsi_rarefeat.stats import Estimate, RiskRatio, meta_analysis
from ohdsi_rarefeat.stats.confirmation import Evidence, confirmed_directions
from ohdsi_rarefeat.stats.estimates import compare_with_zero
from ohdsi_rarefeat.stats.ratio_pooling import log_ratios_to_pool
from ohdsi_rarefeat.stats.ratio_table import RatioTable, noise_variance

_MOST_PERSONS = 1e9
_MOST_TESTED_CASES = 1e6  # the test's time and memory grow with them
Given = Mapping[str, Sequence[str]]
"""By selection, the names of the groups that every site was given."""


@dataclass(frozen=True)
class _SiteRatio:
    """One site's row of `relative_risk`."""

    site: Site
    row: Row

    @property
    def table(self) -> RatioTable | None:
        """None if the site gave none, or one that no persons could fill."""
        row = self.row
        values = (row.effective_exposed, row.effective_unexposed, row.mean_risk, row.excess_cases)
        if None in values or not (0 < row.mean_risk < 1 and abs(row.excess_cases) < _MOST_PERSONS):
            return None
        if not all(1 / LARGEST < size < _MOST_PERSONS for size in values[:2]):
            return None
        return RatioTable(*values, noise_variance(int(self.site.run.min_cell_count)))

    @property
    def evidence(self) -> RatioTable | Estimate:
        """Its table, or else its log ratio, which is all that format 1 has."""
        ratio = self.row.relative_risk or 0
        error = self.row.log_standard_error or 0
        has_estimate = 0 < ratio < math.inf and 1 / LARGEST < error < LARGEST
        return self.table or (Estimate(math.log(ratio), standard_error=error) if has_estimate else Estimate())


def risk_pieces(sites: Sequence[Site], study: Study, score: SavedModel | None) -> Pieces:
    """`score` is the network score that the sites have validated. Each of its groups keeps its number."""
    points = {group.name: group.points for group in groups_of(score)} if score else {}
    given = {selection: list(given_groups(study, selection)) for selection in study.selections}
    for (dataset, selection), groups in _same_groups(sites, given | {NETWORK_SCORE: list(points)}).items():
        is_score = selection == NETWORK_SCORE and bool(points)
        names = list(points) if is_score else [ratios[0].row.group_name for ratios in groups]
        results = {at: _pool(ratios) for at, ratios in enumerate(groups) if ratios}
        tests = [_test(ratios, results[at]) if ratios else Evidence(RiskRatio()) for at, ratios in enumerate(groups)]
        if is_score:
            signs = np.sign(list(points.values())).tolist()
            tests = [replace(test, claimed_direction=sign) for test, sign in zip(tests, signs, strict=True)]
        verdicts = confirmed_directions(tests)
        for at, result in results.items():
            key = {"dataset": dataset, "selection": selection, "group_id": at + 1, "group_name": names[at]}
            verdict = {
                "p_value": tests[at].held_out.p_value,
                "confirmed": None if selection == COVARIATES else verdicts[at],
            }
            yield "site_relative_risk", result.sites.assign(**key)
            yield "pooled_relative_risk", pd.DataFrame([key | result.summary | verdict])


def _same_groups(sites: Sequence[Site], given: Given) -> dict[tuple[str, str], list[list[_SiteRatio]]]:
    """By data set and selection, the sites' ratios of each group that can be pooled.

    A group of the network score is kept even without any, since it is one of the tests.
    """
    found: dict[tuple[str, str], dict[Hashable, list[_SiteRatio]]] = defaultdict(dict)
    for site in sites:
        for identity, row in _identified(site, given):
            groups = found.setdefault((row.dataset, row.selection), {name: [] for name in given.get(row.selection, ())})
            ratios = groups.setdefault(identity, [])
            if not ratios or ratios[-1].site is not site:
                ratios.append(_SiteRatio(site, row))
    kept = {}
    for (dataset, selection), groups in found.items():
        fewest = _fewest_sites(selection, given)
        kept[dataset, selection] = [ratios for ratios in groups.values() if len(ratios) >= fewest]
    return kept


def _fewest_sites(selection: str, given: Given) -> int:
    """For a group to be listed. One that the sites select for themselves must have been found twice."""
    if selection == NETWORK_SCORE:
        return 0
    return 1 if selection == COVARIATES or given.get(selection) else 2


def _identified(site: Site, given: Given) -> Iterator[tuple[Hashable, Row]]:
    """The site's ratios, each with a value that is equal wherever the same thing was measured."""
    members = site["selected_groups"]
    members = members[(members.duplicate_of == "") & (members.feature_id != WITHHELD_CODE)]
    groups = grouped(rows_of(members), "dataset", "selection", "group_id")
    for row in rows_of(with_verdicts(site["relative_risk"])):
        names = given.get(row.selection)
        if row.selection == COVARIATES or (names and row.group_name in names):
            yield row.group_name, row
        elif not names and (rows := groups.get((row.dataset, row.selection, row.group_id))):
            yield frozenset(map(item_of, rows)), row


def _pool(ratios: Sequence[_SiteRatio]) -> Pooled:
    shown = pd.DataFrame(
        {
            "database_id": each.site.id,
            "estimate": each.row.relative_risk,
            "lower": each.row.relative_risk_lower,
            "upper": each.row.relative_risk_upper,
            "confirmed": each.row.confirmed,
        }
        for each in ratios
    )
    return pooled(shown, *log_ratios_to_pool([each.evidence for each in ratios]), back=_exp)


def _test(ratios: Sequence[_SiteRatio], result: Pooled) -> Evidence:
    """Whether the group is associated with the outcome among these sites' validation persons."""
    estimate = result.summary["estimate"] or 0
    direction = int(estimate > 1) - int(estimate < 1)
    if any(each.site.run.format_version == 1 and each.row.relative_risk is None for each in ratios):
        return Evidence(RiskRatio())  # format 1 withheld a ratio for having few cases, so the others overstate it
    evidence = [each.evidence for each in ratios if each.row.relative_risk is not None]
    tables = [each for each in evidence if isinstance(each, RatioTable)]
    if tables and len(tables) == len(evidence):
        total = RatioTable.total(tables)
        if min(total.n_exposed, total.n_cases) < _MOST_TESTED_CASES:
            return Evidence(total.risk_ratio(), direction)
    return Evidence(_test_of_the_mean(evidence), direction)


def _test_of_the_mean(evidence: Sequence[RatioTable | Estimate]) -> RiskRatio:
    found = meta_analysis(*log_ratios_to_pool(evidence)) if evidence else None
    if found is None or not found.n_sites:
        return RiskRatio()
    test = compare_with_zero(found.pooled.value, found.pooled.standard_error**2, found.n_sites - 1 or None)
    return RiskRatio(_exp(found.pooled.value), p_value=test.p_value)


def _exp(value: float) -> float:
    """With two sites the interval can be astronomically wide."""
    return float(np.exp(np.minimum(value, 700)))
