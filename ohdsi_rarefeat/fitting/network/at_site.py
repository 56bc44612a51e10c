"""A site's part in a later round: it validates the network score, and fits its update for the next one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ohdsi_rarefeat.core.errors import NotEstimableError
from ohdsi_rarefeat.core.expressions import Resolver
from ohdsi_rarefeat.core.matrices import binary_product, presence
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.fitting.attempts import attempt
from ohdsi_rarefeat.fitting.coverage import can_test
from ohdsi_rarefeat.fitting.linear_score import LinearScore
from ohdsi_rarefeat.fitting.model_files import ModelFile, NetworkPart, Recalibration
from ohdsi_rarefeat.fitting.network.blend import Blend
from ohdsi_rarefeat.fitting.network.learning import learn_score
from ohdsi_rarefeat.fitting.network.score_files import as_model, groups_of
from ohdsi_rarefeat.fitting.network.sources import Sources
from ohdsi_rarefeat.fitting.network.update import SiteUpdate, fit_update
from ohdsi_rarefeat.fitting.recalibration import recalibration
from ohdsi_rarefeat.fitting.saved_covariates import covariates_for, obstacle_elsewhere
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.fitting.scoring import describe, scored, training_rows
from ohdsi_rarefeat.plugin.evaluation import Evaluation, TrainedAnalysis
from ohdsi_rarefeat.plugin.fits import AnalysisFit, Fit, FittedSplit, Group, SelectionFit
from ohdsi_rarefeat.plugin.offers import UNLISTED_GROUPS
from ohdsi_rarefeat.plugin.training import training_data
from ohdsi_rarefeat.results.gate.groups import Describer
from ohdsi_rarefeat.results.schema import LEFT_OUT, NETWORK_SCORE

_CULPRIT = "the network score"


@dataclass(eq=False)
class SiteRound:
    """Adds the network score to a data set's fits, as a selection and two analyses.

    No round has learned anything from the split's validation rows, since the seed holds out the same persons in each.

    Attributes
    ----------
    update : SiteUpdate or None
        What this site gives to the next score.
    own_intercept : Recalibration or None
        The shift that fits the score to this site's training rows.
    """

    model: SavedModel
    site: Mapping[str, str]
    fitted: FittedSplit
    evaluations: Mapping[str, Evaluation]
    update: SiteUpdate | None = None
    own_intercept: Recalibration | None = None

    def run(self) -> None:
        fitted = self.fitted
        fitted.selections[NETWORK_SCORE] = attempt(self._selection, SelectionFit, _CULPRIT)
        fitted.analyses[NETWORK_SCORE] = attempt(self._with_own_intercept, AnalysisFit, _CULPRIT)
        fitted.analyses[NETWORK_SCORE].about = {"selection": NETWORK_SCORE}
        fitted.analyses[LEFT_OUT] = attempt(self._left_out, AnalysisFit, _CULPRIT)
        fitted.failures.append(attempt(self._fit_update, Fit, _CULPRIT))

    def local_file(self) -> ModelFile:
        """The score with this site's intercept, and without what it was learned from."""
        network = self._network.model_copy(update={"sources": None})
        return self.model.file.model_copy(update={"recalibration": self.own_intercept, "network": network})

    @property
    def _split(self) -> Split:
        return self.fitted.split

    @property
    def _network(self) -> NetworkPart:
        assert self.model.file.network is not None
        return self.model.file.network

    @cached_property
    def _others(self) -> Sources | None:
        return self._network.sources and self._network.sources.without(self.site["database_id"])

    @cached_property
    def _covariates(self) -> np.ndarray:
        dataset = self._split.dataset
        if obstacle := obstacle_elsewhere(self.model.file, dataset):
            raise NotEstimableError(obstacle)
        return covariates_for(self.model.file, dataset)[list(self.model.file.covariates)].to_numpy(np.float64)

    def _selection(self) -> SelectionFit:
        """The groups that enough persons have. The others must look the same whether a few have them or nobody."""
        training_rows(self._split, supervised=True)
        describer = Describer.of_training(self._split, with_ancestors=False)
        groups = []
        for position, each in enumerate(groups_of(self.model)):
            expression = replace(each.expression, equivalents_outside=())
            columns = describer.resolver.columns(expression)
            if describer.n_persons(columns) >= self._split.min_cell_count:
                statistics = {"points": each.points, "direction": np.sign(each.points)}
                groups.append(Group(expression, each.name, columns.tolist(), statistics, position))
        n_columns = describer.hierarchy.n_columns
        return SelectionFit(
            notes=[UNLISTED_GROUPS] if len(groups) < len(self.model.groups) else [],
            chosen=[group.columns for group in groups],
            groups=groups,
            stand_in=np.where(describer.own_persons[:n_columns] > 0, np.arange(n_columns), -1),
        )

    def _with_own_intercept(self) -> AnalysisFit:
        trained = self._trained(self.model)
        score = trained.estimator
        assert isinstance(score, LinearScore)
        everyone = np.ones(len(self._split.outcome), dtype=bool)
        self.own_intercept = recalibration(
            trained.log_odds(everyone), self._split, self.site["source_id"], with_slope=False
        )
        shifted = replace(trained, estimator=replace(score, intercept_=score.intercept_ + self.own_intercept.intercept))
        fit = scored(shifted, self.evaluations)
        named = [Group(each.expression, each.name) for each in groups_of(self.model)]
        describe(fit, shifted, self.model.inputs, named)
        fit.may_leave = True
        return fit

    def _left_out(self) -> AnalysisFit:
        """The score of the other sites alone, with their intercept: what a site that took no part would get."""
        if self._others is None:
            raise NotEstimableError("No other site has contributed to the score.")
        is_new = self.site["database_id"] not in self._network.sites
        model = self.model if is_new else as_model(learn_score(self._others), self.model.file, None)
        return scored(self._trained(model), {})

    def _trained(self, model: SavedModel) -> TrainedAnalysis:
        X = model.code_matrix(self._split.dataset)
        if not can_test(model, X):
            raise NotEstimableError("This database has none of the codes of most of the score's groups.")
        return TrainedAnalysis(model.estimator, model.inputs.features(X), self._covariates, self._split)

    def _fit_update(self) -> Fit:
        split = self._split
        rows = training_rows(split, supervised=True)
        if split.smallest_cell < split.min_cell_count:
            return Fit()  # the results then withhold the number of cases, by which an update is weighed
        train = split.dataset.take_rows(rows)
        outcome = split.outcome.take(rows)
        data = training_data(presence(train.X), outcome.y, self._covariates[rows], train.hierarchy, outcome.persons)
        prior = np.zeros(len(rows))
        if self._others is not None:
            models = Blend(self._others).own_models
            prior = binary_product(data.X, Resolver(train.hierarchy).matrix(models.groups)) @ models.effects
        self.update = fit_update(data, prior, split.min_cell_count)
        return Fit()
