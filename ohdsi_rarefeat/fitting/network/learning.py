"""Finds the few groups, each with whole points, that come closest to the blend of the sites' contributions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit
from threadpoolctl import threadpool_limits

from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.core.matrices import binary_product, first_equal_column, lies_within, presence, widest
from ohdsi_rarefeat.fitting.network.blend import Blend, Sum
from ohdsi_rarefeat.fitting.network.sources import Baseline, Sources
from ohdsi_rarefeat.numerics.group_search import WIDE_CODES, WIDE_SHARE, GroupSearch, Lesson, Prices
from ohdsi_rarefeat.numerics.logistic import intercept_for
from ohdsi_rarefeat.numerics.points import imitate, whole_points

MOST_SITE_FAMILIES = 60
DOUBTFUL_PRICES = Prices(line=4)  # where the updates show that small effects are noise
SPARSE_PRICES = Prices(line=14, group=6)


@dataclass(frozen=True, eq=False)
class NetworkScore:
    """The groups come in order of their points, from the most."""

    groups: list[Expression]
    points: np.ndarray
    log_odds_per_point: float
    baseline: Baseline
    n_sites: np.ndarray
    """For each group, the sites whose own model moves the risk the same way for any of its codes."""


def learn_score(sources: Sources) -> NetworkScore:
    """The same sources give the same score."""
    with threadpool_limits(1):  # sums then come out the same on any number of cores
        blend = Blend(sources)
        whole, followed = blend.whole()
        log_odds = blend.log_odds(whole)
        log_odds += intercept_for(log_odds, blend.risk)
        groups = _find_groups(blend, log_odds, _prices(sources, followed)) if np.ptp(log_odds) > 1e-6 else []
        ticks = blend.population.presence(groups)
        no_covariates = np.empty((len(log_odds), 0))
        points = whole_points(imitate(ticks, no_covariates, expit(log_odds)), ticks, no_covariates)
    order = [at for at in np.argsort(-points.of_group, kind="stable") if points.of_group[at]]
    per_point = round(float(points.on_total.coef[0]), 3)
    score = Sum([groups[at] for at in order], points.of_group[order] * per_point)
    baseline = blend.baseline(blend.log_odds(score))
    return NetworkScore(score.groups, points.of_group[order], per_point, baseline, _n_supporting(blend, score))


def _prices(sources: Sources, followed: float) -> Prices:
    """A small site seldom sees that a few groups hold all the signal, so the sites count by their cases."""
    sparse_cases = sum(site.cases for site in sources.sites if site.is_sparse)
    if 2 * sparse_cases >= sum(site.cases for site in sources.sites):
        return SPARSE_PRICES
    return DOUBTFUL_PRICES.towards(Prices(), followed)


def _find_groups(blend: Blend, log_odds: np.ndarray, prices: Prices) -> list[Expression]:
    population = blend.population
    sources = blend.sources
    members = population.resolver.matrix([sources.expression((line,)) for line in population.lines.tolist()]).tocsc()
    n_rows = binary_product(population.X, members).sum(axis=0)
    # Of lines that mark the same persons, a branch says more than its one named code.
    order = np.argsort([not sources.lines[line].item.with_descendants for line in population.lines], kind="stable")
    kept = order[(first_equal_column(members[:, order]) == np.arange(len(order))) & (n_rows[order] > 0)]
    kept = kept[np.argsort(np.diff(members.indptr)[kept], kind="stable")]
    parts = members[:, kept]
    lesson = Lesson.of(population.X, np.empty((len(log_odds), 0)), log_odds, blend.risk * (1 - blend.risk))
    search = GroupSearch(lesson, parts, np.ones(len(kept), dtype=np.int64), _families(blend, parts), prices)

    def commonest_first(chosen: np.ndarray) -> tuple[int, ...]:
        at = kept[chosen]
        return tuple(population.lines[at[np.argsort(-n_rows[at], kind="stable")]].tolist())

    return [sources.expression(*map(commonest_first, group)) for group in search.run(sources.max_groups)]


def _families(blend: Blend, parts: sparse.csc_array) -> list[np.ndarray]:
    """The parts that may stand in one group: those of a chapter, and those that a site has put into one."""
    resolver = blend.population.resolver
    containers = sparse.hstack([_chapters(blend, parts), resolver.matrix(_weightiest_groups(blend))], format="csc")
    distinct = np.flatnonzero(first_equal_column(containers) == np.arange(containers.shape[1]))
    within = lies_within(parts, widest(containers[:, distinct])).tocsc().sorted_indices()
    families = [each for each in np.split(within.indices, within.indptr[1:-1]) if len(each)]
    return families + list(np.setdiff1d(np.arange(parts.shape[1]), within.indices)[:, None])


def _chapters(blend: Blend, parts: sparse.csc_array) -> sparse.csc_array:
    """Columns by the nodes that are not too wide to be one part of a vocabulary, with what their lines translate."""
    hierarchy = blend.population.resolver.hierarchy
    nodes = hierarchy.membership.tocsc()
    sizes = np.diff(nodes.indptr)
    nodes = nodes[:, np.flatnonzero((sizes <= WIDE_CODES) | (sizes <= WIDE_SHARE * hierarchy.n_columns))]
    nodes = widest(nodes[:, np.flatnonzero(first_equal_column(nodes) == np.arange(nodes.shape[1]))])
    vocabularies = hierarchy.nodes.vocabulary[: hierarchy.n_columns]
    if vocabularies.nunique() == 1:
        return nodes
    shared = (parts.T @ nodes).tocoo()
    is_mostly_inside = 3 * shared.data >= np.diff(parts.indptr)[shared.row]
    belongs = sparse.coo_array((is_mostly_inside, shared.coords), shared.shape, dtype=np.float32)
    return presence(nodes + parts @ belongs).tocsc()


def _weightiest_groups(blend: Blend) -> list[Expression]:
    """Those of the sites' own groups, of several lines, that move the blend most. Their exclusions are dropped."""
    models = blend.own_models
    ticks = blend.population.presence(models.groups)
    order = np.argsort(-(models.effects**2) * ticks.sum(axis=0), kind="stable")
    groups = [Expression(tuple(models.groups[at].included), equivalents_outside=()) for at in order]
    return [group for group in groups if len(group.items) > 1][:MOST_SITE_FAMILIES]


def _n_supporting(blend: Blend, score: Sum) -> np.ndarray:
    resolver = blend.population.resolver
    members = resolver.matrix(score.groups).T
    n_sites = np.zeros(len(score.groups), dtype=np.int64)
    for site in blend.sources.sites:
        model = blend.model_of(site)
        of_columns = resolver.matrix(model.groups) @ model.effects
        n_sites += np.where(score.effects > 0, members @ (of_columns > 0), members @ (of_columns < 0)) > 0
    return n_sites
