"""Blends the sites' contributions into one long model, which a readable score then imitates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.fitting.network.population import Population
from ohdsi_rarefeat.fitting.network.sources import Baseline, Contribution, Sources
from ohdsi_rarefeat.fitting.network.update import cross_validated_step
from ohdsi_rarefeat.numerics.group_search import imitation_weights
from ohdsi_rarefeat.numerics.logistic import intercept_for

PRIOR_CASES = 3  # a site is taken to have halved the effect of a group in which it expects this many cases
LEAST_STEP = 0.1  # the blurring alone, which is alike at all sites, can make updates seem this useful
BOLDNESS = 2.5  # a cross-validated step is too short, since the others' updates partly undo the left-out site's model


@dataclass(frozen=True, eq=False)
class Sum:
    """Log-odds that add an effect for each group that a person has."""

    groups: list[Expression]
    effects: np.ndarray

    def plus(self, other: Sum) -> Sum:
        return Sum(self.groups + other.groups, np.concatenate([self.effects, other.effects]))

    def times(self, factor: float) -> Sum:
        return Sum(self.groups, self.effects * factor)


class Blend:
    """The sites' models and updates, weighed against each other on made-up persons.

    Attributes
    ----------
    population : Population
    risk : float
        The share of cases among all the sites' training rows.
    own_models : Sum
        The sites' own models as one. A site's update builds on this, taken over the other sites.
    """

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.population = Population.of(sources)
        self.risk = sum(site.cases for site in sources.sites) / sum(site.rows for site in sources.sites)
        self._modelled = [site for site in sources.sites if site.baseline]
        self._updated = [site for site in sources.sites if site.update]
        self.own_models = self._pooled_models()

    def log_odds(self, model: Sum) -> np.ndarray:
        """Of the made-up persons, without an intercept."""
        return self.population.presence(model.groups) @ model.effects

    def whole(self) -> tuple[Sum, float]:
        """The own models with what the updates add, and how far the updates were followed: 1 if there are none."""
        updates = [site.update for site in self._updated if site.update]
        if not updates:
            return self.own_models, 1.0
        slopes = np.array([update.slope for update in updates])
        slope = _mean_of_given(slopes, self._updated)
        models = self.own_models.times(max(slope, 0) if slopes.any() else 1)
        mean, followed = self._pooled_updates(self.log_odds(models))
        return models.plus(mean.times(followed)), followed

    def baseline(self, log_odds: np.ndarray) -> Baseline:
        """What completes a model that gives the made-up persons these log-odds. Updates count in place of models.

        The persons have no covariates. What those typically add at a site is found from its model and its risk.
        """
        if self._updated:
            sites = self._updated
            prior = self.log_odds(self.own_models)
            fits = [(site.update.baseline, site.update.slope * prior) for site in sites if site.update]
        else:
            sites = self._modelled
            fits = [(site.baseline, self.log_odds(self.model_of(site))) for site in sites if site.baseline]
        of_covariates = [
            intercept_for(own, site.cases / site.rows) - baseline.intercept
            for site, (baseline, own) in zip(sites, fits, strict=True)
        ]
        intercept = intercept_for(log_odds, self.risk) - _weights(sites) @ of_covariates
        names = dict.fromkeys(name for baseline, _ in fits for name in baseline.covariates)
        covariates = {
            name: _mean_of_given(np.array([baseline.covariates.get(name, 0) for baseline, _ in fits]), sites)
            for name in names
        }
        return Baseline(intercept=intercept, covariates=covariates)

    def model_of(self, site: Contribution) -> Sum:
        groups = [self.sources.expression(term.included, term.excluded) for term in site.terms]
        return Sum(groups, np.array([term.effect for term in site.terms], dtype=np.float64))

    def _pooled_models(self) -> Sum:
        """A weighted mean of the models, in which rare groups count for more.

        Each site shrank its effects as far as its own few cases called for. A plain mean would keep that shrinkage,
        although the network has far more cases. The result gets the spread of a single site's model.
        """
        pooled = Sum([], np.empty(0))
        all_cases = sum(site.cases for site in self._modelled)
        own_log_odds = []
        for site in self._modelled:
            model = self.model_of(site)
            ticks = self.population.presence(model.groups)
            shares = ticks.sum(axis=0) / ticks.shape[0]
            weights = (shares * site.cases + PRIOR_CASES) / (shares * all_cases + PRIOR_CASES)
            pooled = pooled.plus(Sum(model.groups, model.effects * weights))
            own_log_odds.append(ticks @ model.effects)
        if not pooled.groups:
            return pooled
        log_odds = self.log_odds(pooled)
        own_variance = _weights(self._modelled) @ [self._variance(each, log_odds) for each in own_log_odds]
        return pooled.times(np.sqrt(own_variance / max(self._variance(log_odds, log_odds), 1e-12)))

    def _pooled_updates(self, prior: np.ndarray) -> tuple[Sum, float]:
        """The weighted mean of the updates, and how far the sites bear each other out, from 0 to 1."""
        lines = self.population.lines.tolist()
        groups = [self.sources.expression((line,)) for line in lines]
        updates = [site.update for site in self._updated if site.update]
        effects = np.array([[update.effects.get(line, 0.0) for line in lines] for update in updates])
        risks = expit(prior + intercept_for(prior, self.risk))
        rows = np.array([site.rows for site in self._updated])
        weights = _weights(self._updated)
        step = cross_validated_step(self.population.presence(groups), risks, effects, weights, rows)
        return Sum(groups, weights @ effects), float(np.clip(BOLDNESS * (step - LEAST_STEP), 0, 1))

    def _variance(self, values: np.ndarray, log_odds: np.ndarray) -> float:
        """Among the made-up persons, weighted by how much each matters at the risks that these log-odds give."""
        weights = imitation_weights(log_odds + intercept_for(log_odds, self.risk))
        return float(np.cov(values, aweights=weights, ddof=0))


def _weights(sites: Sequence[Contribution]) -> np.ndarray:
    cases = np.array([site.cases for site in sites], dtype=np.float64)
    return cases / cases.sum()


def _mean_of_given(values: np.ndarray, sites: Sequence[Contribution]) -> float:
    """A site gives 0 for a term that it could not estimate, such as sex where all are women."""
    weights = _weights(sites) * (values != 0)
    return float(weights @ values / weights.sum()) if weights.any() else 0.0
