"""A linear model or score for PatientLevelPrediction: `createGlmModel`, over covariates that come with it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.core.folders import write_folder
from ohdsi_rarefeat.core.matrices import group_matrix, presence
from ohdsi_rarefeat.design.comparison import Comparison
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.exports.code_rules import CodeRules, Counts
from ohdsi_rarefeat.exports.cohort_files import OUTCOME_ID, TARGET_ID
from ohdsi_rarefeat.exports.covariates import CovariateBuilder, GroupCovariate, notes_file
from ohdsi_rarefeat.exports.equivalents import with_equivalents
from ohdsi_rarefeat.exports.groups import Columns
from ohdsi_rarefeat.exports.rendering import render
from ohdsi_rarefeat.exports.terms import TermWriter
from ohdsi_rarefeat.features.covariates import covariates_of
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.plugin.offers import Linear
from ohdsi_rarefeat.results.csv_files import to_csv

RECORD = ".rarefeat-plp.json"
_N_PROBES = 20


@dataclass(frozen=True, eq=False)
class PlpModel:
    """A model in the form that PatientLevelPrediction takes.

    Attributes
    ----------
    coefficients : DataFrame
        The covariateId, coefficient and covariateName of each covariate.
    intercept : float
        In log-odds.
    population : dict
        The arguments of `createStudyPopulationSettings`.
    notes : tuple of str
        A sentence for each way in which PatientLevelPrediction's results can differ from rarefeat's.
    """

    coefficients: pd.DataFrame
    intercept: float
    population: dict[str, int | bool]
    notes: tuple[str, ...]
    covariate_files: dict[str, bytes]

    def files(self) -> dict[str, bytes]:
        """By name. `createModel.R` makes the model from the others."""
        script = render(
            "createModel.R.jinja",
            intercept=self.intercept,
            population=self.population,
            target_id=TARGET_ID,
            outcome_id=OUTCOME_ID,
        )
        own = {"coefficients.csv": to_csv(self.coefficients), "createModel.R": script}
        return own | self.covariate_files | notes_file(self.notes)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the files into a folder, in place of those of an earlier export."""
        write_folder(folder, self.files(), overwrite=True, record=RECORD)


def plp_model(model: SavedModel) -> PlpModel:
    """Raises an `InputError` that says why, if PatientLevelPrediction cannot express the model."""
    estimator = _linear_estimator(model)
    of_features, of_covariates = np.split(np.asarray(estimator.coef_, np.float64), [len(model.inputs.sources)])
    builder = _builder(model)
    effects = np.concatenate([of_features[model.has_effect], of_covariates])
    if not len(effects):
        raise _refusal(model, "It gives everyone the same risk, so there is nothing to validate.")
    intercept = float(estimator.intercept_)
    if line := model.file.recalibration:
        effects *= line.slope
        intercept = line.intercept + line.slope * intercept
    table = builder.listing().assign(coefficient=effects)[["covariateId", "coefficient", "covariateName"]]
    study = model.file.design
    notes = (*builder.notes(), *_population_notes(study))
    return PlpModel(table, intercept, population_settings(study), notes, builder.files())


def _linear_estimator(model: SavedModel) -> Linear:
    if isinstance(model.file.design, Comparison):
        raise InputError(f"The model {model.name} comes from `compare`, so no database can supply its inputs.")
    if not isinstance(model.estimator, Linear):
        raise _refusal(model, "It is not a linear model. Fit `logistic` to the same groups.")
    if model.settings.record_days:
        raise _refusal(
            model,
            "It scores each record of a person's history, and PatientLevelPrediction only a cohort's entries. "
            "Fit it to a data set with `windows` in place of `record_days`.",
        )
    return model.estimator


def _refusal(model: SavedModel, reason: str) -> InputError:
    return InputError(f"PatientLevelPrediction cannot take the model {model.name}. {reason}")


def _builder(model: SavedModel) -> CovariateBuilder:
    """A covariate for each feature that has an effect, and for each of the model's own covariates."""
    columns = Columns(model.file.design, model.dataset, model.file.with_ancestors)
    builder = CovariateBuilder(CodeRules(columns), list(_features(model, columns)))
    writer = TermWriter(builder.rules, model.file.measured)
    terms = {term.name: term for each in covariates_of(model.settings) for term in writer.terms(each)}
    if undefined := [name for name in model.file.covariates if name not in terms]:
        raise _refusal(model, f"Its design does not define {', '.join(undefined)}. Get a fresh copy from its run.")
    builder.terms = [terms[name] for name in model.file.covariates]
    builder.atlas_cohorts = writer.atlas_cohorts
    return builder


def _features(model: SavedModel, columns: Columns) -> Iterator[GroupCovariate]:
    adds_codes = _adds_codes(model)
    widened = with_equivalents(model.inputs.parts, columns, model.inputs.home)
    for position in np.flatnonzero(model.has_effect):
        sources = model.inputs.sources[position]
        parts = [widened[at] for at in sources]
        counts = _what_is_added(parts, columns, model) if adds_codes else "any"
        name = model.inputs.expression_of(sources).name
        yield GroupCovariate(name if counts == "any" else f"number of codes: {name}", parts, counts)


def _what_is_added(parts: Sequence[Expression], columns: Columns, model: SavedModel) -> Counts:
    items = [item for part in parts for item in part.included]
    has_branch = any(item.with_descendants for item in items)
    if has_branch and columns.has_ancestors:
        raise _refusal(
            model,
            "It counts the ancestors under a branch, which depend on the codes that a database happens to use. "
            "Aggregate its groups by `union`.",
        )
    if len(items) == len(columns.windows) == 1 and not has_branch:
        return "any"
    return "parts" if columns.has_ancestors else "codes"


def _adds_codes(model: SavedModel) -> bool:
    """Whether the features are sums of codes, and not unions. A plugin's aggregator is known only by what it gives."""
    n_codes = len(model.codes)
    drawn = np.random.default_rng(0).integers(0, 3, (_N_PROBES, n_codes))
    probes = sparse.csr_array(np.vstack([drawn, np.full(n_codes, 2)]), dtype=np.float32)
    features = model.inputs.features(probes)
    sums = probes @ group_matrix(model.inputs.sources, n_codes)
    if not (features != presence(sums)).nnz:
        return False
    if not (features != sums).nnz:
        return True
    raise _refusal(model, f"Its aggregator {model.file.aggregator} is neither a sum nor a union. Use one of those.")


def population_settings(study: Study) -> dict[str, int | bool]:
    """The arguments of `createStudyPopulationSettings` that keep the study's persons and cases.

    PatientLevelPrediction's time at risk does not count the first day.
    """
    outcome = study.outcome
    whole_window = outcome.risk_window_end - outcome.risk_window_start + 1
    days_needed = whole_window if outcome.require_time_at_risk else outcome.min_time_at_risk
    return {
        "riskWindowStart": outcome.risk_window_start,
        "riskWindowEnd": outcome.risk_window_end,
        "washoutPeriod": study.cohort.washout_period,
        "firstExposureOnly": not study.cohort.repeats,
        "removeSubjectsWithPriorOutcome": outcome.remove_prior_outcomes and outcome.event != study.cohort.entry,
        "requireTimeAtRisk": days_needed > 0,
        "minTimeAtRisk": max(days_needed - 1, 0),
        "includeAllOutcomes": outcome.keeps_every_case,
    }


def _population_notes(study: Study) -> Iterator[str]:
    if study.outcome.censors:
        yield (
            "PatientLevelPrediction counts those who leave the database during the risk window as non-cases. rarefeat "
            "weights for them, so it finds a higher observed risk, and another AUROC."
        )
