"""The network score of contributions written by hand."""

import numpy as np
import pytest

from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.fitting.network.learning import learn_score
from ohdsi_rarefeat.fitting.network.population import Population
from ohdsi_rarefeat.fitting.network.sources import Baseline, Contribution, Line, Sources, Term, Update

LINES = (
    Line(item=Item("Local", "a", with_descendants=True)),
    Line(item=Item("Local", "a1"), ancestors=("a",)),
    Line(item=Item("Local", "b")),
)
PERSONS = {0: 200, 1: 50, 2: 100}


def site(name, terms=(), cases=100, covariates=None, persons=PERSONS, **others):
    baseline = Baseline(intercept=-2.2, covariates=covariates or {})
    sizes = {"cases": cases, "non_cases": 1000 - cases}
    return Contribution(database_id=name, round=1, persons=persons, baseline=baseline, terms=terms, **sizes, **others)


def effects(score):
    pairs = zip(score.groups, score.points, strict=True)
    return {tuple(map(str, group.items)): points * score.log_odds_per_point for group, points in pairs}


def test_made_up_persons_have_each_line_as_often_as_the_sites():
    sources = Sources(lines=LINES, sites=(site("one"), site("two")))
    ticks = Population.of(sources).presence([sources.expression((at,)) for at in PERSONS]).toarray()
    assert ticks.mean(axis=0) == pytest.approx([0.2, 0.05, 0.1], abs=0.01)
    assert (ticks[:, 0] >= ticks[:, 1]).all()


def test_sites_that_agree_get_their_own_model_back():
    terms = (Term(included=(0,), excluded=(1,), effect=1.5), Term(included=(2,), effect=-0.5))
    score = learn_score(Sources(lines=LINES, sites=tuple(site(name, terms) for name in "xyz")))
    expected = {("Local:a and below", "except Local:a1"): 1.5, ("Local:b",): -0.5}
    assert effects(score) == pytest.approx(expected, abs=0.1)
    assert score.baseline.intercept == pytest.approx(-2.2, abs=0.05)
    assert score.n_sites.tolist() == [3, 3]


def test_covariates_are_averaged_by_cases_over_the_sites_that_could_estimate_them():
    sites = (
        site("large", cases=300, covariates={"age": 1.0, "female": 0.0}),
        site("small", cases=100, covariates={"age": 0.2, "female": 0.4}),
    )
    assert learn_score(Sources(lines=LINES, sites=sites)).baseline.covariates == pytest.approx(
        {"age": 0.8, "female": 0.4}
    )


def test_sites_that_found_nothing_give_a_score_without_groups():
    score = learn_score(Sources(lines=(), sites=(site("one", persons={}), site("two", persons={}))))
    assert score.groups == []
    assert score.baseline.intercept == pytest.approx(-2.2)


@pytest.mark.parametrize(("signs", "is_found"), [((1, 1, 1, 1), True), ((1, -1, 1, -0.5), False)])
def test_updates_count_only_if_the_sites_bear_each_other_out(signs, is_found):
    def updated(at, sign):
        update = Update(baseline=Baseline(intercept=-2.2, covariates={}), slope=0, effects={2: 0.8 * sign})
        return site(str(at), update=update)

    score = learn_score(Sources(lines=LINES, sites=tuple(map(updated, range(4), signs))))
    assert effects(score) == pytest.approx({("Local:b",): 0.8} if is_found else {}, abs=0.05)


def test_the_order_of_the_sites_does_not_matter():
    rng = np.random.default_rng(0)
    sites = [site(str(at), tuple(Term(included=(line,), effect=rng.normal()) for line in PERSONS)) for at in range(4)]
    forward, backward = (learn_score(Sources(lines=LINES, sites=tuple(each))) for each in (sites, sites[::-1]))
    assert effects(forward) == pytest.approx(effects(backward))
    assert forward.groups


@pytest.mark.parametrize(("sparse_sites", "n_groups"), [(["small"], 2), (["large"], 1)])
def test_a_weak_group_is_dropped_where_most_cases_come_from_sites_with_few_strong_groups(sparse_sites, n_groups):
    terms = (Term(included=(0,), effect=2), Term(included=(2,), effect=0.2))
    cases = {"small": 80, "large": 120}
    sites = tuple(site(name, terms, cases[name], is_sparse=name in sparse_sites) for name in cases)
    assert len(learn_score(Sources(lines=LINES, sites=sites)).groups) == n_groups
